"""A whole stack: its sections, references, collisions, cost and changes."""
