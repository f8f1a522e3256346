"""The objects of a program that runs in the management cluster on one cluster's behalf, such as its autoscaler."""

from collections.abc import Sequence

from gpufleet.capi.objects import CLUSTER_LABEL, KubeObject, Renderer
from gpufleet.capi.rbac import RBAC
from gpufleet.values.trees import Json

WORKLOAD_KUBECONFIG = "/workload/value"
"""Where the program finds the kubeconfig of the cluster that it serves."""


def render_companion(
    render: Renderer,
    role: str,
    container: Json,
    rules: Sequence[Json],
    after: Sequence[KubeObject],
    *,
    volumes: Sequence[Json] = (),
    strategy: Json | None = None,
) -> list[KubeObject]:
    """Returns an account with these rules in the cluster's namespace, and a Deployment that runs as that account."""
    settings = render.settings
    account = render.object("v1", "ServiceAccount", role, {}, after=after)
    rights = render.object(f"{RBAC}/v1", "Role", role, {"rules": list(rules)}, after=after)
    grant = {
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": rights.name},
        "subjects": [{"kind": "ServiceAccount", "name": account.name, "namespace": settings.namespace}],
    }
    binding = render.object(f"{RBAC}/v1", "RoleBinding", role, grant, after=[account, rights])
    pod = {
        "serviceAccountName": account.name,
        "securityContext": {"runAsNonRoot": True, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [_confined(container)],
        "volumes": [{"name": "kubeconfig", "secret": {"secretName": f"{settings.name}-kubeconfig"}}, *volumes],
    }
    labels = {"app.kubernetes.io/name": container["name"], CLUSTER_LABEL: settings.name}
    spec = {
        "replicas": 1,
        **({"strategy": strategy} if strategy else {}),
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    # Its Pod cannot start until Cluster API has written the kubeconfig, so Pulumi must not wait for it.
    no_wait = {"pulumi.com/skipAwait": "true"}
    deployment = render.object("apps/v1", "Deployment", role, {"spec": spec}, after=[binding], annotations=no_wait)
    return [account, rights, binding, deployment]


def _confined(container: Json) -> Json:
    limits = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": True}
    kubeconfig = {"name": "kubeconfig", "mountPath": WORKLOAD_KUBECONFIG.rpartition("/")[0], "readOnly": True}
    return container | {"securityContext": limits, "volumeMounts": [kubeconfig, *container.get("volumeMounts", [])]}
