"""A made-up provider, as small as one can be. A test copies this folder into the package."""
