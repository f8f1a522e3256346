"""All that speaks to a management cluster."""
