"""Reads a management cluster: what is ready, what is missing, and why."""
