"""Turns a checked cluster into Pulumi resources, and waits for it."""
