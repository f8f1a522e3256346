"""The shape checker, problems, and the list of rules."""
