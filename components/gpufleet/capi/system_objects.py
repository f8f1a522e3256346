"""Objects in a workload cluster's kube-system, for the add-ons whose publishers have no chart."""

from collections.abc import Sequence

from gpufleet.capi.rbac import RBAC
from gpufleet.values.trees import Json

NAMESPACE = "kube-system"
ON_THE_CONTROL_PLANE: Json = {"nodeSelector": {"node-role.kubernetes.io/control-plane": ""}}


def system_object(api_version: str, kind: str, name: str, **content: object) -> Json:
    scope = {} if kind.startswith("Cluster") else {"namespace": NAMESPACE}
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **scope}, **content}


def account_with_roles(name: str, *, everywhere: Sequence[Json], in_namespace: Sequence[Json] = ()) -> list[Json]:
    rules = {kind: list(each) for kind, each in (("ClusterRole", everywhere), ("Role", in_namespace)) if each}
    bindings = (
        system_object(
            f"{RBAC}/v1",
            f"{kind}Binding",
            f"{name}:{name}",
            roleRef={"apiGroup": RBAC, "kind": kind, "name": name},
            subjects=[{"kind": "ServiceAccount", "name": name, "namespace": NAMESPACE}],
        )
        for kind in rules
    )
    roles = (system_object(f"{RBAC}/v1", kind, name, rules=each) for kind, each in rules.items())
    return [system_object("v1", "ServiceAccount", name), *roles, *bindings]


def daemon_set(name: str, priority_class: str, pod: Json, annotations: Json | None = None) -> Json:
    """It runs as the account of its name, on the host's network and under any taint, and so before a node is ready."""
    labels = {"app.kubernetes.io/name": name}
    spec = {
        "serviceAccountName": name,
        "priorityClassName": priority_class,
        "hostNetwork": True,
        "tolerations": [{"operator": "Exists"}],
        **pod,
    }
    template = {"metadata": {"labels": labels, **({"annotations": annotations} if annotations else {})}, "spec": spec}
    return system_object("apps/v1", "DaemonSet", name, spec={"selector": {"matchLabels": labels}, "template": template})
