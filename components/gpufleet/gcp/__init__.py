"""Google Cloud: clusters, instance templates and managed instance groups."""
