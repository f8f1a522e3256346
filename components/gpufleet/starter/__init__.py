"""The Pulumi project that `gpufleet init` writes."""
