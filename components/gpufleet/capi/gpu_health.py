"""Runs node-problem-detector on GPU nodes, to turn a fatal error of the driver into a condition of the Node.

The driver numbers its errors, and writes each to the kernel's log as an "Xid".
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gpufleet.capi.addons import checked_image, resource_set
from gpufleet.capi.args import GpuHealthArgs
from gpufleet.capi.objects import KubeObject, Renderer
from gpufleet.capi.pool import Pool
from gpufleet.capi.rbac import RBAC
from gpufleet.capi.system_objects import NAMESPACE, daemon_set, system_object
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.nvidia.sharing import ACCELERATOR_LABEL
from gpufleet.pins import pins
from gpufleet.steward.names import GPU_FAULT
from gpufleet.values.trees import Json, digest
from gpufleet.values.yaml_writer import to_yaml

ROLE = "gpu-health"
# Memory errors that cannot be contained or remapped, a failed NVLink, a GPU off the bus, and firmware that hangs.
# Amazon's node monitoring agent for EKS treats each of these as fatal too.
_FATAL_XIDS = (48, 64, 74, 79, 95, 119, 120, 140)
# NVIDIA's device plugin ignores these, as errors of an application on a GPU that is healthy.
_APPLICATION_XIDS = (13, 31, 43, 45, 68)
_HIGHEST_XID = 999
_START_SCRIPT = Path(__file__).parent / "scripts/start-gpu-health.sh"
# An adopted pool may lack our label. The GPU Operator sets the other.
_GPU_NODE_LABELS = (ACCELERATOR_LABEL, "nvidia.com/gpu.present")


@dataclass(frozen=True)
class GpuHealth:
    """The detector, with every default filled in."""

    image: str
    fatal_xids: Sequence[int]


def resolve_gpu_health(args: GpuHealthArgs, pools: Sequence[Pool], at: At) -> GpuHealth | None:
    """Checks the keys. Returns None if the detector is off, or no pool has GPUs."""
    xids = args.get("fatal_xids", _FATAL_XIDS)
    if not xids:
        at.fatal_xids.error(Rule.GPU_HEALTH, "with none, no fault is noticed; list some, or set `enabled: false`")
    for index, xid in enumerate(xids):
        at.fatal_xids[index].within(xid, 1, _HIGHEST_XID)
        if xid in _APPLICATION_XIDS:
            at.fatal_xids[index].error(
                Rule.GPU_HEALTH,
                f"Xid {xid} is an application's own, so one bad Job would replace node after node; remove it",
            )
    image = checked_image(args.get("image"), pins().gpu_health_image, at.image)
    is_needed = args.get("enabled", True) and any(pool.gpus for pool in pools)
    return GpuHealth(image, sorted(set(xids))) if is_needed else None


def render_gpu_health(render: Renderer, health: GpuHealth | None) -> Sequence[KubeObject]:
    """Returns the objects that deliver the detector to the cluster."""
    if not health:
        return []
    config = json.dumps(_monitor(health.fatal_xids), indent=2)
    binding = system_object(
        f"{RBAC}/v1",
        "ClusterRoleBinding",
        ROLE,
        roleRef={"apiGroup": RBAC, "kind": "ClusterRole", "name": "system:node-problem-detector"},
        subjects=[{"kind": "ServiceAccount", "name": ROLE, "namespace": NAMESPACE}],
    )
    manifest = to_yaml(
        system_object("v1", "ServiceAccount", ROLE),
        binding,
        system_object("v1", "ConfigMap", ROLE, data={"gpu.json": config, "start.sh": _START_SCRIPT.read_text("utf-8")}),
        # The detector reads its rules only when it starts, so new ones must restart it.
        daemon_set(ROLE, "system-node-critical", _pod(health.image), {"gpufleet/rules": digest(config)}),
    )
    return resource_set(render, ROLE, manifest, awaited=True)


def _monitor(xids: Sequence[int]) -> Json:
    # The brackets hold the GPU's address and, under MIG, its instance. A pattern must match to the end of the line.
    pattern = rf"NVRM: Xid \([^)]*\): ({'|'.join(map(str, xids))}),.*"
    return {
        "plugin": "kmsg",
        "logPath": "/dev/kmsg",
        # The start script shortens this.
        "lookback": "8760h",
        "bufferSize": 1,
        "source": ROLE,
        "metricsReporting": False,
        "conditions": [{"type": GPU_FAULT, "reason": "NoFatalXid", "message": "the driver has logged no fatal error"}],
        "rules": [{"type": "permanent", "condition": GPU_FAULT, "reason": "FatalXid", "pattern": pattern}],
    }


def _pod(image: str) -> Json:
    container = {
        "name": "node-problem-detector",
        "image": image,
        "command": ["/bin/sh", "/config/start.sh"],
        # It is on the host's network, where it should listen on nothing.
        "args": ["--port=0", "--prometheus-port=0"],
        "env": [{"name": "NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
        "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}},
        # Only a privileged container may open the kernel's log.
        "securityContext": {"privileged": True},
        "volumeMounts": [
            {"name": "kmsg", "mountPath": "/dev/kmsg", "readOnly": True},
            {"name": "config", "mountPath": "/config", "readOnly": True},
            {"name": "state", "mountPath": "/state"},
        ],
    }
    terms = [{"matchExpressions": [{"key": label, "operator": "Exists"}]} for label in _GPU_NODE_LABELS]
    return {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}},
        "containers": [container],
        "volumes": [
            {"name": "kmsg", "hostPath": {"path": "/dev/kmsg"}},
            {"name": "config", "configMap": {"name": ROLE}},
            # A reboot empties /run, as it does the kernel's log.
            {"name": "state", "hostPath": {"path": "/run/gpufleet/gpu-health", "type": "DirectoryOrCreate"}},
        ],
    }
