"""Plain helpers for trees, Pulumi Outputs, YAML and the wording of messages."""
