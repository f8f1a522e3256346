"""A cluster's pools and machines, summed up from a snapshot."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from gpufleet.capi.baseline import Find
from gpufleet.capi.labels import CONTROL_PLANE_LABEL, DEPLOYMENT_LABEL, POOL_LABEL
from gpufleet.capi.objects import KeptBack, Manifests
from gpufleet.management.client.kubernetes_api import KubernetesApi
from gpufleet.management.client.snapshot import Snapshot, condition, take_snapshot
from gpufleet.management.status.certificates import Certificates, certificates_of, expiring
from gpufleet.management.status.diagnosis import Finding, diagnose
from gpufleet.management.status.drift import missing_templates, pool_drift
from gpufleet.management.status.gpu_nodes import GpuNodes, inspect_gpu_nodes
from gpufleet.management.status.jobs import awaited_jobs
from gpufleet.management.status.progress import Wanted, unfinished, waits_for_jobs
from gpufleet.management.status.scopes import Scope
from gpufleet.steward.objects import is_outdated
from gpufleet.values.trees import Json, map_at, value_at

_CONTROL_PLANE = "control-plane"


@dataclass(frozen=True)
class MachineStatus:
    name: str
    pool: str
    phase: str
    version: str | None
    ready: bool
    current: bool
    gpus: int
    """The cards that its VM has."""
    offered: int | None = None
    """The GPUs that its Node offers to Pods, after any sharing. None if that was not read."""
    expected: int | None = None
    driver: str | None = None
    jobs: Sequence[str] = ()
    """The Jobs that it is being kept for."""


@dataclass(frozen=True)
class PoolStatus:
    name: str
    desired: int
    machines: int
    ready: int
    current: int
    gpus: int
    held: bool = False
    jobs: Sequence[str] = ()
    """The Jobs that its nodes are being kept for."""


@dataclass(frozen=True)
class ClusterStatus:
    name: str
    state: str
    pools: list[PoolStatus]
    machines: list[MachineStatus]
    findings: list[Finding]
    waiting: list[str]
    """What the cluster still lacks."""
    unchecked: list[str]
    kept: list[str]
    """The changes of gpufleet's own that its nodes go without. One that leaves a leak open is a finding instead."""
    certificates: Certificates | None


def read_status(api: KubernetesApi, cluster: Manifests, find: Find) -> ClusterStatus:
    """Reads how far a cluster has come. `cluster` is the effective one, so that nothing kept counts as drift."""
    snapshot = take_snapshot(api, cluster.settings, cluster.awaited)
    gpu_nodes = inspect_gpu_nodes(api, cluster, snapshot)
    drift = [*pool_drift(cluster, snapshot), *missing_templates(cluster, snapshot, find)]
    held = [pool.name for pool in cluster.pools if pool.held]
    return cluster_status(
        cluster.settings.entry, snapshot, Wanted.by(cluster), gpu_nodes, drift, cluster.kept_back, held
    )


def cluster_status(
    name: str,
    snapshot: Snapshot,
    wanted: Wanted,
    gpu_nodes: GpuNodes,
    drift: Sequence[Finding] = (),
    kept_back: Sequence[KeptBack] = (),
    held: Collection[str] = (),
) -> ClusterStatus:
    provider = snapshot.infrastructure
    gpus = {item["metadata"]["name"]: provider.gpus_in(item["spec"]) for item in snapshot.of(provider.machine_kind)}
    machines = [_machine(machine, gpus, gpu_nodes, snapshot) for machine in snapshot.of("Machine")]
    owners = snapshot.of("KubeadmControlPlane", "MachineDeployment")
    desired: dict[str, int] = {}
    for owner in owners:
        is_plane = owner["kind"] == "KubeadmControlPlane"
        labels = map_at(owner, "spec.template.metadata.labels")
        pool = _CONTROL_PLANE if is_plane else _pool_of({DEPLOYMENT_LABEL: owner["metadata"]["name"], **labels})
        desired[pool] = desired.get(pool, 0) + owner["spec"].get("replicas", 0)
    pools = [
        _pool(pool, count, [one for one in machines if one.pool == pool], pool in held)
        for pool, count in desired.items()
    ]
    findings = diagnose(snapshot) + gpu_nodes.findings
    clusters = snapshot.of("Cluster")
    is_wanted = clusters and "deletionTimestamp" not in clusters[0]["metadata"]
    waiting = (
        [*unfinished(snapshot, wanted, Scope()), *waits_for_jobs(snapshot), *gpu_nodes.waiting] if is_wanted else []
    )
    if findings:
        state = "stuck"
    elif not clusters:
        state = "absent"
    elif not is_wanted:
        state = "deleting"
    elif drift:
        state = "drifted"
    else:
        state = "changing" if waiting else "ready"
    leaks = [
        Finding(change.name, "kept-back", f"{change.problem}: {', '.join(change.exposed_nodes)}", change.fix)
        for change in kept_back
        if change.exposed_nodes
    ]
    kept = [str(change) for change in kept_back if not change.exposed_nodes]
    certificates = certificates_of(snapshot)
    findings += [*drift, *leaks, *expiring(certificates, snapshot)]
    return ClusterStatus(name, state, pools, machines, findings, waiting, gpu_nodes.unchecked, kept, certificates)


def _pool_of(labels: Json) -> str:
    """A Machine's pool. One that gpufleet did not make goes by its MachineDeployment."""
    if CONTROL_PLANE_LABEL in labels:
        return _CONTROL_PLANE
    name = labels.get(POOL_LABEL) or labels.get(DEPLOYMENT_LABEL, "(no pool)")
    return f"{name} (pool)" if name == _CONTROL_PLANE else str(name)


def _machine(machine: Json, gpus: Mapping[str, int], gpu_nodes: GpuNodes, snapshot: Snapshot) -> MachineStatus:
    node = gpu_nodes.by_name.get(value_at(machine, "status.nodeRef.name"))
    return MachineStatus(
        name=machine["metadata"]["name"],
        pool=_pool_of(map_at(machine, "metadata.labels")),
        phase=machine.get("status", {}).get("phase", "Pending"),
        version=machine["spec"].get("version"),
        ready=condition(machine, "NodeReady").get("status") == "True"
        and "deletionTimestamp" not in machine["metadata"],
        current=not is_outdated(machine),
        gpus=gpus.get(machine["spec"]["infrastructureRef"]["name"], 0),
        offered=node.offered if node else None,
        expected=node.expected if node else None,
        driver=node.driver if node else None,
        jobs=awaited_jobs(machine, snapshot),
    )


def _pool(name: str, desired: int, machines: list[MachineStatus], is_held: bool) -> PoolStatus:
    return PoolStatus(
        name=name,
        desired=desired,
        machines=len(machines),
        ready=sum(machine.ready for machine in machines),
        current=sum(machine.current for machine in machines),
        gpus=sum(machine.gpus for machine in machines if machine.ready),
        held=is_held,
        jobs=tuple(sorted({job for machine in machines for job in machine.jobs})),
    )
