"""Whether this machine, the management cluster and the cloud are ready for a stack."""
