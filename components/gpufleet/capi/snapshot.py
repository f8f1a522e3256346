"""One cluster's objects, as the management cluster has them now."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from gpufleet.capi.management import Management
from gpufleet.capi.objects import CLUSTER_LABEL, CORE
from gpufleet.inputs.trees import Json

_INFRASTRUCTURE = "infrastructure.cluster.x-k8s.io/v1beta1"
_API_VERSIONS = {
    "Cluster": CORE,
    "MachineDeployment": CORE,
    "Machine": CORE,
    "KubeadmControlPlane": "controlplane.cluster.x-k8s.io/v1beta2",
    "HelmChartProxy": "addons.cluster.x-k8s.io/v1alpha1",
    "HelmReleaseProxy": "addons.cluster.x-k8s.io/v1alpha1",
    "GCPCluster": _INFRASTRUCTURE,
    "GCPMachine": _INFRASTRUCTURE,
    "NutanixCluster": _INFRASTRUCTURE,
    "NutanixMachine": _INFRASTRUCTURE,
}


@dataclass(frozen=True)
class Snapshot:
    by_kind: Mapping[str, list[Json] | None]
    """None for a kind that is not installed."""
    warnings: Mapping[str, str]
    """The latest warning event for each object's UID."""
    taken: datetime

    def of(self, *kinds: str) -> list[Json]:
        return [item for kind in kinds for item in self.by_kind.get(kind) or []]

    def seconds_since(self, timestamp: str) -> float:
        return (self.taken - datetime.fromisoformat(timestamp)).total_seconds()


def take_snapshot(management: Management, namespace: str, name: str) -> Snapshot:
    selector = f"{CLUSTER_LABEL}={name}"
    by_kind = {
        kind: management.objects(api_version, _plural(kind), namespace, selector)
        for kind, api_version in _API_VERSIONS.items()
    }
    by_kind["ClusterClass"] = management.objects(CORE, "clusterclasses", namespace)
    # Secrets matter only when one may be blocking a teardown.
    if all("deletionTimestamp" in cluster["metadata"] for cluster in by_kind["Cluster"] or []):
        by_kind["Secret"] = management.secret_metadata(namespace, selector)
    events = sorted(management.warnings(namespace), key=lambda event: event.get("lastTimestamp") or "")
    warnings = {event["involvedObject"].get("uid"): event.get("message", "") for event in events}
    return Snapshot(by_kind, warnings, datetime.now(UTC))


def condition(item: Json, name: str) -> Json:
    return next((found for found in item.get("status", {}).get("conditions", []) if found["type"] == name), {})


def _plural(kind: str) -> str:
    return kind.lower()[:-1] + "ies" if kind.endswith("y") else kind.lower() + "s"
