"""Single VMs with GPUs."""
