"""Reads what is live before a run writes anything, and refuses a run that would do harm."""
