"""RBAC rules, short enough to review."""

from gpufleet.values.trees import Json


def rule(group: str, resources: str, verbs: str) -> Json:
    return {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}
