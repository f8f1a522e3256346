"""Kubernetes clusters from CAREN's ClusterClass."""
