"""The manifest of Google's cloud controller manager, for which upstream publishes no chart."""

from gpufleet.capi.proxy import env_list
from gpufleet.capi.rbac import rule
from gpufleet.capi.system_objects import ON_THE_CONTROL_PLANE, account_with_roles, daemon_set, system_object
from gpufleet.gcp.cluster.plan import ClusterPlan
from gpufleet.values.outputs import Text, when_known
from gpufleet.values.trees import Json, digest
from gpufleet.values.yaml_writer import to_yaml

_NAME = "cloud-controller-manager"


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
            system_object("v1", "ConfigMap", _NAME, data={"cloud.config": ini}),
            *_permissions(),
            _daemon_set(plan, image, digest(ini)),
        )

    return when_known(config, manifest)


def _permissions() -> list[Json]:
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
    return account_with_roles(_NAME, everywhere=everywhere, in_namespace=in_namespace)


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
    pod = ON_THE_CONTROL_PLANE | {
        "containers": [container],
        "volumes": [{"name": "config", "configMap": {"name": _NAME}}],
    }
    return daemon_set(_NAME, "system-cluster-critical", pod, {"checksum/config": config_digest})
