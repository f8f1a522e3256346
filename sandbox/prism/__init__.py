"""A simulated Prism Central. It follows the models of Nutanix's v4 clients, and shares no code with gpufleet."""
