"""Where a cluster's live pools differ from its file."""

from collections.abc import Iterator

from gpufleet.capi.baseline import Find
from gpufleet.capi.labels import TOPOLOGY_POOL_LABEL
from gpufleet.capi.objects import Manifests, by_kind_and_name, essence
from gpufleet.checks.losses import Loss, losses
from gpufleet.checks.references import Placeholder
from gpufleet.management.client.managed_fields import set_by_others
from gpufleet.management.client.snapshot import Snapshot, is_deleted, subject
from gpufleet.management.status.diagnosis import Finding
from gpufleet.values.outputs import is_output
from gpufleet.values.trees import Json, item_at, leaves, list_at, map_at, map_leaves, value_at, with_value
from gpufleet.values.wording import brief, listing

_POOLS = "spec.topology.workers.machineDeployments"
# The parts that say which machines run. Elsewhere, a webhook can leave a lasting difference.
_COMPARED = {
    "MachineDeployment": ("metadata.annotations", "spec"),
    "KubeadmControlPlane": ("spec.replicas", "spec.version", "spec.machineTemplate"),
    "Cluster": ("spec.topology.version", "spec.topology.controlPlane", _POOLS),
}
_TEMPLATES = (
    "spec.machineTemplate.spec.infrastructureRef",
    "spec.template.spec.infrastructureRef",
    "spec.template.spec.bootstrap.configRef",
)
_MOST_FIELDS_NAMED = 4
REAPPLY = "pulumi up --refresh"


def differing(body: Json, live: Json) -> list[Loss]:
    """The fields that we declare, and that have another value in the live object."""
    declared: Json = {}
    for path in _COMPARED.get(body["kind"], ()):
        if (value := value_at(essence(body), path)) is not None:
            declared = with_value(declared, path, value)
    return losses(map_leaves(declared, lambda leaf: None if _is_unknown(leaf) else leaf), live, {})


def edited_by_hand(body: Json, live: Json) -> list[Loss]:
    """Those of the differing fields that someone else has set."""
    found = differing(body, live)
    theirs = set_by_others(live) if found else {}

    def is_theirs(loss: Loss) -> bool:
        value = item_at(theirs, [str(step) for step in loss.path])
        return any(leaf is not None for leaf in leaves(value))

    return list(filter(is_theirs, found))


def describe(found: list[Loss]) -> str:
    fields = (f"{loss.dotted_path.removeprefix('metadata.annotations.')} is not {brief(loss.ours)}" for loss in found)
    return listing(list(fields)[:_MOST_FIELDS_NAMED], "and")


def pool_drift(manifests: Manifests, snapshot: Snapshot) -> Iterator[Finding]:
    """Missing, extra and edited pools. `manifests` must have its held pools as they run."""
    live = by_kind_and_name(each for each in snapshot.of(*_COMPARED) if not is_deleted(each))
    leaving = by_kind_and_name(filter(is_deleted, snapshot.of(*_COMPARED)))
    if not (cluster := live.get(("Cluster", manifests.settings.name))):
        return
    wanted, running = ({pool["name"] for pool in list_at(each, _POOLS)} for each in (manifests.cluster.body, cluster))
    for name in sorted(wanted - running):
        yield Finding(f"pool {name}", "missing", "the file has it, and the Cluster's topology does not", REAPPLY)
    kubectl = f"kubectl -n {manifests.settings.namespace}"
    for name in sorted(running - wanted):
        advice = f"pulumi up; if that leaves it, remove it with: {kubectl} edit cluster {manifests.settings.name}"
        yield Finding(f"pool {name}", "extra", "the Cluster's topology has it, and the file does not", advice)
    for item in (each for each in manifests.objects if each.kind in _COMPARED):
        if (item.kind, item.name) in leaving:
            advice = "it cannot be kept; once it has gone, `pulumi up` makes it again"
            yield Finding(subject(item.body), "deleting", "the file has it, and it is being deleted", advice)
        elif not (found := live.pop((item.kind, item.name), None)):
            yield Finding(subject(item.body), "missing", "the file has it, and it is not live", REAPPLY)
        elif edits := [loss for loss in differing(item.body, found) if loss.dotted_path != _POOLS]:
            detail = f"{describe(edits)}; it was edited by hand, or the file has not been applied"
            yield Finding(subject(found), "edited", detail, REAPPLY)
    for (kind, name), extra in live.items():
        if kind == "MachineDeployment" and TOPOLOGY_POOL_LABEL not in map_at(extra, "metadata.labels"):
            advice = f"pulumi up; if that leaves it: {kubectl} delete machinedeployment {name}"
            yield Finding(subject(extra), "extra", "it is live, and the file does not have it", advice)


def missing_templates(manifests: Manifests, snapshot: Snapshot, find: Find) -> Iterator[Finding]:
    """Yields each template that a live pool or control plane refers to, and without which it can make no node."""
    declared = {item.kind for item in manifests.objects if item.is_template}
    for owner in snapshot.of("KubeadmControlPlane", "MachineDeployment"):
        for path in () if is_deleted(owner) else _TEMPLATES:
            kind, name = value_at(owner, f"{path}.kind"), value_at(owner, f"{path}.name")
            if kind in declared and not find(kind, name):
                detail = f"it has been deleted, so {subject(owner)} can make no node"
                yield Finding(f"{kind}/{name}", "missing", detail, "pulumi up")


def _is_unknown(leaf: object) -> bool:
    return is_output(leaf) or isinstance(leaf, Placeholder)
