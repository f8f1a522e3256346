"""The manifest of Google's cloud controller manager, for which upstream publishes no chart."""

from gpufleet.capi.proxy import env_list
from gpufleet.capi.rbac import rule
from gpufleet.gcp.cluster.plan import ClusterPlan
from gpufleet.values.outputs import Text, when_known
from gpufleet.values.trees import Json, digest
from gpufleet.values.yaml_writer import to_yaml

_NAME = "cloud-controller-manager"
_NAMESPACE = "kube-system"
_RBAC = "rbac.authorization.k8s.io"


def cloud_controller_manifest(plan: ClusterPlan, image: str) -> Text:
    config = {
        "project-id": plan.project,
        "network-project-id": plan.vpc.host_project,
        "network-name": plan.vpc.name,
        "subnetwork-name": plan.vpc.subnet,
        "node-tags": f"{plan.settings.name}-node",
        "multizone": "true",
    }

    def manifest(known: Json) -> str:
        ini = "[Global]\n" + "".join(f'{key} = "{value}"\n' for key, value in known.items() if value)
        return to_yaml(
            _object("v1", "ConfigMap", data={"cloud.config": ini}),
            *_permissions(),
            _daemon_set(plan, image, digest(ini)),
        )

    return when_known(config, manifest)


def _object(api_version: str, kind: str, name: str = _NAME, **content: object) -> Json:
    scope = {} if kind.startswith("Cluster") else {"namespace": _NAMESPACE}
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **scope}, **content}


def _permissions() -> list[Json]:
    def binding(kind: str, role: str) -> Json:
        return _object(
            f"{_RBAC}/v1",
            f"{kind}Binding",
            f"{_NAME}:{role}",
            roleRef={"apiGroup": _RBAC, "kind": kind, "name": role},
            subjects=[{"kind": "ServiceAccount", "name": _NAME, "namespace": _NAMESPACE}],
        )

    everywhere = [
        rule("", "nodes", "get list watch update patch delete"),
        rule("", "services", "get list watch update patch"),
        rule("", "nodes/status services/status", "update patch"),
        rule("", "events", "create update patch"),
        rule("events.k8s.io", "events", "create update patch"),
        rule("authentication.k8s.io", "tokenreviews", "create"),
        rule("authorization.k8s.io", "subjectaccessreviews", "create"),
    ]
    # The controller keeps its leader lease in this namespace, and the cluster's id in a ConfigMap.
    in_namespace = [
        rule("coordination.k8s.io", "leases", "get create update"),
        rule("", "configmaps", "get list watch create update"),
    ]
    return [
        _object("v1", "ServiceAccount"),
        _object(f"{_RBAC}/v1", "ClusterRole", rules=everywhere),
        _object(f"{_RBAC}/v1", "Role", rules=in_namespace),
        binding("ClusterRole", _NAME),
        binding("Role", _NAME),
    ]


def _daemon_set(plan: ClusterPlan, image: str, config_digest: str) -> Json:
    container = {
        "name": _NAME,
        "image": image,
        "command": [
            "/cloud-controller-manager",
            "--cloud-provider=gce",
            "--cloud-config=/etc/gce/cloud.config",
            f"--cluster-name={plan.settings.name}",
            # The route and IPAM controllers are left out: the CNI does that work, and IPAM needs alias ranges.
            "--controllers=cloud-node,cloud-node-lifecycle,service",
            "--configure-cloud-routes=false",
            "--leader-elect=true",
        ],
        **({"env": env_list(plan.proxy)} if plan.proxy else {}),
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
        "volumeMounts": [{"name": "config", "mountPath": "/etc/gce", "readOnly": True}],
    }
    pod = {
        "serviceAccountName": _NAME,
        "priorityClassName": "system-cluster-critical",
        # The controller initialises the nodes, so it must start before they are ready or have a Pod network.
        "hostNetwork": True,
        "tolerations": [{"operator": "Exists"}],
        "nodeSelector": {"node-role.kubernetes.io/control-plane": ""},
        "containers": [container],
        "volumes": [{"name": "config", "configMap": {"name": _NAME}}],
    }
    labels = {"app.kubernetes.io/name": _NAME}
    template = {"metadata": {"labels": labels, "annotations": {"checksum/config": config_digest}}, "spec": pod}
    return _object("apps/v1", "DaemonSet", spec={"selector": {"matchLabels": labels}, "template": template})
