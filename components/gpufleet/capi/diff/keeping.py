"""Keeps gpufleet's own changes back from running nodes, so that a new release replaces none of them.

A migration has recorded in each set's mark what its nodes were made from. For as long as the user's file still gives
that spec, the set keeps its templates' names and its old values. An edit that replaces the nodes anyway, or a new
`renew`, gives them everything that was kept back.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gpufleet.capi.baseline import Baseline
from gpufleet.capi.control_plane_settings import ControlPlaneSettings
from gpufleet.capi.marks import KeptSpec, KeptValue, Leak, Mark
from gpufleet.capi.node_sets import CONTROL_PLANE, Node, NodeSet
from gpufleet.capi.objects import KeptBack, Manifests
from gpufleet.capi.pool import Pool
from gpufleet.values.trees import Json, digest, item_at, value_at, with_item
from gpufleet.values.wording import camel_case

_HOW_TO_TAKE = "a new `renew` text replaces the nodes, and so does the next rollout"


@dataclass(frozen=True)
class WantedSet:
    """A set of nodes as the file wants it."""

    declared: NodeSet
    resolved: NodeSet
    """The same, with each Output's value in its place."""
    owner: Pool | ControlPlaneSettings
    name: str
    is_held: bool
    """Whether a hold keeps its nodes through any edit."""
    written: Mapping[str, object]
    """Its keys as the file has them, with those of the whole cluster."""

    @property
    def renew(self) -> str | None:
        """The digest of its `renew` text, if it has one."""
        return None if self.owner.renew is None else digest(self.owner.renew)

    def leaves_to_us(self, value: KeptValue) -> bool:
        """Whether the file still leaves this value to our default, as it did when the value was kept."""
        written = value_at(self.written, value.key) if value.key else None
        return bool(item_at(self.resolved.spec, value.path) == value.ours and written == value.written)


def wanted_sets(rendered: Manifests, resolved: Manifests) -> Iterator[WantedSet]:
    """Yields the cluster's sets of nodes. `resolved` is `rendered`, with each Output's value in its place."""
    backend, entry = rendered.node_sets, rendered.settings.entry
    pools = {pool.first_name: pool for pool in rendered.pools}
    for declared, known in zip(backend.declared_in(rendered), backend.declared_in(resolved), strict=True):
        if pool := pools.get(declared.pool or ""):
            yield WantedSet(
                declared, known, pool, f"{entry}/{pool.name}", pool.held, {**rendered.written, **pool.written}
            )
        else:
            plane = rendered.control_plane
            yield WantedSet(
                declared, known, plane, f"{entry}/{CONTROL_PLANE}", False, {**rendered.written, **plane.written}
            )


def keep_back(rendered: Manifests, resolved: Manifests, baseline: Baseline) -> Manifests:
    """Returns the cluster with each set as its mark keeps it, and with the marks that this run will store."""
    sets, kept_back = {}, list(rendered.kept_back)
    wanted_now = list(wanted_sets(rendered, resolved))
    live = {each.key: each for each in rendered.node_sets.found_in(rendered.settings.name, baseline.objects)}
    for wanted in wanted_now:
        key = wanted.declared.key
        nodes, mark = baseline.nodes.get(key, ()), baseline.marks.get(key, Mark())
        if key not in live and wanted.is_held:
            mark = _mark_of_a_new_zone(wanted, wanted_now, baseline)
        elif key in live and mark.kept and not mark.kept.templates:
            mark = replace(mark, kept=replace(mark.kept, templates=live[key].templates))
        sets[key], mark = _decide(wanted, mark, nodes)
        kept_back += _describe(wanted, mark, nodes)
    return replace(rendered.node_sets.written_to(rendered, sets), kept_back=_merged_by_pool(kept_back))


def with_kept(spec: Json, values: Sequence[KeptValue]) -> Json:
    """Returns a set's spec with these old values in place of today's defaults."""
    for value in values:
        spec = with_item(spec, value.path, value.kept)
    return spec


def _mark_of_a_new_zone(wanted: WantedSet, every_set: Sequence[WantedSet], baseline: Baseline) -> Mark:
    """A held pool's new zone copies another zone's templates, and so goes without all that those go without."""
    for other in (each for each in every_set if each.owner is wanted.owner):
        kept = baseline.marks.get(other.declared.key, Mark()).kept
        if kept and kept.left_behind is None and _digest_with(other, kept.values) == kept.digest:
            return Mark(kept=replace(kept, digest=_digest_with(wanted, kept.values), templates={}))
    return Mark()


def _digest_with(wanted: WantedSet, values: Sequence[KeptValue]) -> str:
    """Returns the digest of the spec that the file gives, with those of the old values that it still leaves to us."""
    return digest(with_kept(wanted.resolved.spec, list(filter(wanted.leaves_to_us, values))))


def _decide(wanted: WantedSet, mark: Mark, nodes: Sequence[Node]) -> tuple[NodeSet, Mark]:
    """Returns the set to apply, and its new mark."""
    fixed = tuple(_track_fixed(wanted, value, nodes) for value in mark.fixed)
    values = [value for value in fixed if value.left_behind is None]
    templates, kept = _unused_names(wanted, mark.kept), mark.kept
    if kept and _is_within_reach(kept.left_behind, nodes):
        waiting = [value for value in kept.values if wanted.leaves_to_us(value)]
        is_edited = _digest_with(wanted, [*values, *waiting]) != kept.digest
        if not is_edited and not _is_renewed(wanted, kept, nodes):
            values += waiting
            templates = kept.templates or templates
            kept = replace(kept, left_behind=None, renew=kept.renew if wanted.is_held else wanted.renew or kept.renew)
        elif kept.left_behind is None and not wanted.is_held:
            kept = replace(kept, left_behind=_generations(nodes))
    renew = mark.renew if wanted.is_held else wanted.renew or mark.renew
    mark = Mark(renew=renew, kept=kept, fixed=fixed)
    spec = with_kept(wanted.declared.spec, values)
    return replace(wanted.declared, spec=spec, templates=templates, mark=mark.to_json()), mark


def _unused_names(wanted: WantedSet, kept: KeptSpec | None) -> Mapping[str, Any]:
    """Returns the names for the templates that the file gives.

    A name is a hash of a spec. But a machine template whose leak was closed has new content under its old name, and
    cannot be changed back. So if the file comes to give that old spec again, it gets another name.
    """
    name = wanted.resolved.templates.get("machine")
    if not kept or not kept.leaks or name != kept.templates.get("machine"):
        return wanted.declared.templates
    return {**wanted.declared.templates, "machine": f"{str(name).rpartition('-')[0]}-{digest(name)}"}


def _track_fixed(wanted: WantedSet, value: KeptValue, nodes: Sequence[Node]) -> KeptValue:
    """Returns a value that was fixed at creation, with no `left_behind` exactly if it still holds."""
    if not _is_within_reach(value.left_behind, nodes):
        return value
    if wanted.leaves_to_us(value):
        return replace(value, left_behind=None)
    return value if value.left_behind is not None else replace(value, left_behind=_generations(nodes))


def _is_renewed(wanted: WantedSet, kept: KeptSpec, nodes: Sequence[Node]) -> bool:
    """Whether a new `renew` text replaces the nodes. It does not if they lack nothing, or are held."""
    if wanted.renew in (None, kept.renew) or wanted.is_held:
        return False
    if kept.left_behind is not None:
        return True
    lacks_a_value = any(value.note and wanted.leaves_to_us(value) for value in kept.values)
    return lacks_a_value or any(_exposed(leak, nodes) for leak in kept.leaks)


def _is_within_reach(left_behind: Sequence[str] | None, nodes: Sequence[Node]) -> bool:
    """Whether what was kept still holds, or can be returned to because some of its nodes are left."""
    return left_behind is None or any(node.generation in left_behind for node in nodes)


def _generations(nodes: Sequence[Node]) -> list[str]:
    return sorted({node.generation for node in nodes})


def _exposed(leak: Leak, nodes: Sequence[Node]) -> list[str]:
    """The names of the nodes that have this leak."""
    return [node.name for node in nodes if node.spec and leak.is_in({"template": {"spec": node.spec}})]


def _describe(wanted: WantedSet, mark: Mark, nodes: Sequence[Node]) -> Iterator[KeptBack]:
    for value in mark.fixed:
        if value.note and value.left_behind is None:
            yield KeptBack(wanted.name, value.note, _how_to_take(value))
    if not mark.kept:
        return
    for value in mark.kept.values:
        if value.note and wanted.leaves_to_us(value) and mark.kept.left_behind is None:
            yield KeptBack(wanted.name, value.note, _HOW_TO_TAKE)
    for leak in mark.kept.leaks:
        # The file gives that value again only once it is safe, such as when the control plane has another account.
        if (exposed := _exposed(leak, nodes)) and not leak.is_in(wanted.resolved.spec["machine"]):
            yield KeptBack(wanted.name, leak.note, _how_to_close(wanted, mark.kept), exposed)


def _merged_by_pool(kept_back: Sequence[KeptBack]) -> list[KeptBack]:
    """A pool has a set in each of its zones, and the user is told of each change once."""
    exposed: dict[tuple[str, str, str], list[str]] = {}
    for change in kept_back:
        exposed.setdefault((change.name, change.problem, change.fix), []).extend(change.exposed_nodes)
    return [KeptBack(*words, sorted(nodes)) for words, nodes in exposed.items()]


def _how_to_close(wanted: WantedSet, kept: KeptSpec) -> str:
    if kept.left_behind is not None:
        return "the rollout that is under way replaces them"
    return f"lift the hold first. Then {_HOW_TO_TAKE}" if wanted.is_held else _HOW_TO_TAKE


def _how_to_take(fixed: KeptValue) -> str:
    return (
        f"to change that, write `{camel_case(fixed.key)}: {fixed.ours}`" if fixed.key else "only a new cluster has that"
    )
