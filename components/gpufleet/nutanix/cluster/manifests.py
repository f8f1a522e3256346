"""Renders a cluster as Secrets, add-ons, and one Cluster whose topology CAREN fills in."""

import json
from collections.abc import Sequence

from gpufleet.capi.addons import resource_set
from gpufleet.capi.gpu_operator import render_gpu_operator
from gpufleet.capi.objects import CORE, KubeObject, Manifests, Renderer, patchable_kinds
from gpufleet.capi.patches import Patch, check_kinds, patched
from gpufleet.capi.pool import health_check
from gpufleet.capi.readiness import topology_rolled_out
from gpufleet.inputs.later import when_known
from gpufleet.inputs.problems import At
from gpufleet.inputs.trees import Json, pruned
from gpufleet.inputs.yaml_writer import to_yaml
from gpufleet.nutanix.cluster.args import NutanixClusterArgs
from gpufleet.nutanix.cluster.nodes import NutanixPool
from gpufleet.nutanix.cluster.plan import ClusterPlan, resolve_cluster
from gpufleet.nutanix.cluster.variables import CSI_SECRET, PRISM_SECRET, cluster_config, worker_config

_PROVIDER_LABEL = {"cluster.x-k8s.io/provider": "nutanix"}
# These live inside the Cluster, in lists that a merge could only replace, so patches name them by their own kinds.
_CLUSTER_CONFIG = "NutanixClusterConfig"
_POOL_KINDS = _WORKER_CONFIG, _DEPLOYMENT = "NutanixWorkerNodeConfig", "MachineDeployment"


def prepare_cluster(entry: str, args: NutanixClusterArgs, at: At) -> Manifests[ClusterPlan]:
    plan = resolve_cluster(entry, args, at)
    settings = plan.settings
    render = Renderer(settings)
    secrets = _secrets(plan, render)
    foundation = [
        *secrets.values(),
        *resource_set(render, "node-labels", _label_rules(plan.pools)),
        *render_gpu_operator(render, plan.gpu_operator),
    ]
    config = cluster_config(plan, {role: secret.name for role, secret in secrets.items()})
    topology = {
        "classRef": {"name": plan.cluster_class},
        "version": str(settings.version),
        "controlPlane": {"replicas": plan.control_plane_replicas},
        "variables": [{"name": "clusterConfig", "value": _patched_spec(_CLUSTER_CONFIG, config, settings.patches)}],
    }
    if plan.pools:
        topology["workers"] = {"machineDeployments": [_deployment(plan, pool) for pool in plan.pools]}
    held = any(pool.pool.held for pool in plan.pools)
    # A held pool keeps its older image, which CAREN would refuse. Our own check covers every other pool.
    skipped = {"preflight.cluster.caren.nutanix.com/skip": "NutanixVMImageKubernetesVersion"} if held else {}
    cluster = render.object(
        CORE,
        "Cluster",
        "",
        {"spec": {"clusterNetwork": settings.network.manifest, "topology": topology}},
        after=foundation,
        labels=_PROVIDER_LABEL,
        annotations=skipped,
        wait_for=topology_rolled_out(held=held),
    )
    objects = [*foundation, cluster]
    check_kinds(settings.patches, {*patchable_kinds(objects), _CLUSTER_CONFIG, *(_POOL_KINDS if plan.pools else ())})
    identity = render.identity(
        {
            "prism.url": plan.prism.url,
            "controlPlaneEndpoint.host": plan.host,
            "controlPlaneEndpoint.port": str(plan.port),
        }
    )
    return Manifests(plan, settings, identity, cluster, objects)


def pool_config(plan: ClusterPlan, pool: NutanixPool) -> Json:
    return _patched_spec(_WORKER_CONFIG, worker_config(pool), [*plan.settings.patches, *pool.pool.patches])


def _secrets(plan: ClusterPlan, render: Renderer) -> dict[str, KubeObject]:
    """Each cluster has Secrets of its own, because CAPX takes ownership of them."""
    prism = plan.prism
    login = {"username": prism.username, "password": prism.password}
    data = {
        PRISM_SECRET: {
            "credentials": when_known(
                login, lambda known: json.dumps([{"type": "basic_auth", "data": {"prismCentral": known}}])
            )
        }
    }
    if plan.storage_container:
        data[CSI_SECRET] = {"key": when_known([prism.host, str(prism.port), *login.values()], ":".join)}
    for registry in plan.registries:
        if given := registry.credentials:
            data[registry.role] = {"username": given["username"], "password": given["password"]}  # type: ignore[dict-item]
    return {role: render.secret(role, content, labels=_PROVIDER_LABEL) for role, content in data.items()}


def _deployment(plan: ClusterPlan, nutanix_pool: NutanixPool) -> Json:
    pool = nutanix_pool.pool
    check_kinds(pool.patches, _POOL_KINDS)
    annotations = pool.autoscaler_annotations(pool.size, nutanix_pool.capacity, {})
    if pool.held:
        annotations["topology.cluster.x-k8s.io/defer-upgrade"] = ""
    # CAPX never retries a machine that found no free card, and the class's limit of 40% rounds down to none.
    check = health_check(unready_seconds=600, most_unhealthy=max(2, pool.size.max * 2 // 5))
    spec = {
        "replicas": pool.size.replicas,
        "rollout": pool.rollout.strategy,
        "deletion": pool.rollout.deletion,
        "healthCheck": check if pool.gpus else None,
    }
    draft = {"kind": _DEPLOYMENT, "metadata": {"labels": pool.synced_labels, "annotations": annotations}, "spec": spec}
    final = patched(pruned(draft), [*plan.settings.patches, *pool.patches])
    return {
        "name": pool.name,
        "class": "default-worker",
        "metadata": final["metadata"],
        **final["spec"],
        "variables": {"overrides": [{"name": "workerConfig", "value": pool_config(plan, nutanix_pool)}]},
    }


def _patched_spec(kind: str, spec: Json, patches: Sequence[Patch]) -> Json:
    return dict(patched({"kind": kind, "spec": spec}, patches)["spec"])


def _label_rules(pools: Sequence[NutanixPool]) -> str:
    """CAREN gives kubelet no labels, so node-feature-discovery sets them, by each node's name."""
    rules = [
        {
            "name": each.pool.name,
            "labels": each.pool.unsynced_labels,
            "matchFeatures": [
                {
                    "feature": "system.name",
                    "matchExpressions": {"nodename": {"op": "InRegexp", "value": [f"^{each.node_names}$"]}},
                }
            ],
        }
        for each in pools
        if each.pool.unsynced_labels
    ]
    metadata = {"name": "gpufleet-pools"}
    return to_yaml(
        {
            "apiVersion": "nfd.k8s-sigs.io/v1alpha1",
            "kind": "NodeFeatureRule",
            "metadata": metadata,
            "spec": {"rules": rules},
        }
    )
