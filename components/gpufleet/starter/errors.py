class StarterError(Exception):
    """The project cannot be written. The message is complete."""
