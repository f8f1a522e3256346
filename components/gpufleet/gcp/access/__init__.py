"""A project's APIs, and the accounts that clusters run as."""
