"""Whether Cluster API would safely replace a Machine that is deleted."""

from gpufleet.capi.labels import CONTROL_PLANE_LABEL, DEPLOYMENT_LABEL
from gpufleet.capi.scaling import SKIPPED_CHECKS
from gpufleet.checks.names import version_in
from gpufleet.management.client.snapshot import Snapshot, condition, is_deleted
from gpufleet.values.trees import Json, list_at, map_at, value_at


def why_not_replaceable(machine: Json, snapshot: Snapshot) -> str | None:
    """Returns why deleting this Machine would lose it or the cluster, with what to do instead, or None."""
    if any(cluster["spec"].get("paused") for cluster in snapshot.of("Cluster")):
        return "its cluster is paused; remove spec.paused first"
    owners = {owner["kind"] for owner in list_at(machine, "metadata.ownerReferences")}
    if not owners & {"MachineSet", "KubeadmControlPlane"}:
        return "it belongs to no pool, and nothing would make another; delete it with kubectl if you mean that"
    if CONTROL_PLANE_LABEL not in map_at(machine, "metadata.labels"):
        return _why_no_new_worker(machine, snapshot)
    members = [each for each in snapshot.of("Machine") if CONTROL_PLANE_LABEL in map_at(each, "metadata.labels")]
    others = [each for each in members if each is not machine]
    healthy = [each for each in others if condition(each, "Ready").get("status") == "True" and not is_deleted(each)]
    if not others:
        return "it holds the only copy of etcd; first set `controlPlane.replicas: 3`, and run `pulumi up`"
    if 2 * len(healthy) <= len(members):
        return "etcd would lose its quorum without it; wait until the control plane's other machines are ready"
    return None


def _why_no_new_worker(machine: Json, snapshot: Snapshot) -> str | None:
    """Cluster API makes no machine of another minor version than the control plane's, unless it is told to."""
    name = map_at(machine, "metadata.labels").get(DEPLOYMENT_LABEL)
    pool = next((each for each in snapshot.of("MachineDeployment") if each["metadata"]["name"] == name), None)
    own = version_in(str(value_at(pool, "spec.template.spec.version")))
    skipped = map_at(pool, "metadata.annotations").get(SKIPPED_CHECKS, "")
    for plane in snapshot.of("KubeadmControlPlane"):
        planes = version_in(str(value_at(plane, "spec.version")))
        if own and planes and own.minor != planes.minor and "KubeadmVersionSkew" not in skipped:
            return f"its pool runs {own}, and no such node can join {planes}; remove `holdUpgrade`, and run `pulumi up`"
    return None
