"""Keeps the import path that `CredentialsArgs` was released under."""
