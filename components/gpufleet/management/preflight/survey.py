"""Gathers what is live of one cluster, in the forms that the rules read."""

from collections.abc import Mapping
from dataclasses import dataclass

from gpufleet.capi.diff.edits import Before, versions_in
from gpufleet.capi.objects import CORE, DELETION_POLICY, PAYLOAD_KEYS, Manifests
from gpufleet.checks.names import version_in
from gpufleet.management.client.inventory import Inventory, Listing
from gpufleet.management.client.kubernetes_api import ForbiddenError
from gpufleet.management.client.managed_fields import managers_of, set_by_us
from gpufleet.management.client.snapshot import api_versions
from gpufleet.management.preflight.found import OWNER, REVISION, Found, is_released, mark_of, released_mark
from gpufleet.management.status.drift import edited_by_hand
from gpufleet.management.status.progress import CONTROL_PLANE_LABEL
from gpufleet.values.trees import Json, map_at, value_at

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


@dataclass(frozen=True)
class Survey:
    listings: Mapping[str, Listing]
    """By kind, everything that could be in the way of the cluster's objects."""
    found: Found
    before: Before


def survey(inventory: Inventory, manifests: Manifests) -> Survey:
    namespace, name = manifests.settings.namespace, manifests.settings.name
    declared = {item.kind: item.body["apiVersion"] for item in (manifests.identity, *manifests.objects)}
    listings = inventory.within(namespace, declared)
    if "ConfigMap" not in listings:
        raise ForbiddenError(f"it does not let us list ConfigMaps in {namespace}")
    record = listings["ConfigMap"].named(namespace, manifests.identity.name)
    if record or manifests.settings.is_adopted or _made_for(namespace, name, listings):
        listings |= inventory.within(namespace, _REMOVABLE | {"Machine": CORE})
    objects = {
        key: item
        for key, item in _made_for(namespace, name, listings).items()
        if not _is_beyond(record, item, is_adopted=manifests.settings.is_adopted)
    }
    objects.pop(("ConfigMap", manifests.identity.name), None)
    unmarked = {key: each for key, each in objects.items() if REVISION not in map_at(each, "metadata.annotations")}
    edited_unmarked = [
        key
        for item in manifests.objects
        if isinstance(item.name, str)
        and (key := (item.kind, item.name)) in unmarked
        and edited_by_hand(item.body, unmarked[key])
    ]

    def find(kind: str, name: str, *, in_any_namespace: bool = False) -> Json | None:
        version = (api_versions(manifests.settings.infrastructure) | declared)[kind]
        if in_any_namespace and (everywhere := inventory.everywhere(version, kind)):
            return next((each for each in everywhere.items if each["metadata"]["name"] == name), None)
        return inventory.within(namespace, {kind: version}).get(kind, Listing([])).named(namespace, name)

    machines = listings.get("Machine", Listing([])).of_cluster(namespace, name)
    nodes = (
        each
        for each in machines
        if CONTROL_PLANE_LABEL in each["metadata"]["labels"] and value_at(each, "status.nodeRef")
    )
    applied = [set_by_us(each) for each in objects.values() if "deletionTimestamp" not in each["metadata"]]
    running = set(filter(None, (version_in(each["spec"].get("version", "")) for each in nodes)))
    # If we may not see the Machines, we must assume that the last version that was asked for runs.
    versions = running if "Machine" in listings else versions_in(list(objects.values()))
    before = Before(map_at(record, "data"), applied, versions, find, is_live=True)
    return Survey(listings, Found(record, objects, listings.keys(), edited_unmarked), before)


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
