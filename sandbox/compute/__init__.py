"""A simulated Compute Engine. It follows Google's documentation, and shares no code or data with gpufleet."""
