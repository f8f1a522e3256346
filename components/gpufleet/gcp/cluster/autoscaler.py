"""The cluster autoscaler: runs in the management cluster, with rights over one namespace's machines."""

from gpufleet.capi.objects import CLUSTER_LABEL, KubeObject, Renderer
from gpufleet.capi.rbac import rule
from gpufleet.inputs.trees import Json

_RBAC = "rbac.authorization.k8s.io"
_ROLE = "autoscaler"


def render_autoscaler(render: Renderer, image: str, cluster: KubeObject, deployments: list[str]) -> list[KubeObject]:
    rules = [
        rule("cluster.x-k8s.io", "machinedeployments machinesets machinepools machines", "get list watch"),
        # It marks the Machine that a scale-down should remove.
        rule("cluster.x-k8s.io", "machines", "update"),
        rule("cluster.x-k8s.io", "machinedeployments/scale", "get update patch") | {"resourceNames": deployments},
        rule("infrastructure.cluster.x-k8s.io", "gcpmachinetemplates", "get list watch"),
    ]
    account = render.object("v1", "ServiceAccount", _ROLE, {}, after=[cluster])
    role = render.object(f"{_RBAC}/v1", "Role", _ROLE, {"rules": rules}, after=[cluster])
    grant = {
        "roleRef": {"apiGroup": _RBAC, "kind": "Role", "name": role.name},
        "subjects": [{"kind": "ServiceAccount", "name": account.name, "namespace": render.settings.namespace}],
    }
    binding = render.object(f"{_RBAC}/v1", "RoleBinding", _ROLE, grant, after=[account, role])
    labels = {"app.kubernetes.io/name": "cluster-autoscaler", CLUSTER_LABEL: render.settings.name}
    spec = {
        "replicas": 1,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": _pod(render, image, account.name)},
    }
    deployment = render.object(
        "apps/v1", "Deployment", _ROLE, {"spec": spec}, after=[binding], annotations={"pulumi.com/skipAwait": "true"}
    )
    return [account, role, binding, deployment]


def _pod(render: Renderer, image: str, account: str) -> Json:
    settings = render.settings
    container = {
        "name": "cluster-autoscaler",
        "image": image,
        "command": [
            "/cluster-autoscaler",
            "--cloud-provider=clusterapi",
            # Pods and Nodes come from this kubeconfig; machines come from the cluster that it runs in.
            "--kubeconfig=/workload/value",
            "--clusterapi-cloud-config-authoritative",
            f"--node-group-auto-discovery=clusterapi:namespace={settings.namespace},clusterName={settings.name}",
            "--enforce-node-group-min-size",
            "--expander=least-waste",
        ],
        "resources": {"requests": {"cpu": "100m", "memory": "300Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
        },
        "volumeMounts": [{"name": "kubeconfig", "mountPath": "/workload", "readOnly": True}],
    }
    return {
        "serviceAccountName": account,
        "securityContext": {"runAsNonRoot": True, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
        "volumes": [{"name": "kubeconfig", "secret": {"secretName": f"{settings.name}-kubeconfig"}}],
    }
