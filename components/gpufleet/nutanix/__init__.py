"""Nutanix: clusters, images and VMs."""
