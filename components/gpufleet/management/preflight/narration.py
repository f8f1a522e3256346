"""Says in plain words what a run will do to a live cluster. It is `diff`, with what is live as the earlier side."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from gpufleet.capi.objects import PAYLOAD_KEYS, Manifests, by_kind_and_name
from gpufleet.machines.changes import Change, compare
from gpufleet.machines.sets import Action
from gpufleet.management.client.added_fields import added_fields, recorded_in
from gpufleet.management.client.annotations import is_applied, secret_data
from gpufleet.management.client.field_paths import dotted
from gpufleet.management.client.snapshot import is_deleted, subject
from gpufleet.management.client.workloads import Workload
from gpufleet.management.preflight.live_state import LiveState
from gpufleet.management.status.drift import REAPPLY, describe, edited_by_hand
from gpufleet.values.trees import Json, leaves
from gpufleet.values.wording import listing

_MOST_SETTINGS_NAMED, _MOST_PODS_NAMED = 6, 20
_TAKE_NODES_AWAY = {Action.ROLL, Action.DELETE, Action.SHRINK, Action.MOVE, Action.FIX_SIZE}
_WORDS = {
    Action.CREATE: "is added",
    Action.DELETE: "is removed",
    Action.REPLACE: "is replaced",
    Action.ROLL: "rolls, so its nodes are replaced",
    Action.UPDATE: "is updated",
    Action.GROW: "grows",
    Action.SHRINK: "shrinks",
    Action.MOVE: "moves between zones",
    Action.AUTOSCALE: "becomes autoscaled",
    Action.FIX_SIZE: "gets a fixed size",
    Action.HELD: "is held, and keeps its nodes",
}


def adoptions(state: LiveState) -> Iterator[str]:
    if names := ["/".join(key) for key in state.adopting]:
        yield (
            f"adopts {listing(names, 'and')} as they are, and no machine rolls. "
            "This run protects the cluster, whatever `deletionProtection` says"
        )


def changes_to(state: LiveState, manifests: Manifests, bodies: Sequence[Json]) -> Iterator[str]:
    """`bodies` are those of `manifests`, all known. Settings are given by name only, as a value may be secret."""
    wanted, live = by_kind_and_name(bodies), state.objects

    def as_applied(key: tuple[str, str], earlier: Json) -> Json:
        """Our own rendering wherever that is what was applied, since the server adds defaults to the items of lists."""
        if key in wanted and key in live and (data := secret_data(live[key])) is not None:
            return wanted[key] | {"stringData": {name: data.get(name) for name in wanted[key]["stringData"]}}
        is_same = key in wanted and (key[0].endswith("Template") or is_applied(wanted[key], live[key]))
        return wanted[key] if is_same else earlier

    before = {key: as_applied(key, each) for key, each in by_kind_and_name(state.baseline.objects).items()}
    templates = {key: body for key, body in before.items() if key[0].endswith("Template")}
    for key, body in wanted.items():
        # A template is named after its content, so one that is made again under a name in use replaces nothing.
        if key[0].endswith("Template") and key not in live and _is_in_use(key[1], before.values()):
            before[key] = body
            yield f"{subject(body)} had been deleted, and is made again"
    # What is live does not say whether it was held. A release then shows as the roll that it is.
    old = (replace(each, on_change=Action.ROLL) for each in manifests.machine_sets_in(manifests, list(before.values())))
    for change in compare(old, manifests.machine_sets_in(manifests, list((templates | wanted).values()))):
        yield _sentence(change)
        if _TAKE_NODES_AWAY.intersection(change.actions) and (pods := _pods_at_stake(change, state, manifests)):
            yield pods


def _is_in_use(template: str, objects: Iterable[Json]) -> bool:
    owners = [each for each in objects if each["kind"] in ("KubeadmControlPlane", "MachineDeployment")]
    return any(template in leaves(owner["spec"]) for owner in owners)


def _pods_at_stake(change: Change, state: LiveState, manifests: Manifests) -> str | None:
    """Returns a sentence that names the GPU Pods and the Jobs on a pool's nodes, and says what becomes of them."""
    sets = manifests.node_sets.found_in(manifests.settings.name, state.baseline.objects)
    keys = [each.key for each in sets if f"pool {each.pool}" == change.key]
    nodes = [node for key in keys for node in state.baseline.nodes.get(key, ()) if node.node_name]
    if not nodes:
        return None
    if (workloads := state.workloads()) is None:
        return f"{change.name}: its cluster cannot be read from here, so the Pods on its nodes are not known"
    pool = next((each for each in manifests.pools if f"pool {each.first_name}" == change.key), None)
    waits = pool.rollout.waits_for_jobs if pool else all(node.waits_for_jobs for node in nodes)
    running = [workload for node in nodes for workload in workloads.get(node.node_name or "", ())]
    parts = []
    if kept := [each for each in running if each.job and waits]:
        limit = pool.rollout.drain_timeout_seconds if pool else 0
        parts.append(f"a node waits{f' up to {limit} s' if limit else ''} for {_named(kept)} to end")
    if evicted := [each for each in running if not (each.job and waits)]:
        parts.append(
            f"{'the drain evicts' if Action.ROLL in change.actions else 'a drain may evict'} {_named(evicted)}"
        )
    return f"{change.name}: {'; '.join(parts)}" if parts else None


def _named(workloads: Sequence[Workload]) -> str:
    names = sorted(map(str, workloads))
    rest = [f"{len(names) - _MOST_PODS_NAMED} more"] if names[_MOST_PODS_NAMED:] else []
    return listing([*names[:_MOST_PODS_NAMED], *rest], "and")


def edits_by_hand(state: LiveState, bodies: Sequence[Json]) -> Iterator[str]:
    """The edits that a plain `pulumi up` leaves in place, each with the command that mends it."""
    wanted = by_kind_and_name(bodies)
    for key, live in state.objects.items():
        is_skipped = key in wanted and is_applied(wanted[key], live)
        if is_skipped and (edits := edited_by_hand(wanted[key], live)):
            yield f"{subject(live)} was edited by hand, and its {describe(edits)}; `{REAPPLY}` puts it back"


def fields_added_by_hand(state: LiveState, bodies: Sequence[Json]) -> Iterator[str]:
    """Names the fields that this run sends along for the first time, and that a diff would show as the file's."""
    for key, body in by_kind_and_name(bodies).items():
        live = state.objects.get(key)
        if not live or key[0] in PAYLOAD_KEYS or key in state.adopting:
            continue
        if new := [dotted(path) for path in added_fields(body, live) if path not in recorded_in(live)]:
            yield f"{subject(live)} keeps what was added by hand: {listing(new[:_MOST_SETTINGS_NAMED], 'and')}"


def dropped_objects(state: LiveState, manifests: Manifests) -> list[str]:
    """Returns the live objects that the file has dropped. Pulumi deletes them once the program has succeeded."""
    wanted = by_kind_and_name(manifests.bodies)
    return [
        subject(live)
        for key, live in state.objects.items()
        if key not in wanted and not key[0].endswith("Template") and not is_deleted(live)
    ]


def leftovers(state: LiveState, manifests: Manifests) -> Iterator[str]:
    """Names the objects that the file has dropped. A program cannot see which of them Pulumi's state knows of."""
    extra = dropped_objects(state, manifests)
    if extra and manifests.settings.is_retained:
        yield f"these objects are no longer in the file, and with `retainOnDelete` they keep running: {' '.join(extra)}"
    elif extra:
        yield (
            "these objects are no longer in the file. Pulumi now deletes those that it knows of; any other was left by "
            f"a killed run, and goes with: kubectl -n {manifests.settings.namespace} delete {' '.join(extra)}"
        )


def _sentence(change: Change) -> str:
    verbs = listing([_WORDS.get(action, action) for action in change.actions] or ["changes in place"], "and")
    sizes = dict.fromkeys(str(size or 0) for size in (change.before, change.after))
    parts = [f"{change.name} {verbs}" + ("" if list(sizes) == ["0"] else f" (machines: {' -> '.join(sizes)})")]
    if names := list(dict.fromkeys(each.name for each in change.differences)):
        parts.append(f"changed: {', '.join(names[:_MOST_SETTINGS_NAMED])}")
    if change.spare_gpus:
        parts.append(f"that needs {change.spare_gpus} x {change.gpu} to spare")
    return "; ".join([*parts, *change.effects])
