"""Managed instance groups."""
