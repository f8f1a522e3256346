"""Reads stack files as Pulumi does."""
