"""Digs the real reason for a stuck cluster out of events, failure messages and finalizers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from gpufleet.capi.snapshot import Snapshot, condition
from gpufleet.inputs.trees import Json
from gpufleet.inputs.wording import listing

# How long a controller may be silent, and a deletion may take, before that is worth reporting.
_CONTROLLER_GRACE_SECONDS = 60
_DELETION_GRACE_SECONDS = 120
_CLOUD_CAUSES = [
    (r"quota", "quota", "ask for more quota, or roll with rollout.maxSurge: 0"),
    (
        r"RESOURCE_POOL_EXHAUSTED|does not have enough resources|stockout",
        "stock-out",
        "wait, use another zone, or roll with rollout.maxSurge: 0",
    ),
    (
        r"no available GPUs found",
        "no-free-gpu",
        "CAPX says this of a wrong name too, so see `gpufleet gpus nutanix`; then delete the Machine to retry",
    ),
    (r"state (TERMINATED|STOPPED|STOPPING)", "vm-stopped", "a spot pool replaces it; otherwise delete the Machine"),
    (r"", "cloud-error", "fix what the cloud names; the controller retries"),
]
_INSTALLERS = {
    "Cluster": "Cluster API v1.12 or later",
    "KubeadmControlPlane": "the kubeadm control plane provider",
    "HelmChartProxy": "the Helm add-on provider",
    "GCPCluster": "the GCP provider (CAPG)",
    "NutanixCluster": "the Nutanix provider (CAPX)",
}


@dataclass(frozen=True)
class Finding:
    subject: str
    cause: str
    detail: str
    advice: str

    def __str__(self) -> str:
        return f"{self.subject}: {self.cause}: {self.detail} ({self.advice})"


def diagnose(snapshot: Snapshot, infrastructure_kind: str) -> list[Finding]:
    return [
        *_missing_pieces(snapshot, infrastructure_kind),
        *cloud_refusals(snapshot),
        *_held_back(snapshot),
        *_blocked_deletions(snapshot),
    ]


def cloud_refusals(snapshot: Snapshot) -> Iterator[Finding]:
    """CAPG reports only through events, and CAPX only through a failure message."""
    for item in snapshot.of("GCPCluster", "GCPMachine", "NutanixCluster", "NutanixMachine"):
        status = item.get("status", {})
        is_settled = status.get("ready") and "deletionTimestamp" not in item["metadata"]
        event = None if is_settled else snapshot.warnings.get(item["metadata"]["uid"])
        if reason := status.get("failureMessage") or event:
            _, cause, advice = next(row for row in _CLOUD_CAUSES if re.search(row[0], reason, re.IGNORECASE))
            yield Finding(_subject(item), cause, " ".join(reason.removeprefix("Reconcile error - ").split()), advice)


def _missing_pieces(snapshot: Snapshot, infrastructure_kind: str) -> Iterator[Finding]:
    for kind in "Cluster", "KubeadmControlPlane", "HelmChartProxy", infrastructure_kind:
        if snapshot.by_kind[kind] is None:
            yield Finding(kind, "missing-controller", "this kind is not installed", f"install {_INSTALLERS[kind]}")
    for item in snapshot.of("Cluster", infrastructure_kind):
        metadata = item["metadata"]
        is_due = item["kind"] == "Cluster" or metadata.get("ownerReferences")
        is_old = snapshot.seconds_since(metadata["creationTimestamp"]) > _CONTROLLER_GRACE_SECONDS
        if is_due and is_old and not metadata.get("finalizers"):
            advice = f"check that {_INSTALLERS[item['kind']]} is running"
            yield Finding(_subject(item), "missing-controller", "no controller has picked this up", advice)
    classes = {item["metadata"]["name"] for item in snapshot.of("ClusterClass")}
    for cluster in snapshot.of("Cluster"):
        reference = cluster["spec"].get("topology", {}).get("classRef")
        reconciled = condition(cluster, "TopologyReconciled")
        if reference and "namespace" not in reference and reference["name"] not in classes:
            yield Finding(
                _subject(cluster),
                "missing-cluster-class",
                f"there is no ClusterClass {reference['name']} in {cluster['metadata']['namespace']}",
                "install CAREN, and label the namespace caren.nutanix.com/namespace-sync",
            )
        elif reconciled.get("reason") == "ReconcileFailed":
            yield Finding(_subject(cluster), "topology", reconciled["message"], "see CAREN's log")


def _held_back(snapshot: Snapshot) -> Iterator[Finding]:
    for cluster in snapshot.of("Cluster"):
        if cluster["spec"].get("paused"):
            yield Finding(_subject(cluster), "paused", "nothing changes, or is deleted", "remove spec.paused")
    for deployment in snapshot.of("MachineDeployment"):
        message = " ".join(condition(deployment, "ScalingUp").get("message", "").split())
        if "version skew" in message:
            yield Finding(_subject(deployment), "version-skew", message, "lift holdUpgrade, so that the pool can grow")


def _blocked_deletions(snapshot: Snapshot) -> Iterator[Finding]:
    cluster_is_gone = not snapshot.of("Cluster")
    for item in snapshot.of(*snapshot.by_kind.keys() - {"ClusterClass"}):
        metadata = item["metadata"]
        if "deletionTimestamp" not in metadata or not (finalizers := metadata.get("finalizers")):
            continue
        is_foreign = not all("cluster.x-k8s.io" in finalizer for finalizer in finalizers)
        if (
            is_foreign
            or cluster_is_gone
            or snapshot.seconds_since(metadata["deletionTimestamp"]) > _DELETION_GRACE_SECONDS
        ):
            progress = " ".join(condition(item, "Deleting").get("message", "").split())
            yield Finding(
                _subject(item),
                "finalizer",
                f"its deletion waits for {listing(finalizers, 'and')}" + (f": {progress}" if progress else ""),
                "fix the controller that owns the finalizer; removing it by hand can leave VMs running",
            )


def _subject(item: Json) -> str:
    return f"{item['kind']}/{item['metadata']['name']}"
