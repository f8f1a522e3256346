"""Node images, imported or built."""
