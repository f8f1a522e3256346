"""Takes a cluster's entry from what its file says to what a run will apply."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from gpufleet.capi.args import VolumesOnDestroy
from gpufleet.capi.diff.edits import check_edit
from gpufleet.capi.diff.effective import effective
from gpufleet.capi.marks import FORMAT
from gpufleet.capi.objects import Manifests
from gpufleet.checks.cloud_errors import CloudError
from gpufleet.checks.references import Placeholder
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.management.client.inventory import Inventory
from gpufleet.management.client.kubernetes_api import KubernetesApi
from gpufleet.management.preflight.live_state import LiveState, read_live_state, report_unread
from gpufleet.management.preflight.ownership import other_owner
from gpufleet.migrations.clusters import migrate
from gpufleet.pulumi_internals import block_on, value_of
from gpufleet.sections.section import SomeEntry
from gpufleet.values.outputs import as_secret, is_output, without_secrets
from gpufleet.values.trees import Json, leaves, map_leaves

_KINDS_WITH_NODES = ("Cluster", "KubeadmControlPlane", "MachineDeployment")


def judged_against(entry: SomeEntry, live: LiveState, at: At) -> SomeEntry:
    """Returns the entry with its effective cluster, and reports each edit that the live cluster cannot take."""
    try:
        entry = _made_effective(entry, live, at, as_secret)
        check_edit(live.baseline, entry.effective, at)
        if entry.effective.is_new:
            entry.effective.check_new(entry.effective, at)
    except CloudError as error:
        report_unread(error, at)
    if entry.place.source.is_other_language:
        _refuse_deletions(entry.effective, at)
        _refuse_teardown(entry.effective, at)
    if at.report.failed and (refusal := other_owner(entry.effective, live.record)):
        at.warn(Rule.OWNERSHIP, f"unless this stack or entry was renamed, {refusal}")
    return entry


def as_a_run_would_apply(entry: SomeEntry, live: LiveState) -> SomeEntry:
    """The same for a command that only looks. What a run would refuse is not reported, and no secret is wrapped."""
    return _made_effective(entry, live, entry.place.in_new_report(), str)


def in_view_of_what_is_live(entries: Sequence[SomeEntry], config: Json) -> Sequence[SomeEntry]:
    """Returns the entries as a run would apply them, for a command that asks the clouds about them.

    `config` holds the settings of the Kubernetes provider. If its cluster cannot be read, the files must do.
    """
    if not (clusters := [entry for entry in entries if entry.cluster]):
        return entries
    try:
        inventory = Inventory(KubernetesApi(config))
        live = {entry: as_a_run_would_apply(entry, read_live_state(inventory, entry.rendered)) for entry in clusters}
    except CloudError:
        return entries
    return [live.get(entry, entry) for entry in entries]


def _made_effective(entry: SomeEntry, live: LiveState, at: At, wrap_secret: Callable[[str], object]) -> SomeEntry:
    resolved = _resolved(entry.rendered, live)
    rendered, baseline = migrate(entry.rendered, resolved, live.baseline, at)
    cluster = effective(rendered, baseline, at, resolved=resolved, wrap_secret=wrap_secret)
    return replace(entry, effective=cluster, live=live)


def _resolved(rendered: Manifests, live: LiveState) -> Manifests:
    """Returns the cluster with each Output's value in its place, in the objects that its nodes are made from.

    Whether a set keeps its templates decides resources' options, which cannot be Outputs. Waiting for values holds up
    the rest of the program, so it is done only for a cluster that has a set to migrate, or with something kept back.
    """
    baseline = live.baseline
    sets = rendered.node_sets.found_in(rendered.settings.name, baseline.objects)
    marks = [baseline.marks.get(each.key) for each in sets]
    if all(mark and mark.format == FORMAT and not mark.kept and not mark.fixed for mark in marks):
        return rendered
    bodies = {}
    for item in rendered.objects:
        if (item.is_template or item.kind in _KINDS_WITH_NODES) and any(map(is_output, leaves(item.body))):
            spec = item.named_by if item.is_template else without_secrets(item.body["spec"])
            bodies[item] = map_leaves({**item.body, "spec": spec}, _value)
    return rendered.with_bodies(bodies)


def _value(leaf: Any) -> Any:
    if not is_output(leaf):
        return leaf
    import pulumi

    value = block_on(value_of(leaf))
    return Placeholder("not known before it is applied") if value is pulumi.UNKNOWN else value


def _refuse_deletions(cluster: Manifests, at: At) -> None:
    for item in cluster.objects:
        if deletion := item.deletes_first:
            at.error(
                Rule.UPGRADE,
                f"this run must first delete a {deletion.kind}, which only a Python program can do. No node is "
                f"harmed by that. Run this, and then `pulumi up` at once: {deletion.command}",
            )


def _refuse_teardown(cluster: Manifests, at: At) -> None:
    """Only a Python program can run a step of ours in a destroy."""
    settings = cluster.settings
    if settings.volumes_on_destroy is VolumesOnDestroy.DELETE:
        at.on_destroy.volumes.error(
            Rule.STORAGE, "only a Python program can do this; delete the claims, and use `keep`"
        )
    elif cluster.has_disk_driver and not (settings.protected or settings.is_retained or settings.volumes_on_destroy):
        at.on_destroy.volumes.error(
            Rule.STORAGE,
            "a destroy from this language leaves every disk; delete the claims that may go, and set `keep`",
        )
