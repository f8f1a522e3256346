"""Asks a workload cluster whether its GPU Nodes offer all their GPUs, and if not, why."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from gpufleet.capi.addons import values_of
from gpufleet.capi.diff.plugin_configs import operator_chart_of
from gpufleet.capi.labels import POOL_LABEL
from gpufleet.capi.objects import Manifests
from gpufleet.capi.pool import Pool
from gpufleet.checks.cloud_errors import CloudError
from gpufleet.management.client.kubernetes_api import KubernetesApi
from gpufleet.management.client.snapshot import Snapshot, condition, is_deleted, message_of
from gpufleet.management.status.diagnosis import Finding
from gpufleet.management.status.scopes import Recent
from gpufleet.nvidia.offer import UnknownOfferError, offer_under
from gpufleet.nvidia.operator import NAMESPACE
from gpufleet.steward.names import GPU_FAULT
from gpufleet.values.trees import Json, list_at, map_at, value_at

# The operator's own start-up probe gives a driver build 21 minutes.
_DRIVER_GRACE_SECONDS = 25 * 60
# The device plugin restarts on one node after another when its config changes.
_PLUGIN_GRACE_SECONDS = 10 * 60
_REPLACE = "see the kernel's log there, or replace it: gpufleet replace {}"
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
class GpuNode:
    """What one Node has. Both counts are of what Pods ask for, and so are after time slicing, MPS and MIG."""

    offered: int
    expected: int | None
    """None where no chart of ours decides it."""
    driver: str | None


@dataclass(frozen=True)
class GpuNodes:
    """What was found of a cluster's GPU Nodes."""

    by_name: dict[str, GpuNode] = field(default_factory=dict)
    waiting: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)


def inspect_gpu_nodes(management: KubernetesApi, cluster: Manifests, snapshot: Snapshot) -> GpuNodes:
    """Reads the GPU Nodes of a workload cluster. One that this machine cannot reach does not count as failing."""
    if not any(gpu_machines(snapshot)):
        return GpuNodes()
    try:
        if not (workload := management.workload(cluster.settings.namespace, cluster.settings.name)):
            return GpuNodes()
        # The Pods are read first, so that a device plugin that is ready has told its Node already.
        pods = workload.pods(NAMESPACE)
        return judge_gpu_nodes(workload.nodes(""), pods, cluster, snapshot)
    except CloudError as error:
        return GpuNodes(unchecked=[f"whether the Nodes offer their GPUs, since {error}"])


def gpu_machines(snapshot: Snapshot) -> dict[str, tuple[Json, int]]:
    """Returns each Machine that has GPUs and a Node, with its number of cards, by the Node's name."""
    provider = snapshot.infrastructure
    cards = {item["metadata"]["name"]: provider.gpus_in(item["spec"]) for item in snapshot.of(provider.machine_kind)}
    found = {}
    for machine in snapshot.of("Machine"):
        count, node = (
            cards.get(value_at(machine, "spec.infrastructureRef.name")),
            value_at(machine, "status.nodeRef.name"),
        )
        if count and node:
            found[node] = machine, count
    return found


def judge_gpu_nodes(nodes: list[Json], pods: list[Json], cluster: Manifests, snapshot: Snapshot) -> GpuNodes:
    """Compares what each Node offers with what its cards should give, and names any fatal fault that it has had."""
    machines, result = gpu_machines(snapshot), GpuNodes()
    pools = {pool.name: pool for pool in cluster.pools if pool.name in cluster.gpu_pools}
    chart = operator_chart_of(cluster)
    values = values_of(chart.body) if chart else None
    pods_by_node: dict[str, list[Json]] = {}
    for pod in pods:
        pods_by_node.setdefault(value_at(pod, "spec.nodeName"), []).append(pod)
    for node in (node for node in nodes if node["metadata"]["name"] in machines):
        name = node["metadata"]["name"]
        (machine, cards), own_pods = machines[name], pods_by_node.get(name, [])
        pool = pools.get(map_at(machine, "metadata.labels").get(POOL_LABEL, ""))
        expected = max(_expected(node, cards, pool, values), _count(node, "capacity"))
        gpus = GpuNode(_count(node, "allocatable"), expected or None, _driver_of(node, own_pods))
        result.by_name[name] = gpus
        result.findings.extend(_faults(node, machine))
        if condition(node, "Ready").get("status") != "True" or is_deleted(machine):
            continue
        if not gpus.offered and pool:
            _judge_node_with_no_gpu(node, own_pods, snapshot, result)
        elif 0 < gpus.offered < expected:
            _judge_node_with_too_few(node, gpus, cards, snapshot, result)
    return result


def _faults(node: Json, machine: Json) -> Iterator[Finding]:
    name = node["metadata"]["name"]
    for label, (value, *finding) in _FAILED_LABELS.items():
        if node["metadata"]["labels"].get(label) == value:
            yield Finding(f"Node/{name}", *finding)
    fault = condition(node, GPU_FAULT)
    if fault.get("status") == "True":
        advice = f"unless its health check does so, replace it: gpufleet replace --now {name}"
        yield Finding(
            f"Node/{name}", "gpu-fault", message_of(fault), "it is being replaced" if is_deleted(machine) else advice
        )


def _judge_node_with_no_gpu(node: Json, pods: list[Json], snapshot: Snapshot, result: GpuNodes) -> None:
    """It is at fault once one of the operator's Pods fails there, its device plugin runs, or it has had its time."""
    name = node["metadata"]["name"]
    plugins = [pod for pod in pods if _container(pod, "nvidia-device-plugin") and not is_deleted(pod)]
    has_plugin = any(condition(pod, "Ready").get("status") == "True" for pod in plugins)
    if failure := next(filter(None, map(_failure, pods)), None):
        result.findings.append(Finding(f"Node/{name}", "no-gpu", f"it offers no GPU, and {failure[0]}", failure[1]))
    elif has_plugin and _resources(node, "allocatable"):
        detail = "its device plugin runs, and has withdrawn every GPU"
        result.findings.append(Finding(f"Node/{name}", "no-gpu", detail, _REPLACE.format(name)))
    elif not _is_young(node, snapshot):
        advice = f"see the Pods in the namespace {NAMESPACE}, and the operator's log"
        result.findings.append(
            Finding(f"Node/{name}", "no-gpu", "it offers no GPU, long after it became ready", advice)
        )
    else:
        result.waiting.append(f"Node/{name} offers no GPU yet")


def _judge_node_with_too_few(node: Json, gpus: GpuNode, cards: int, snapshot: Snapshot, result: GpuNodes) -> None:
    """It has lost a card, unless it offers every card alike and is still taking up a new way to share them."""
    name = node["metadata"]["name"]
    counts = f"offers {gpus.offered} of its {gpus.expected} GPUs"
    has_every_card = gpus.offered == _count(node, "capacity") and gpus.offered % cards == 0
    is_new_sharing = any(
        Recent(snapshot, _PLUGIN_GRACE_SECONDS).covers(chart) for chart in snapshot.of("HelmChartProxy")
    )
    if has_every_card and (is_new_sharing or _is_young(node, snapshot)):
        result.waiting.append(f"Node/{name} {counts} so far")
    else:
        result.findings.append(Finding(f"Node/{name}", "gpu-missing", f"it {counts}", _REPLACE.format(name)))


def _is_young(node: Json, snapshot: Snapshot) -> bool:
    return snapshot.seconds_since(condition(node, "Ready")["lastTransitionTime"]) <= _DRIVER_GRACE_SECONDS


def _expected(node: Json, cards: int, pool: Pool | None, values: Json | None) -> int:
    """Goes by the Node's own cards and labels, since a held or an outdated node differs from the file. 0 if unknown."""
    if not (pool and pool.gpus and values):
        return 0
    gpus = replace(pool.gpus, cards=replace(pool.gpus.cards, count=cards))
    try:
        return offer_under(values, gpus, node["metadata"]["labels"], []).count
    except UnknownOfferError:
        return 0


def _resources(node: Json, part: str) -> dict[str, str]:
    return {name: count for name, count in map_at(node, f"status.{part}").items() if name.startswith("nvidia.com/")}


def _count(node: Json, part: str) -> int:
    # Kubernetes writes 1000 as 1k.
    return sum(int(count.replace("k", "000")) for count in _resources(node, part).values())


def _driver_of(node: Json, pods: list[Json]) -> str | None:
    """Returns the version that feature discovery found loaded, or else the one that the driver's Pod has."""
    if loaded := node["metadata"]["labels"].get("nvidia.com/cuda.driver-version.full"):
        return str(loaded)
    drivers = filter(None, (_container(pod, "nvidia-driver-ctr") for pod in pods))
    tag = next((re.search(r":([0-9.]+)[^/]*$", driver["image"]) for driver in drivers), None)
    return tag[1] if tag else None


def _container(pod: Json, name: str) -> Json | None:
    return next((each for each in list_at(pod, "spec.containers") if each["name"] == name), None)


def _failure(pod: Json) -> tuple[str, str] | None:
    """Returns what is wrong and what to do, if one of a Pod's containers cannot run."""
    status = pod.get("status", {})
    for container in [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]:
        reason = value_at(container, "state.waiting.reason")
        if advice := _ADVICE_BY_WAITING_REASON.get(reason):
            return f"Pod {pod['metadata']['name']} has {reason} on {container['image']}", advice
    return None
