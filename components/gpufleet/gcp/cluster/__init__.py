"""Kubernetes clusters from plain Cluster API and CAPG objects."""
