"""Reads objects from a management cluster and from its workload clusters."""
