"""Talking to Prism Central, through Nutanix's own clients."""
