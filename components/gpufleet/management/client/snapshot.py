"""One cluster's objects, as the management cluster has them now."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from gpufleet.capi import node_steward
from gpufleet.capi.infrastructure import Infrastructure
from gpufleet.capi.objects import CLUSTER_LABEL, CORE
from gpufleet.capi.settings import ClusterSettings
from gpufleet.management.client.kubernetes_api import KubernetesApi
from gpufleet.management.client.workloads import Workloads, read_workloads
from gpufleet.steward.names import EVICT, WAITS_FOR_JOBS
from gpufleet.values.trees import Json, list_at, map_at

# They are read in this order, an owner before what it writes. So once an owner says that it has seen an edit,
# the objects below it already hold that edit.
_API_VERSIONS = {
    "Cluster": CORE,
    "MachineDeployment": CORE,
    "Machine": CORE,
    "KubeadmControlPlane": "controlplane.cluster.x-k8s.io/v1beta2",
    "HelmChartProxy": "addons.cluster.x-k8s.io/v1alpha1",
    "HelmReleaseProxy": "addons.cluster.x-k8s.io/v1alpha1",
    "Deployment": "apps/v1",
}


@dataclass(frozen=True)
class Snapshot:
    infrastructure: Infrastructure
    by_kind: Mapping[str, list[Json] | None]
    """None for a kind that is not installed."""
    warnings: Mapping[str, str]
    """The latest warning event for each object's UID."""
    taken: datetime
    resource_sets: Mapping[str, Json] = field(default_factory=dict)
    """By name, what Cluster API has recorded of each awaited ClusterResourceSet."""
    workloads: Workloads | None = None
    """They are read only while a Machine's drain waits for Jobs. None if they were not, or could not be."""

    def of(self, *kinds: str) -> list[Json]:
        return [item for kind in kinds for item in self.by_kind.get(kind) or []]

    def same_as(self, item: Json) -> Json | None:
        """Returns this snapshot's copy of an object from another."""
        return next(
            (each for each in self.of(item["kind"]) if each["metadata"]["uid"] == item["metadata"]["uid"]), None
        )

    @property
    def steward(self) -> Json | None:
        """The Deployment of the cluster's node steward."""
        return next(
            (each for each in self.of("Deployment") if each["metadata"]["name"].endswith(node_steward.ROLE)), None
        )

    def seconds_since(self, timestamp: str) -> float:
        return (self.taken - datetime.fromisoformat(timestamp)).total_seconds()


def take_snapshot(management: KubernetesApi, settings: ClusterSettings, awaited_sets: Collection[str]) -> Snapshot:
    namespace, name = settings.namespace, settings.name
    selector = f"{CLUSTER_LABEL}={name}"
    by_kind = {
        kind: management.objects(api_version, kind, namespace, label_selector=selector)
        for kind, api_version in api_versions(settings.infrastructure).items()
    }
    # The charts that a ClusterClass's extension installs belong to the Cluster, and need not have its label.
    if by_kind["HelmChartProxy"] is not None and any("topology" in each["spec"] for each in by_kind["Cluster"] or []):
        by_kind["HelmChartProxy"] = by_kind["HelmChartProxy"] + _owned_charts(management, namespace, name)
    if any("topology" in each["spec"] for each in by_kind["Cluster"] or []):
        by_kind["ClusterClass"] = management.objects(CORE, "ClusterClass", namespace)
    # Secrets matter only when one may be blocking a teardown.
    if all("deletionTimestamp" in cluster["metadata"] for cluster in by_kind["Cluster"] or []):
        by_kind["Secret"] = management.secret_metadata(namespace, selector)
    events = sorted(management.warnings(namespace), key=lambda event: event.get("lastTimestamp") or "")
    warnings = {event["involvedObject"].get("uid"): event.get("message", "") for event in events}
    sets = _resource_sets(management, settings, awaited_sets) if awaited_sets else {}
    is_draining = any(map(drain_awaits_jobs, by_kind["Machine"] or []))
    workloads = read_workloads(management, namespace, name) if is_draining else None
    return Snapshot(settings.infrastructure, by_kind, warnings, datetime.now(UTC), sets, workloads)


def drain_awaits_jobs(machine: Json) -> bool:
    """Whether a Machine is being deleted, and its drain would wait for any Job on it."""
    labels = map_at(machine, "metadata.labels")
    return is_deleted(machine) and WAITS_FOR_JOBS in labels and EVICT not in labels


def is_paused(item: Json) -> bool:
    """Whether someone has told an object's controller to leave it alone."""
    return bool(map_at(item, "spec").get("paused")) or "cluster.x-k8s.io/paused" in map_at(item, "metadata.annotations")


def is_deleted(item: Json) -> bool:
    """Whether an object's deletion has begun."""
    return "deletionTimestamp" in item["metadata"]


def is_owned_by(item: Json, kind: str, name: str) -> bool:
    return any((owner["kind"], owner["name"]) == (kind, name) for owner in item["metadata"].get("ownerReferences", []))


def subject(item: Json) -> str:
    return f"{item['kind']}/{item['metadata']['name']}"


def message_of(found: Json) -> str:
    """A condition's message on one line. Cluster API writes them as nested lists."""
    return " ".join(found.get("message", "").replace("* ", "").split())


def condition(item: Json, name: str) -> Json:
    return next((found for found in item.get("status", {}).get("conditions", []) if found["type"] == name), {})


def api_versions(provider: Infrastructure) -> dict[str, str]:
    return _API_VERSIONS | dict.fromkeys((provider.cluster_kind, provider.machine_kind), provider.api_version)


def _owned_charts(management: KubernetesApi, namespace: str, cluster: str) -> list[Json]:
    charts = management.objects(
        _API_VERSIONS["HelmChartProxy"], "HelmChartProxy", namespace, label_selector=f"{CLUSTER_LABEL}!={cluster}"
    )
    return [chart for chart in charts or [] if is_owned_by(chart, "Cluster", cluster)]


def _resource_sets(management: KubernetesApi, settings: ClusterSettings, names: Collection[str]) -> dict[str, Json]:
    """A set's own condition says nothing of which content was applied. The cluster's binding does."""
    bindings = management.objects(
        "addons.cluster.x-k8s.io/v1beta2",
        "ClusterResourceSetBinding",
        settings.namespace,
        field_selector=f"metadata.name={settings.name}",
    )
    entries = (entry for binding in bindings or [] for entry in list_at(binding, "spec.bindings"))
    return {each["name"]: each for entry in entries for each in list_at(entry, "resources") if each["name"] in names}
