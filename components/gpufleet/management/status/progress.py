"""What a cluster still lacks before it is ready. `pulumi up` waits for this, and `gpufleet status` shows it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from gpufleet.capi.labels import CONTROL_PLANE_LABEL, DEPLOYMENT_LABEL, TOPOLOGY_POOL_LABEL
from gpufleet.capi.objects import Manifests
from gpufleet.management.client.snapshot import Snapshot, condition, is_deleted, is_owned_by, message_of, subject
from gpufleet.management.status.jobs import awaited_jobs, in_words, jobs_holding_up
from gpufleet.management.status.scopes import Scope
from gpufleet.steward.names import APPLIED_SETTINGS, NODE_SETTINGS
from gpufleet.values.trees import Json, list_at, map_at, value_at

CHART_LABEL = "helmreleaseproxy.addons.cluster.x-k8s.io/helmchartproxy-name"
_MOST_MACHINES_NAMED = 3
_POOLS = "spec.topology.workers.machineDeployments"
_DEFERRED = "topology.cluster.x-k8s.io/defer-upgrade"


@dataclass(frozen=True)
class Wanted:
    """What the stack declares. Anything else may be about to be deleted, so it is not awaited."""

    deployments: Collection[str]
    charts: Collection[str]
    resource_sets: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def by(cls, manifests: Manifests) -> "Wanted":
        return cls(manifests.names_of("MachineDeployment"), manifests.names_of("HelmChartProxy"), manifests.awaited)


def unfinished_upgrade(snapshot: Snapshot) -> Iterator[str]:
    """What an upgrade of the control plane still lacks. A new control plane has no version, and is not upgrading."""
    for plane in snapshot.of("KubeadmControlPlane"):
        if (running := value_at(plane, "status.version")) not in (None, plane["spec"]["version"]):
            yield f"the control plane is still upgrading from {running} to {plane['spec']['version']}"


def unfinished_control_plane(snapshot: Snapshot, scope: Scope) -> Iterator[str]:
    """Yields what the control plane lacks. It must have started whatever the scope, since nothing works until then."""
    for cluster in snapshot.of("Cluster"):
        if condition(cluster, "ControlPlaneInitialized").get("status") != "True":
            yield "the control plane has not started"
    if not snapshot.of("Cluster") or not snapshot.of("KubeadmControlPlane"):
        yield "the control plane does not exist yet"
    machines = [machine for machine in snapshot.of("Machine") if CONTROL_PLANE_LABEL in _labels(machine)]
    for plane in snapshot.of("KubeadmControlPlane"):
        yield from _short_of_full_size("the control plane", plane, machines, snapshot, scope)


def unfinished(snapshot: Snapshot, wanted: Wanted, scope: Scope) -> Iterator[str]:
    """Yields what the cluster lacks within a scope. A pool that only waits for Jobs is left to `waits_for_jobs`."""
    yield from _unwritten_topology(snapshot, scope)
    yield from unfinished_control_plane(snapshot, scope)
    yield from _unfinished_pools(snapshot, wanted, scope)
    yield from _unfinished_charts(snapshot, wanted, scope)
    for name, content in wanted.resource_sets.items():
        recorded = snapshot.resource_sets.get(name, {})
        is_applied = recorded.get("applied") and recorded.get("hash") == content
        if not is_applied and scope.covers_manifest(name, content):
            yield f"manifest {name} is not applied"


def waits_for_jobs(snapshot: Snapshot) -> Iterator[str]:
    """Yields a sentence for each MachineDeployment that has a node which is kept for a Job."""
    for name, deployment, machines in _pools(snapshot):
        jobs = jobs_holding_up(deployment, machines, snapshot, may_lack=len(machines))
        jobs = jobs or sorted({job for machine in machines for job in awaited_jobs(machine, snapshot)})
        if jobs:
            yield f"pool {name} waits for {in_words(jobs)} to end"


def unfilled_zones(snapshot: Snapshot, deployments: Collection[str]) -> Iterator[str]:
    """Yields what these MachineDeployments lack, each of which must be full before another zone of its pool shrinks."""
    for lack in _unfinished_pools(snapshot, Wanted(deployments, ()), Scope()):
        yield f"{lack}. Until it is full, no other zone of its pool shrinks"


def _unwritten_topology(snapshot: Snapshot, scope: Scope) -> Iterator[str]:
    """What the topology controller has yet to write. Until it sees an edit, the objects below look finished."""
    for cluster in snapshot.of("Cluster"):
        if "topology" not in cluster["spec"] or not scope.covers(cluster):
            continue
        reconciled = condition(cluster, "TopologyReconciled")
        is_done = reconciled.get("status") == "True" or reconciled.get("reason") == "MachineDeploymentsUpgradeDeferred"
        # An upgrade lasts until the last old node has gone, which may wait for a Job.
        is_done |= reconciled.get("reason") == "ClusterUpgrading" and _has_given_pools_its_version(cluster, snapshot)
        if not is_done or reconciled.get("observedGeneration") != cluster["metadata"]["generation"]:
            yield _with_reason("the Cluster's topology has not been applied", reconciled)


def _has_given_pools_its_version(cluster: Json, snapshot: Snapshot) -> bool:
    version = value_at(cluster, "spec.topology.version")
    given = {name: value_at(deployment, "spec.template.spec.version") for name, deployment, _ in _pools(snapshot)}
    pools = [pool for pool in list_at(cluster, _POOLS) if _DEFERRED not in map_at(pool, "metadata.annotations")]
    planes = [value_at(plane, "status.version") for plane in snapshot.of("KubeadmControlPlane")]
    return {*planes, *(given.get(pool["name"]) for pool in pools)} == {version}


def _pools(snapshot: Snapshot) -> Iterator[tuple[str, Json, list[Json]]]:
    """Yields each MachineDeployment, with the name that the file knows it by, and with its Machines."""
    machines: dict[str | None, list[Json]] = {}
    for machine in snapshot.of("Machine"):
        machines.setdefault(_labels(machine).get(DEPLOYMENT_LABEL), []).append(machine)
    for deployment in snapshot.of("MachineDeployment"):
        name = deployment["metadata"]["name"]
        yield _labels(deployment).get(TOPOLOGY_POOL_LABEL, name), deployment, machines.get(name, [])


def _unfinished_pools(snapshot: Snapshot, wanted: Wanted, scope: Scope) -> Iterator[str]:
    live = {
        name: (deployment, machines) for name, deployment, machines in _pools(snapshot) if not is_deleted(deployment)
    }
    carried = [pool["name"] for cluster in snapshot.of("Cluster") for pool in list_at(cluster, _POOLS)]
    for name in [*wanted.deployments, *carried]:
        if name in live:
            deployment, machines = live[name]
            yield from _short_of_full_size(f"pool {name}", deployment, machines, snapshot, scope)
            yield from _unapplied_settings(name, deployment, machines, snapshot) if scope.covers(deployment) else ()
        elif scope.covers_missing or name in carried:
            yield f"pool {name} does not exist"


def _short_of_full_size(
    what: str, owner: Json, machines: list[Json], snapshot: Snapshot, scope: Scope
) -> Iterator[str]:
    if not _is_observed(owner):
        yield from [f"{what} has an edit that its controller has not seen"] if scope.covers(owner) else ()
        return
    if (owed := scope.machines_owed(owner, machines)) is None:
        return
    status, desired = owner["status"], owner["spec"].get("replicas", 0)
    total, available, current = (status.get(key, 0) for key in ("replicas", "availableReplicas", "upToDateReplicas"))
    # For a moment after an edit, upToDateReplicas still counts the old machines. The older count never does.
    if older := value_at(status, "deprecated.v1beta1"):
        current = min(current, older.get("updatedReplicas", 0))
    if current == total <= desired and available >= owed:
        return
    if jobs_holding_up(owner, machines, snapshot, may_lack=desired - owed):
        return
    counts = (
        f"{what} has {available} available and {current} up to date, of {total} machines where {desired} are wanted"
    )
    lagging = list(filter(None, map(_machine_lacks, machines)))
    yield "; ".join([counts, *lagging[:_MOST_MACHINES_NAMED]])


def _unapplied_settings(pool: str, deployment: Json, machines: list[Json], snapshot: Snapshot) -> Iterator[str]:
    """Yields the Nodes that the steward has yet to give new labels or taints. One that is down is a finding instead."""
    settings = map_at(deployment, "spec.template.metadata.annotations").get(NODE_SETTINGS)
    if not settings or not value_at(snapshot.steward, "status.availableReplicas"):
        return
    for machine in machines:
        is_due = condition(machine, "NodeReady").get("status") == "True" and not is_deleted(machine)
        if is_due and map_at(machine, "metadata.annotations").get(APPLIED_SETTINGS) != settings:
            yield f"{subject(machine)} does not have the labels and taints of pool {pool} yet"


def _machine_lacks(machine: Json) -> str | None:
    name = subject(machine)
    if "deletionTimestamp" in machine["metadata"]:
        return _with_reason(f"{name} is being deleted", condition(machine, "Deleting"))
    if not value_at(machine, "status.initialization.infrastructureProvisioned"):
        return f"{name} has no VM"
    if not value_at(machine, "status.nodeRef"):
        return f"{name} has a VM but no Node"
    ready = condition(machine, "Ready")
    return None if ready.get("status") == "True" else _with_reason(f"{name} is not ready", ready)


def _unfinished_charts(snapshot: Snapshot, wanted: Wanted, scope: Scope) -> Iterator[str]:
    """The charts that are not installed yet. Releases are read, since a proxy that matches no cluster is Ready too."""
    proxies = {proxy["metadata"]["name"]: proxy for proxy in snapshot.of("HelmChartProxy")}
    releases = {_labels(release).get(CHART_LABEL): release for release in snapshot.of("HelmReleaseProxy")}
    clusters = [cluster["metadata"]["name"] for cluster in snapshot.of("Cluster")]
    from_class = [name for name, each in proxies.items() if any(is_owned_by(each, "Cluster", one) for one in clusters)]
    for name in dict.fromkeys([*wanted.charts, *from_class]):
        proxy, release = proxies.get(name), releases.get(name)
        if not (scope.covers(proxy) if proxy else scope.covers_missing):
            continue
        written = condition(proxy or {}, "HelmReleaseProxySpecsUpToDate")
        if not (
            proxy and release and _is_observed(proxy) and written.get("status") == "True" and _is_observed(release)
        ):
            yield _with_reason(f"chart {name} has no current release", written)
        elif (ready := condition(release, "Ready")).get("status") != "True" or "deletionTimestamp" in release[
            "metadata"
        ]:
            yield _with_reason(f"chart {name} is not installed", ready)


def _is_observed(item: Json) -> bool:
    return bool(value_at(item, "status.observedGeneration") == item["metadata"]["generation"])


def _labels(item: Json) -> dict[str, str]:
    return dict(item["metadata"].get("labels", {}))


def _with_reason(text: str, found: Json) -> str:
    return f"{text}: {reason}" if (reason := message_of(found)) else text
