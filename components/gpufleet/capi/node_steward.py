"""Declares the node steward of `gpufleet.steward`, and the rule that makes a drain wait for Jobs."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from gpufleet.capi.addons import checked_image
from gpufleet.capi.args import NodeStewardArgs
from gpufleet.capi.companions import WORKLOAD_KUBECONFIG, render_companion
from gpufleet.capi.objects import CLUSTER_LABEL, CORE, KubeObject, Renderer
from gpufleet.capi.pool import Pool
from gpufleet.capi.rbac import rule
from gpufleet.capi.settings import ClusterSettings
from gpufleet.checks.report import At
from gpufleet.pins import pins
from gpufleet.steward import names
from gpufleet.values.trees import digest

ROLE = "node-steward"
_HEARTBEAT = "/tmp/heartbeat"


def resolve_steward(args: NodeStewardArgs, settings: ClusterSettings, pools: Sequence[Pool], at: At) -> str | None:
    """Returns the steward's image. An adopted cluster has no steward until one of its pools relies on it."""
    image = checked_image(args.get("image"), pins().node_steward_image, at.image)
    is_needed = any(pool.rollout.waits_for_jobs or pool.is_stewarded for pool in pools)
    return image if is_needed or not settings.is_adopted else None


def render_drain_rule(render: Renderer) -> KubeObject:
    """Returns the rule. It selects Machines by a label of their own, so it still covers a pool that is leaving."""
    machines = {
        "clusterSelector": {"matchLabels": {CLUSTER_LABEL: render.settings.name}},
        "selector": {
            "matchExpressions": [
                {"key": names.WAITS_FOR_JOBS, "operator": "Exists"},
                {"key": names.EVICT, "operator": "DoesNotExist"},
            ]
        },
    }
    spec = {
        "drain": {"behavior": "WaitCompleted"},
        "machines": [machines],
        "pods": [{"selector": {"matchExpressions": [{"key": names.JOB, "operator": "Exists"}]}}],
    }
    return render.without_patches().object(CORE, "MachineDrainRule", "wait-for-jobs", {"spec": spec})


def render_steward(render: Renderer, image: str, cluster: KubeObject) -> list[KubeObject]:
    """Returns the steward's code, its account and its Deployment.

    A patch names only a kind, and one of a Deployment or a Role is meant for the autoscaler. So none applies here.
    """
    render, settings = render.without_patches(), render.settings
    code = render.object("v1", "ConfigMap", ROLE, {"data": _source()}, after=[cluster])
    container = {
        "name": ROLE,
        "image": image,
        "command": [
            "python3",
            "-m",
            "gpufleet.steward",
            settings.namespace,
            settings.name,
            WORKLOAD_KUBECONFIG,
            _HEARTBEAT,
        ],
        # Python reads its code only when it starts, so new code must restart it.
        "env": [{"name": "PYTHONPATH", "value": "/app"}, {"name": "CODE_CHECKSUM", "value": digest(_source())}],
        "readinessProbe": {"exec": {"command": ["test", "-e", _HEARTBEAT]}},
        "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}},
        "volumeMounts": [
            {"name": "code", "mountPath": "/app/gpufleet/steward", "readOnly": True},
            {"name": "tmp", "mountPath": "/tmp"},
        ],
    }
    rules = [
        rule("cluster.x-k8s.io", "clusters", "get"),
        rule("cluster.x-k8s.io", "machinedeployments", "list"),
        rule("cluster.x-k8s.io", "machinesets", "list patch"),
        rule("cluster.x-k8s.io", "machines", "list patch delete"),
    ]
    volumes = [{"name": "code", "configMap": {"name": code.name}}, {"name": "tmp", "emptyDir": {"medium": "Memory"}}]
    # Two stewards at once could each retire a node.
    one_at_a_time = {"type": "Recreate"}
    return [code, *render_companion(render, ROLE, container, rules, [code], volumes=volumes, strategy=one_at_a_time)]


@cache
def _source() -> dict[str, str]:
    files = sorted(Path(names.__file__).parent.glob("*.py"))
    return {file.name: file.read_text(encoding="utf-8") for file in files}
