"""What a pool is on either cloud, apart from its machines."""

from collections.abc import Mapping
from dataclasses import dataclass

from gpufleet.capi.args import PoolArgs
from gpufleet.capi.labels import POOL_LABEL, Taint, is_synced, joined, resolve_labels, resolve_taints
from gpufleet.capi.patches import Patch, resolve_patches
from gpufleet.capi.scaling import MAX_SIZE, MIN_SIZE, Rollout, Size
from gpufleet.inputs.problems import At
from gpufleet.inputs.trees import Json
from gpufleet.nvidia.sharing import GPU_RESOURCE, Cards, NodeGpus, resolve_sharing

_HINT = "capacity.cluster-autoscaler.kubernetes.io"


@dataclass(frozen=True)
class Capacity:
    vcpus: int
    memory_mib: int
    disk_gib: int


@dataclass(frozen=True)
class Pool:
    name: str
    size: Size
    rollout: Rollout
    gpus: NodeGpus | None
    labels: Mapping[str, str]
    taints: tuple[Taint, ...]
    held: bool
    patches: tuple[Patch, ...]
    at: At

    @property
    def synced_labels(self) -> dict[str, str]:
        return {key: value for key, value in self.labels.items() if is_synced(key)}

    @property
    def unsynced_labels(self) -> dict[str, str]:
        """The labels that each cloud must deliver by a route of its own."""
        return {key: value for key, value in self.labels.items() if not is_synced(key)}

    def autoscaler_annotations(
        self, size: Size, capacity: Capacity | None, cloud_labels: Mapping[str, str]
    ) -> dict[str, str]:
        """Bounds, and a description of a node for when there is none to copy."""
        if not size.autoscaled:
            return {}
        hints = {"labels": joined({**self.labels, **cloud_labels})}
        if self.taints:
            hints["taints"] = ",".join(map(str, self.taints))
        if capacity:
            hints["cpu"] = str(capacity.vcpus)
            hints["memory"] = f"{capacity.memory_mib}Mi"
            hints["ephemeral-disk"] = f"{capacity.disk_gib}Gi"
        if self.gpus:
            hints["gpu-count"] = str(self.gpus.advertised)
            hints["gpu-type"] = GPU_RESOURCE
        bounds = {MIN_SIZE: str(size.min), MAX_SIZE: str(size.max)}
        return bounds | {f"{_HINT}/{name}": value for name, value in hints.items()}


def resolve_pool(
    name: str, args: PoolArgs, at: At, *, size: Size, rollout: Rollout, cards: Cards | None, gpu_taint: bool
) -> Pool:
    gpus = resolve_sharing(cards, args.get("sharing", {}), at.sharing) if cards else None
    if args.get("sharing") and not cards:
        at.sharing.error("sharing", "this pool has no GPU to share; add `gpu`, or remove this")
    our_labels = {POOL_LABEL: name, **(gpus.labels if gpus else {})}
    our_taints = [Taint(GPU_RESOURCE, "present")] if gpus and args.get("gpu_taint", gpu_taint) else []
    return Pool(
        name=name,
        size=size,
        rollout=rollout,
        gpus=gpus,
        labels=resolve_labels(args.get("labels", {}), our_labels, at.labels),
        taints=resolve_taints(args.get("taints", []), our_taints, at.taints),
        held=args.get("hold_upgrade", False),
        patches=resolve_patches(args.get("patches", []), at.patches),
        at=at,
    )


def health_check(*, unready_seconds: int, most_unhealthy: int | str) -> Json:
    """Replaces dead nodes, unless more than `most_unhealthy` are dead at once."""
    conditions = [
        {"type": "Ready", "status": status, "timeoutSeconds": unready_seconds} for status in ("False", "Unknown")
    ]
    return {
        "checks": {"nodeStartupTimeoutSeconds": 1200, "unhealthyNodeConditions": conditions},
        "remediation": {"triggerIf": {"unhealthyLessThanOrEqualTo": most_unhealthy}},
    }
