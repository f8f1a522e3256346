"""Asks a workload cluster whether its GPU Nodes offer their GPUs, and if not, why."""

from collections.abc import Collection
from dataclasses import dataclass, field

from gpufleet.capi.labels import POOL_LABEL
from gpufleet.capi.settings import ClusterSettings
from gpufleet.checks.cloud_errors import CloudError
from gpufleet.management.client.kubernetes_api import KubernetesApi
from gpufleet.management.client.snapshot import Snapshot, condition
from gpufleet.management.status.diagnosis import Finding
from gpufleet.nvidia.operator import NAMESPACE
from gpufleet.values.trees import Json, value_at

# The operator's own start-up probe gives a driver build 21 minutes.
_DRIVER_GRACE_SECONDS = 25 * 60
_ADVICE_BY_WAITING_REASON = {
    "ErrImagePull": "check the node's route to the registry, and that the image exists for its system",
    "ImagePullBackOff": "check the node's route to the registry, and that the image exists for its system",
    "InvalidImageName": "correct driver.repository or driver.version",
    "CrashLoopBackOff": "read that Pod's log; a driver build fails once the kernel's headers have left the archive",
}
_FAILED_LABELS = {
    "nvidia.com/gpu-driver-upgrade-state": (
        "upgrade-failed",
        "driver-upgrade",
        "the driver's upgrade failed, and the node stays cordoned",
        "a GPU Pod with an emptyDir or no controller blocks it; see the runbook",
    ),
    "nvidia.com/mig.config.state": (
        "failed",
        "mig",
        "its MIG layout could not be applied",
        "read nvidia-mig-manager's log",
    ),
}


@dataclass(frozen=True)
class GpuNodes:
    waiting: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)


def inspect_gpu_nodes(
    management: KubernetesApi, settings: ClusterSettings, snapshot: Snapshot, pools: Collection[str]
) -> GpuNodes:
    """Reads the GPU Nodes of a workload cluster. One that this machine cannot reach does not count as failing."""
    workers = (machine for machine in snapshot.of("Machine") if machine["metadata"]["labels"].get(POOL_LABEL) in pools)
    if not any(value_at(machine, "status.nodeRef") for machine in workers):
        return GpuNodes()
    try:
        if not (workload := management.workload(settings.namespace, settings.name)):
            return GpuNodes()
        nodes = workload.nodes(f"{POOL_LABEL} in ({','.join(pools)})")
        return judge_gpu_nodes(nodes, workload.pods(NAMESPACE), snapshot)
    except CloudError as error:
        return GpuNodes(unchecked=[f"whether the Nodes offer their GPUs, since {error}"])


def judge_gpu_nodes(nodes: list[Json], pods: list[Json], snapshot: Snapshot) -> GpuNodes:
    """A Node that offers no GPU is at fault once one of the operator's Pods fails there, or it has had its time."""
    failing = dict(filter(None, map(_failure, pods)))
    result = GpuNodes()
    for node in nodes:
        metadata = node["metadata"]
        name = f"Node/{metadata['name']}"
        for label, (value, *finding) in _FAILED_LABELS.items():
            if metadata["labels"].get(label) == value:
                result.findings.append(Finding(name, *finding))
        ready = condition(node, "Ready")
        if _offers_gpus(node) or ready.get("status") != "True":
            continue
        if failure := failing.get(metadata["name"]):
            result.findings.append(Finding(name, "no-gpu", f"it offers no GPU, and {failure[0]}", failure[1]))
        elif snapshot.seconds_since(ready["lastTransitionTime"]) > _DRIVER_GRACE_SECONDS:
            advice = f"see the Pods in the namespace {NAMESPACE}, and the operator's log"
            result.findings.append(Finding(name, "no-gpu", "it offers no GPU, long after it became ready", advice))
        else:
            result.waiting.append(f"{name} offers no GPU yet")
    return result


def _offers_gpus(node: Json) -> bool:
    resources = value_at(node, "status.allocatable", {})
    return any(name.startswith("nvidia.com/") and count != "0" for name, count in resources.items())


def _failure(pod: Json) -> tuple[str, tuple[str, str]] | None:
    """The Pod's node, with what is wrong and what to do, if one of its containers cannot run."""
    status = pod.get("status", {})
    for container in [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]:
        reason = value_at(container, "state.waiting.reason")
        if advice := _ADVICE_BY_WAITING_REASON.get(reason):
            return pod["spec"]["nodeName"], (
                f"Pod {pod['metadata']['name']} has {reason} on {container['image']}",
                advice,
            )
    return None
