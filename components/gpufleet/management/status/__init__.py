"""Tells how far a cluster has come, and what holds it up."""
