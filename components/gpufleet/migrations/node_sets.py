"""Marks each live set of nodes that an earlier release made, with what it must keep so that no node is replaced.

The set is compared with what the file gives today. If our own changes explain the whole difference, they are kept
back. Anything that is left over may be the user's edit, or a change of ours that we failed to list. Applying it could
end a job, and keeping it could drop an edit, so the run is refused.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from gpufleet.capi.baseline import Baseline
from gpufleet.capi.diff.keeping import WantedSet, wanted_sets, with_kept
from gpufleet.capi.marks import FORMAT, KeptSpec, KeptValue, Leak, Mark
from gpufleet.capi.node_sets import CONTROL_PLANE, Node, NodeSet
from gpufleet.capi.objects import Manifests
from gpufleet.capi.plain_objects import changed_fields, is_unknown
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.migrations.changes import ACCOUNT, CHANGES, EXPOSED_CA_KEY, Change, Path, Reach, account_exposes_ca_key
from gpufleet.values.trees import Json, digest, item_at, leaves, value_at, with_item
from gpufleet.values.wording import listing

_MOST_FIELDS_NAMED = 5


@dataclass(frozen=True)
class _Difference:
    """One place where a live set differs from the file by a change of ours."""

    change: Change
    path: Path


def mark_node_sets(rendered: Manifests, resolved: Manifests, baseline: Baseline, at: At) -> tuple[Baseline, list[str]]:
    """Returns the baseline with a mark for every live set, and what to tell the user of the urgent changes.

    The baseline's templates get the urgent changes too, since a held pool takes its templates from there.
    """
    live_sets = {each.key: each for each in rendered.node_sets.found_in(rendered.settings.name, baseline.objects)}
    marks, notices = dict(baseline.marks), []
    kinds = {"machine": rendered.settings.infrastructure.template_kind, "bootstrap": "KubeadmConfigTemplate"}
    fixes: dict[tuple[str, str], list[tuple[Path, Any]]] = {}
    for wanted in wanted_sets(rendered, resolved):
        key = wanted.declared.key
        earlier = marks.get(key)
        if key not in live_sets or (earlier and earlier.format >= FORMAT):
            continue
        applied_renew = earlier.renew if earlier else None
        nodes = baseline.nodes.get(key, ())
        live = _with_missing_templates(live_sets[key], wanted, nodes)
        urgent = _differences(live.spec, wanted, is_urgent=True)
        amended = live.spec
        for each in urgent:
            amended = with_item(amended, each.path, each.change.urgent_part(item_at(wanted.resolved.spec, each.path)))
            notices.append(_notice(wanted, each.change))
        found = [*urgent, *_differences(amended, wanted, is_urgent=False)]
        leftovers = _leftovers(live, wanted, found, rendered)
        if leftovers and wanted.renew in (None, applied_renew) and not wanted.is_held:
            _refuse(wanted, leftovers, at, can_hold=bool(live.pool))
        for part, name in live.templates.items() if live.pool else ():
            fixes[kinds[part], name] = [
                (each.path[1:], item_at(amended, each.path)) for each in urgent if each.path[0] == part
            ]
        leaks = _leaks(live, amended, wanted, nodes, live_sets.get(CONTROL_PLANE))
        mark = _mark(replace(live, spec=amended), wanted, found, leaks, amended if leftovers else None)
        marks[key] = replace(mark, renew=applied_renew, kept=mark.kept and replace(mark.kept, renew=applied_renew))
    objects = []
    for item in baseline.objects:
        for path, value in fixes.get((item["kind"], item["metadata"]["name"]), ()):
            item = with_item(item, ("spec", *path), value)
        objects.append(item)
    return replace(baseline, marks=marks, objects=objects), list(dict.fromkeys(notices))


def refuse_later_formats(baseline: Baseline, at: At) -> None:
    """Stops a release from undoing what a later one has done, which would replace nodes."""
    if any(mark.format > FORMAT for mark in baseline.marks.values()):
        at.error(
            Rule.UPGRADE,
            "a later release of gpufleet has updated this cluster, and this one could replace its nodes; "
            "install that release again",
        )


def _differences(spec: Json, wanted: WantedSet, *, is_urgent: bool) -> list[_Difference]:
    changes = [change for change in CHANGES if (change.reach is Reach.NEW_NODES) == is_urgent]
    return [_Difference(change, path) for change in changes for path in change.find(spec, wanted)]


def _with_missing_templates(live: NodeSet, wanted: WantedSet, nodes: Sequence[Node]) -> NodeSet:
    """Takes a deleted template from the file, if that is known to be the same or if no node was made from it.

    A template's name is a hash of its spec, so one that has the wanted name need not be at hand to be known.
    """
    same = [part for part, name in live.templates.items() if name == wanted.resolved.templates[part] or not nodes]
    missing = {part: wanted.resolved.spec[part] for part in same if "missingTemplate" in live.spec[part]}
    return replace(live, spec=live.spec | missing)


def _mark(
    live: NodeSet, wanted: WantedSet, found: Sequence[_Difference], leaks: Sequence[Leak], unedited: Json | None
) -> Mark:
    """Returns a set's first mark. `unedited` is the spec to keep, if the file has been edited and gives another."""

    def values(reach: Reach) -> tuple[KeptValue, ...]:
        return tuple(_kept_value(each, live, wanted) for each in found if each.change.reach is reach)

    fixed, waiting = values(Reach.NEW_SETS), values(Reach.NEXT_ROLL)
    urgent = [each for each in found if each.change.reach is Reach.NEW_NODES]
    # Cluster API has no way to change only a control plane's new machines, so it rolls, and takes everything.
    rolls = urgent and not live.pool
    if rolls or not (waiting or live.templates != wanted.resolved.templates):
        return Mark(fixed=fixed)
    spec = with_kept(wanted.resolved.spec, [*fixed, *waiting])
    kept = _digest_without_secrets(unedited, spec) if unedited else digest(spec)
    return Mark(kept=KeptSpec(kept, live.templates, waiting, leaks), fixed=fixed)


def _digest_without_secrets(live: Json, wanted: Json) -> str:
    """Returns the digest of a live spec with the file's markers in place of its secrets, which are live in clear.

    If an edit has moved a secret, we cannot tell where it is. The result then matches no spec.
    """

    def masked(theirs: Any, ours: Any) -> Any:
        if isinstance(theirs, dict) and isinstance(ours, dict):
            return {key: masked(child, ours.get(key)) for key, child in theirs.items()}
        if isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
            return list(map(masked, theirs, ours))
        return ours if is_unknown(ours) else theirs

    spec = masked(live, wanted)
    has_every_marker = sum(map(is_unknown, leaves(spec))) == sum(map(is_unknown, leaves(wanted)))
    return digest(spec) if has_every_marker else ""


def _leaks(
    live: NodeSet, amended: Json, wanted: WantedSet, nodes: Sequence[Node], control_plane: NodeSet | None
) -> tuple[Leak, ...]:
    """Returns each unsafe account that a pool's template or any of its nodes has, and that the file no longer gives.

    The nodes count too, since a run that was cut short may have mended the template and stored no mark.
    """
    if not live.pool or not (ours := item_at(wanted.resolved.spec["machine"], ACCOUNT)):
        return ()
    machines = [live.spec["machine"], *({"template": {"spec": node.spec}} for node in nodes if node.spec)]
    planes_machine = control_plane.spec["machine"] if control_plane else None
    leaks = {}
    for machine in machines:
        account = item_at(machine, ACCOUNT)
        if account != ours and account_exposes_ca_key(machine, planes_machine):
            is_closed = item_at(amended["machine"], ACCOUNT) != account
            leaks[digest(account)] = Leak(ACCOUNT, digest(account), EXPOSED_CA_KEY, is_closed)
    return tuple(leaks.values())


def _kept_value(difference: _Difference, live: NodeSet, wanted: WantedSet) -> KeptValue:
    change, path = difference.change, difference.path
    return KeptValue(
        path=path,
        ours=item_at(wanted.resolved.spec, path),
        kept=item_at(live.spec, path),
        key=change.key,
        written=value_at(wanted.written, change.key) if change.key else None,
        note=change.note,
    )


def _leftovers(live: NodeSet, wanted: WantedSet, found: Sequence[_Difference], cluster: Manifests) -> list[str]:
    """Returns the names of the fields in which a live set differs from the file, apart from our own changes."""
    theirs, ours = live.spec, wanted.resolved.spec
    for each in found:
        theirs = with_item(theirs, each.path, None)
        ours = with_item(ours, each.path, None)
    provider = cluster.settings.infrastructure
    return changed_fields(theirs, ours, provider.filled, provider.often_written)


def _refuse(wanted: WantedSet, fields: Sequence[str], at: At, *, can_hold: bool) -> None:
    hold = ", or `holdUpgrade: true` to keep them" if can_hold else ""
    at.move_to(wanted.owner.place).error(
        Rule.UPGRADE,
        "this is the first run of a new gpufleet, which replaces no node unasked, and these nodes differ from the "
        f"file in {listing(fields[:_MOST_FIELDS_NAMED], 'and')}. If you edited that, run once without the edit; a "
        f'null now unsets what `machineDefaults` gives. Or set `renew: "1"` here, or any new text, to replace the '
        f"nodes now{hold}",
    )


def _notice(wanted: WantedSet, change: Change) -> str:
    if wanted.declared.pool:
        return f"{wanted.name} keeps its nodes, and new ones get an urgent fix, without which {change.note}"
    return f"{wanted.name} rolls for an urgent fix, without which {change.note}. Workers and their Pods run on"
