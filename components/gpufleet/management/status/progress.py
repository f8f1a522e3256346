"""What a cluster still lacks before it is ready. `pulumi up` waits for this, and `gpufleet status` shows it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from gpufleet.capi.labels import CONTROL_PLANE_LABEL, DEPLOYMENT_LABEL, TOPOLOGY_POOL_LABEL
from gpufleet.capi.objects import Manifests
from gpufleet.management.client.snapshot import Snapshot, condition, is_owned_by, message_of, subject
from gpufleet.values.trees import Json, value_at

CHART_LABEL = "helmreleaseproxy.addons.cluster.x-k8s.io/helmchartproxy-name"
_MOST_MACHINES_NAMED = 3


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


def unfinished_control_plane(snapshot: Snapshot) -> Iterator[str]:
    for cluster in snapshot.of("Cluster"):
        if condition(cluster, "ControlPlaneInitialized").get("status") != "True":
            yield "the control plane has not started"
    if not snapshot.of("Cluster") or not snapshot.of("KubeadmControlPlane"):
        yield "the control plane does not exist yet"
    machines = [machine for machine in snapshot.of("Machine") if CONTROL_PLANE_LABEL in _labels(machine)]
    for plane in snapshot.of("KubeadmControlPlane"):
        yield from _short_of_full_size("the control plane", plane, machines)


def unfinished(snapshot: Snapshot, wanted: Wanted) -> Iterator[str]:
    yield from _unwritten_topology(snapshot)
    yield from unfinished_control_plane(snapshot)
    yield from _unfinished_pools(snapshot, wanted)
    yield from _unfinished_charts(snapshot, wanted)
    for name, content in wanted.resource_sets.items():
        recorded = snapshot.resource_sets.get(name, {})
        if not recorded.get("applied") or recorded.get("hash") != content:
            yield f"manifest {name} is not applied"


def unfilled_zones(snapshot: Snapshot, deployments: Collection[str]) -> Iterator[str]:
    for lack in _unfinished_pools(snapshot, Wanted(deployments, ())):
        yield f"{lack}. Until it is full, no other zone of its pool shrinks"


def _unwritten_topology(snapshot: Snapshot) -> Iterator[str]:
    """What the topology controller has yet to write. Until it sees an edit, the objects below look finished."""
    for cluster in snapshot.of("Cluster"):
        if "topology" not in cluster["spec"]:
            continue
        reconciled = condition(cluster, "TopologyReconciled")
        is_done = reconciled.get("status") == "True" or reconciled.get("reason") == "MachineDeploymentsUpgradeDeferred"
        if not is_done or reconciled.get("observedGeneration") != cluster["metadata"]["generation"]:
            yield _with_reason("the Cluster's topology has not been applied", reconciled)


def _unfinished_pools(snapshot: Snapshot, wanted: Wanted) -> Iterator[str]:
    live = [each for each in snapshot.of("MachineDeployment") if "deletionTimestamp" not in each["metadata"]]
    by_name = {_labels(each).get(TOPOLOGY_POOL_LABEL, each["metadata"]["name"]): each for each in live}
    carried = (value_at(cluster, "spec.topology.workers.machineDeployments", []) for cluster in snapshot.of("Cluster"))
    machines: dict[str | None, list[Json]] = {}
    for machine in snapshot.of("Machine"):
        machines.setdefault(_labels(machine).get(DEPLOYMENT_LABEL), []).append(machine)
    for name in [*wanted.deployments, *(pool["name"] for pools in carried for pool in pools)]:
        if deployment := by_name.get(name):
            yield from _short_of_full_size(f"pool {name}", deployment, machines.get(deployment["metadata"]["name"], []))
        else:
            yield f"pool {name} does not exist"


def _short_of_full_size(what: str, owner: Json, machines: list[Json]) -> Iterator[str]:
    if not _is_observed(owner):
        yield f"{what} has an edit that its controller has not seen"
        return
    status, desired = owner["status"], owner["spec"].get("replicas", 0)
    total, available, current = (status.get(key, 0) for key in ("replicas", "availableReplicas", "upToDateReplicas"))
    # For a moment after an edit, upToDateReplicas still counts the old machines. The older count never does.
    if older := value_at(status, "deprecated.v1beta1"):
        current = min(current, older.get("updatedReplicas", 0))
    if not total == available == current == desired:
        counts = (
            f"{what} has {available} available and {current} up to date, of {total} machines where {desired} are wanted"
        )
        lagging = list(filter(None, map(_machine_lacks, machines)))
        yield "; ".join([counts, *lagging[:_MOST_MACHINES_NAMED]])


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


def _unfinished_charts(snapshot: Snapshot, wanted: Wanted) -> Iterator[str]:
    """The charts that are not installed yet. Releases are read, since a proxy that matches no cluster is Ready too."""
    proxies = {proxy["metadata"]["name"]: proxy for proxy in snapshot.of("HelmChartProxy")}
    releases = {_labels(release).get(CHART_LABEL): release for release in snapshot.of("HelmReleaseProxy")}
    clusters = [cluster["metadata"]["name"] for cluster in snapshot.of("Cluster")]
    from_class = [name for name, each in proxies.items() if any(is_owned_by(each, "Cluster", one) for one in clusters)]
    for name in dict.fromkeys([*wanted.charts, *from_class]):
        proxy, release = proxies.get(name), releases.get(name)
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
