"""Compares a cluster with what it was before: in an earlier stack file, or in the management cluster."""
