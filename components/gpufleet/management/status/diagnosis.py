"""Digs the real reason for a stuck cluster out of events, failure messages and finalizers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from gpufleet.capi.infrastructure import Cause, Infrastructure
from gpufleet.capi.labels import CONTROL_PLANE_LABEL, DEPLOYMENT_LABEL
from gpufleet.management.client.snapshot import Snapshot, condition, message_of, subject
from gpufleet.management.status.jobs import awaited_jobs
from gpufleet.steward.names import EVICT
from gpufleet.values.trees import Json, list_at, map_at, value_at
from gpufleet.values.wording import listing

# How long a controller may be silent, and a deletion may take, before that is worth reporting.
_CONTROLLER_GRACE_SECONDS = 60
_DELETION_GRACE_SECONDS = 120
# How long a VM may take to become a Node, and etcd to settle after its members change.
_JOIN_GRACE_SECONDS = 600
_ETCD_GRACE_SECONDS = 300
# How long a new VM may take to power on and get an address.
_VM_GRACE_SECONDS = 300
_STEWARD_GRACE_SECONDS = 180
# Providers report these as errors, though an earlier step has merely yet to finish.
_MERELY_EARLY = re.compile(r"dataSecretName is nil|resourceNotReady|cluster unreachable|failed to get kubeconfig")
_OTHER_CAUSE = Cause("", "cloud-error", "fix what the cloud names")
_INSTALLERS = {
    "Cluster": "Cluster API v1.12 or later",
    "KubeadmControlPlane": "the kubeadm control plane provider",
    "HelmChartProxy": "the Helm add-on provider",
}


@dataclass(frozen=True)
class Finding:
    subject: str
    cause: str
    detail: str
    advice: str

    def __str__(self) -> str:
        return f"{self.subject}: {self.cause}: {self.detail} ({self.advice})"


def diagnose(snapshot: Snapshot) -> list[Finding]:
    return [*_missing_providers(snapshot), *obstacles(snapshot), *_blocked_deletions(snapshot)]


def obstacles(snapshot: Snapshot) -> list[Finding]:
    """What keeps a cluster from becoming ready, and will not pass by itself."""
    return [
        *_unusable_topology(snapshot),
        *_cloud_refusals(snapshot),
        *_silently_stalled_machines(snapshot),
        *_machines_without_nodes(snapshot),
        *_unhealthy_control_plane(snapshot),
        *_failed_charts(snapshot),
        *_failed_manifests(snapshot),
        *_held_back(snapshot),
        *_steward_down(snapshot),
    ]


def _cloud_refusals(snapshot: Snapshot) -> Iterator[Finding]:
    """The cloud's errors, from events and from status, since a provider may report in only one of the two."""
    provider = snapshot.infrastructure
    for item in snapshot.of(provider.cluster_kind, provider.machine_kind):
        status = item.get("status", {})
        is_settled = status.get("ready") and "deletionTimestamp" not in item["metadata"]
        event = None if is_settled else snapshot.warnings.get(item["metadata"]["uid"])
        if (reason := status.get("failureMessage") or event) and not _MERELY_EARLY.search(reason):
            is_final = "failureMessage" in status and item["kind"] == provider.machine_kind
            yield _refusal(item, reason, provider, is_retried=provider.retries_failed_machines or not is_final)


def _refusal(item: Json, reason: str, provider: Infrastructure, *, is_retried: bool) -> Finding:
    cause = next((each for each in provider.causes if re.search(each.pattern, reason, re.I)), _OTHER_CAUSE)
    advice = cause.advice
    if not is_retried:
        advice += "; then delete the Machine, since the controller never looks at it again"
    elif cause is _OTHER_CAUSE:
        advice += "; the controller retries"
    return Finding(subject(item), cause.name, " ".join(reason.removeprefix("Reconcile error - ").split()), advice)


def _silently_stalled_machines(snapshot: Snapshot) -> Iterator[Finding]:
    """What a provider that records no events keeps retrying shows only in conditions, or not at all."""
    provider = snapshot.infrastructure
    for item in snapshot.of(provider.machine_kind) if provider.vm_id_in_status else ():
        status, metadata = item.get("status", {}), item["metadata"]
        if status.get("ready") or status.get("failureMessage") or "deletionTimestamp" in metadata:
            continue
        false = (each for each in status.get("conditions", []) if each["status"] == "False" and each.get("message"))
        lasting = [each for each in false if snapshot.seconds_since(each["lastTransitionTime"]) > _VM_GRACE_SECONDS]
        if lasting:
            yield _refusal(item, f"{lasting[0]['type']}: {lasting[0]['message']}", provider, is_retried=True)
        elif (
            status.get(provider.vm_id_in_status)
            and snapshot.seconds_since(metadata["creationTimestamp"]) > _JOIN_GRACE_SECONDS
        ):
            advice = "see the VM's tasks in the cloud: it may have no card to power on with, or no address"
            yield Finding(subject(item), "vm-not-ready", "its VM was made, and is still not ready", advice)


def _machines_without_nodes(snapshot: Snapshot) -> Iterator[Finding]:
    for machine in snapshot.of("Machine"):
        vm = condition(machine, "InfrastructureReady")
        is_awaited = not value_at(machine, "status.nodeRef") and "deletionTimestamp" not in machine["metadata"]
        if is_awaited and vm.get("status") == "True":
            seconds = snapshot.seconds_since(vm["lastTransitionTime"])
            if seconds > _JOIN_GRACE_SECONDS:
                yield Finding(
                    subject(machine),
                    "no-node",
                    f"its VM has run for {seconds // 60:.0f} minutes and has no Node",
                    "read the VM's console for kubeadm's error. If kubeadm succeeded, the cloud controller is failing: "
                    "check the roles or the login that it has",
                )


def _unhealthy_control_plane(snapshot: Snapshot) -> Iterator[Finding]:
    """Doubts about etcd or a component, during which Cluster API adds and replaces no control-plane machine."""
    machines = [each for each in snapshot.of("Machine") if CONTROL_PLANE_LABEL in each["metadata"]["labels"]]
    if not machines or not all(
        value_at(each, "status.nodeRef") and "deletionTimestamp" not in each["metadata"] for each in machines
    ):
        return
    joined = min(snapshot.seconds_since(condition(each, "NodeReady")["lastTransitionTime"]) for each in machines)
    for plane in snapshot.of("KubeadmControlPlane"):
        parts = {"ControlPlaneComponentsHealthy": "control-plane"}
        # With an external etcd, this condition keeps its first value, which is Unknown.
        if not value_at(plane, "spec.kubeadmConfigSpec.clusterConfiguration.etcd.external"):
            parts["EtcdClusterHealthy"] = "etcd"
        for name, part in parts.items():
            health = condition(plane, name)
            if health.get("status", "True") == "True":
                continue
            if min(joined, snapshot.seconds_since(health["lastTransitionTime"])) > _ETCD_GRACE_SECONDS:
                advice = (
                    "see the static Pods in kube-system; until they are healthy, the control plane cannot grow or roll"
                )
                yield Finding(subject(plane), part, message_of(health) or health["reason"], advice)


def _failed_charts(snapshot: Snapshot) -> Iterator[Finding]:
    advice = "fix the chart's repoUrl, version or values under addons; the Helm add-on provider retries"
    for kind, name in ("HelmChartProxy", "HelmReleaseProxySpecsUpToDate"), ("HelmReleaseProxy", "HelmReleaseReady"):
        for item in snapshot.of(kind):
            found = condition(item, name)
            is_current = (
                found.get("observedGeneration", item["metadata"]["generation"]) == item["metadata"]["generation"]
            )
            has_failed = found.get("status") == "False" and "Failed" in found.get("reason", "")
            if has_failed and is_current and not _MERELY_EARLY.search(message_of(found)):
                yield Finding(subject(item), "chart", f"{item['spec']['chartName']}: {message_of(found)}", advice)


def _failed_manifests(snapshot: Snapshot) -> Iterator[Finding]:
    advice = "Cluster API retries, and its log says why; so may `kubectl replace --dry-run=server` of the file"
    for name, recorded in snapshot.resource_sets.items():
        if not recorded.get("applied"):
            yield Finding(f"ClusterResourceSet/{name}", "manifest", "the cluster refused an object of it", advice)


def _missing_providers(snapshot: Snapshot) -> Iterator[Finding]:
    """Finds objects that no controller has seen. A controller adds its finalizer first, so these still have none."""
    provider = snapshot.infrastructure
    installers = _INSTALLERS | {provider.cluster_kind: provider.name}
    for kind in installers:
        if snapshot.by_kind[kind] is None:
            yield Finding(kind, "missing-controller", "this kind is not installed", f"install {installers[kind]}")
    for item in snapshot.of("Cluster", provider.cluster_kind):
        metadata = item["metadata"]
        is_due = item["kind"] == "Cluster" or metadata.get("ownerReferences")
        is_old = snapshot.seconds_since(metadata["creationTimestamp"]) > _CONTROLLER_GRACE_SECONDS
        if is_due and is_old and not metadata.get("finalizers"):
            advice = f"check that {installers[item['kind']]} is running"
            yield Finding(subject(item), "missing-controller", "no controller has picked this up", advice)


def _unusable_topology(snapshot: Snapshot) -> Iterator[Finding]:
    classes = {item["metadata"]["name"] for item in snapshot.of("ClusterClass")}
    for cluster in snapshot.of("Cluster"):
        reference = cluster["spec"].get("topology", {}).get("classRef")
        reconciled = condition(cluster, "TopologyReconciled")
        if reference and "namespace" not in reference and reference["name"] not in classes:
            yield Finding(
                subject(cluster),
                "missing-cluster-class",
                f"there is no ClusterClass {reference['name']} in {cluster['metadata']['namespace']}",
                snapshot.infrastructure.class_advice,
            )
        elif reconciled.get("reason") == "ReconcileFailed":
            yield Finding(subject(cluster), "topology", message_of(reconciled), "see the log of the class's extension")


def _held_back(snapshot: Snapshot) -> Iterator[Finding]:
    for cluster in snapshot.of("Cluster"):
        if cluster["spec"].get("paused"):
            yield Finding(subject(cluster), "paused", "nothing changes, or is deleted", "remove spec.paused")
    for deployment in snapshot.of("MachineDeployment"):
        message = message_of(condition(deployment, "ScalingUp"))
        if "version skew" in message:
            yield Finding(subject(deployment), "version-skew", message, "lift holdUpgrade, so that the pool can grow")


def _steward_down(snapshot: Snapshot) -> Iterator[Finding]:
    """The steward cannot be ready until the cluster's API is, and then has some minutes to pull its image."""
    steward = snapshot.steward
    if not steward or value_at(steward, "status.availableReplicas"):
        return
    times = [condition(steward, "Available").get("lastTransitionTime", steward["metadata"]["creationTimestamp"])]
    for cluster in snapshot.of("Cluster"):
        started = condition(cluster, "ControlPlaneInitialized")
        if started.get("status") != "True":
            return
        times.append(started["lastTransitionTime"])
    if min(map(snapshot.seconds_since, times)) > _STEWARD_GRACE_SECONDS:
        yield Finding(
            subject(steward),
            "steward",
            "it is not ready, so a drain waits for Jobs that have ended, new labels reach no running node, and a new "
            "node with MIG or MPS takes no Pod",
            "see its Pod's events and log; `addons.nodeSteward.image` names a mirror",
        )


def _blocked_deletions(snapshot: Snapshot) -> Iterator[Finding]:
    cluster_is_gone = not snapshot.of("Cluster")
    # A node that is kept for a Job is not stuck, and nor is its pool.
    kept = [machine for machine in snapshot.of("Machine") if awaited_jobs(machine, snapshot)]
    waiting = {subject(machine) for machine in kept}
    waiting |= {f"MachineDeployment/{machine['metadata']['labels'].get(DEPLOYMENT_LABEL)}" for machine in kept}
    for item in snapshot.of(*snapshot.by_kind.keys() - {"ClusterClass"}):
        metadata = item["metadata"]
        if (
            "deletionTimestamp" not in metadata
            or not (finalizers := metadata.get("finalizers"))
            or subject(item) in waiting
        ):
            continue
        is_foreign = not all("cluster.x-k8s.io" in finalizer for finalizer in finalizers)
        if is_foreign or cluster_is_gone or snapshot.seconds_since(_since_it_could_go(item)) > _DELETION_GRACE_SECONDS:
            progress = message_of(condition(item, "Deleting"))
            yield Finding(
                subject(item),
                "finalizer",
                f"its deletion waits for {listing(finalizers, 'and')}" + (f": {progress}" if progress else ""),
                "fix the controller that owns the finalizer; removing it by hand can leave VMs running",
            )


def _since_it_could_go(item: Json) -> str:
    """Returns when an object's deletion began or, for a Machine that waited for Jobs, when the steward let it go."""
    times = [item["metadata"]["deletionTimestamp"]]
    for entry in list_at(item, "metadata.managedFields"):
        if f"f:{EVICT}" in map_at(entry, "fieldsV1.f:metadata.f:labels"):
            times.append(entry["time"])
    return str(max(times))
