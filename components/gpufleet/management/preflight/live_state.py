"""Reads what a management cluster holds of one cluster when a run begins."""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from gpufleet.capi.baseline import Baseline
from gpufleet.capi.labels import CONTROL_PLANE_LABEL
from gpufleet.capi.marks import Mark
from gpufleet.capi.node_sets import Node, key_of_machine
from gpufleet.capi.objects import ADOPTED, CORE, DELETION_POLICY, PAYLOAD_KEYS, KubeObject, Manifests
from gpufleet.checks.cloud_errors import CloudError
from gpufleet.checks.names import Version, version_in
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.management.client.annotations import OWNER, is_released, mark_of, released_mark
from gpufleet.management.client.inventory import Inventory, Listing
from gpufleet.management.client.kubernetes_api import ForbiddenError, KubernetesApi
from gpufleet.management.client.managed_fields import managers_of, set_by_us
from gpufleet.management.client.snapshot import api_versions, is_deleted
from gpufleet.management.client.workloads import Workloads, jobs_on, read_workloads
from gpufleet.values.trees import Json, map_at, value_at, with_item
from gpufleet.values.wording import listing

# An edit can remove the last object of one of these kinds, so they are read even if the file has none.
_REMOVABLE = {
    "MachineDeployment": CORE,
    "MachineHealthCheck": CORE,
    "MachineDrainRule": CORE,
    "HelmChartProxy": "addons.cluster.x-k8s.io/v1alpha1",
    "ClusterResourceSet": "addons.cluster.x-k8s.io/v1beta2",
    "Deployment": "apps/v1",
    "ServiceAccount": "v1",
    "Role": "rbac.authorization.k8s.io/v1",
    "RoleBinding": "rbac.authorization.k8s.io/v1",
}
_CLONED_FROM = "cluster.x-k8s.io/cloned-from-name"


@dataclass(frozen=True)
class LiveState:
    """One cluster as the management cluster had it when the run began."""

    api: KubernetesApi
    listings: Mapping[str, Listing]
    """By kind, everything that could be in the way of the cluster's objects. Of any other kind, nothing is known."""
    record: Json | None
    """The identity record."""
    objects: Mapping[tuple[str, str], Json]
    """By kind and name, the other objects that gpufleet made for a cluster of this name."""
    baseline: Baseline
    workloads: Callable[[], Workloads | None] = dict
    """Reads the workload cluster the first time that it is called. It returns None if that cannot be read."""
    adopting: Collection[tuple[str, str]] = ()
    """Those of `objects` that are someone else's until this run applies them."""

    @property
    def exists(self) -> bool:
        return bool(self.record or self.objects)

    def of(self, item: KubeObject) -> Json | None:
        """Returns the live form of one of our objects, unless it is missing or is being deleted."""
        found = self.objects.get((item.kind, item.name)) if isinstance(item.name, str) else None
        return None if not found or is_deleted(found) else found

    def has_kubeconfig(self, cluster: Manifests) -> bool:
        """Whether Cluster API has written the cluster's kubeconfig."""
        return self.exists and self.api.has_secret(cluster.settings.namespace, f"{cluster.settings.name}-kubeconfig")

    def lacks(self, item: KubeObject) -> bool:
        """Whether an object is certainly missing from a cluster that exists. Pulumi's state may still have it."""
        return self.exists and item.kind in self.listings and isinstance(item.name, str) and not self.of(item)


def read_live_state(inventory: Inventory, manifests: Manifests) -> LiveState:
    """Reads a cluster's objects and machines. Raises `CloudError` if any that a run relies on cannot be read."""
    settings = manifests.settings
    namespace, name, provider = settings.namespace, settings.name, settings.infrastructure
    declared = {item.kind: item.body["apiVersion"] for item in (manifests.identity, *manifests.objects)}
    listings = _read_all(inventory, namespace, declared)
    if "ConfigMap" not in listings:
        raise CloudError("it serves no ConfigMaps, so it is no Kubernetes API; check its address")
    record = listings["ConfigMap"].named(namespace, manifests.identity.name)
    if record or settings.is_adopted or _made_for(namespace, name, listings):
        listings |= inventory.within(namespace, _REMOVABLE)
        listings |= _read_all(inventory, namespace, {"Machine": CORE, provider.machine_kind: provider.api_version})
    infrastructure = listings.pop(provider.machine_kind, Listing([]))
    objects = {
        key: item
        for key, item in _made_for(namespace, name, listings).items()
        if not _is_beyond(record, item, is_adopted=settings.is_adopted)
    }
    objects.pop(("ConfigMap", manifests.identity.name), None)

    def find(kind: str, name: str, *, in_any_namespace: bool = False) -> Json | None:
        version = (api_versions(provider) | declared)[kind]
        if in_any_namespace and (everywhere := inventory.everywhere(version, kind)):
            return next((each for each in everywhere.items if each["metadata"]["name"] == name), None)
        return inventory.within(namespace, {kind: version}).get(kind, Listing([])).named(namespace, name)

    @functools.cache
    def workloads() -> Workloads | None:
        return read_workloads(inventory.api, namespace, name)

    def may_run_a_job(node: Node) -> bool:
        running = workloads() if node.node_name else {}
        return running is None or bool(jobs_on(running, node.node_name))

    standing = [item for item in objects.values() if not is_deleted(item)]
    machines = listings.get("Machine", Listing([])).of_cluster(namespace, name)
    lost = _lost_templates(infrastructure.of_cluster(namespace, name), provider.template_kind, standing, objects)
    baseline = Baseline(
        record=map_at(record, "data"),
        objects=[*map(set_by_us, standing), *lost],
        versions=_running_versions(machines),
        find=find,
        is_live=True,
        marks=_marks(manifests, standing),
        nodes=_nodes(machines, infrastructure),
        adopted={key for key, item in objects.items() if ADOPTED in map_at(item, "metadata.annotations")},
        may_run_a_job=may_run_a_job,
    )
    return LiveState(inventory.api, listings, record, objects, baseline, workloads)


def report_unread(error: CloudError, at: At) -> None:
    """Reports a read that failed before the run's first write, which stops the run."""
    at.error(Rule.LIVE_CHECK, f"the management cluster could not be read, so nothing was changed: {error}")


def _read_all(inventory: Inventory, namespace: str, kinds: Mapping[str, str]) -> dict[str, Listing]:
    listings = inventory.within(namespace, kinds)
    if forbidden := [kind for kind in kinds if kind not in listings and (kind, namespace) in inventory.forbidden]:
        raise ForbiddenError(
            f"we may not list {listing(sorted(forbidden), 'and')} in the namespace {namespace}; "
            "`gpufleet doctor` prints a Role that has every right that a run needs"
        )
    return listings


def _marks(manifests: Manifests, objects: Sequence[Json]) -> dict[str, Mark]:
    sets = manifests.node_sets.found_in(manifests.settings.name, objects)
    marks = {each.key: Mark.from_json(each.mark) for each in sets}
    return {key: mark for key, mark in marks.items() if mark}


def _nodes(machines: Sequence[Json], infrastructure: Listing) -> dict[str, list[Node]]:
    nodes: dict[str, list[Node]] = {}
    for machine in machines:
        own = infrastructure.named(machine["metadata"]["namespace"], value_at(machine, "spec.infrastructureRef.name"))
        nodes.setdefault(key_of_machine(machine), []).append(Node.of(machine, own))
    return nodes


def _running_versions(machines: Sequence[Json]) -> set[Version]:
    """The versions of the control plane's machines that have become Nodes."""
    versions = set()
    for machine in machines:
        is_node = CONTROL_PLANE_LABEL in machine["metadata"]["labels"] and value_at(machine, "status.nodeRef")
        if is_node and (version := version_in(machine["spec"].get("version", ""))):
            versions.add(version)
    return versions


def _lost_templates(
    machines: Sequence[Json], kind: str, standing: Sequence[Json], objects: Collection[tuple[str, str]]
) -> Iterator[Json]:
    """Yields each machine template that is in use and has been deleted, rebuilt from a machine that it made."""
    paths = ("spec.template.spec.infrastructureRef.name", "spec.machineTemplate.spec.infrastructureRef.name")
    in_use = {value_at(item, path) for item in standing for path in paths}
    by_template = {map_at(machine, "metadata.annotations").get(_CLONED_FROM): machine for machine in machines}
    for name, machine in by_template.items():
        if name and name in in_use and (kind, name) not in objects:
            spec = {"template": {"spec": with_item(machine["spec"], ["providerID"], None)}}
            yield {"apiVersion": machine["apiVersion"], "kind": kind, "metadata": {"name": name}, "spec": spec}


def _is_beyond(record: Json | None, item: Json, *, is_adopted: bool) -> bool:
    """Whether an object that gpufleet once rendered has been let go of, or has yet to be adopted."""
    if is_released(item):
        return mark_of(item) != released_mark(record)
    is_empty_shell = item["kind"] in PAYLOAD_KEYS and not item.get("data")
    return is_adopted and not (record and (mark_of(item) or is_empty_shell))


def _made_for(namespace: str, cluster: str, listings: Mapping[str, Listing]) -> dict[tuple[str, str], Json]:
    """The objects that some release of gpufleet rendered for a cluster of this name."""
    return {
        (kind, item["metadata"]["name"]): item
        for kind, listing in listings.items()
        for item in listing.of_cluster(namespace, cluster)
        if {DELETION_POLICY, OWNER} & map_at(item, "metadata.annotations").keys() or "gpufleet" in managers_of(item)
    }
