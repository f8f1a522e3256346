"""RBAC rules, short enough to review."""

from gpufleet.values.trees import Json

RBAC = "rbac.authorization.k8s.io"


def rule(group: str, resources: str, verbs: str) -> Json:
    return {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}
