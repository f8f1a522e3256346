"""Keeps gpufleet's own changes back from running nodes, so that a new release replaces none of them.

A migration has recorded in each set's mark what its nodes were made from. For as long as the user's file still gives
that spec, the set keeps its templates' names and its old values. An edit that replaces the nodes anyway, or a new
`renew`, gives them everything that was kept back.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gpufleet.capi.control_plane_settings import ControlPlaneSettings
from gpufleet.capi.diff.baseline import Baseline
from gpufleet.capi.diff.marks import ClosedLeak, KeptSpec, KeptValue, Mark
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

    @property
    def is_held(self) -> bool:
        return isinstance(self.owner, Pool) and self.owner.held

    @property
    def renew(self) -> str | None:
        """The digest of its `renew` text, if it has one."""
        return None if self.owner.renew is None else digest(self.owner.renew)

    def leaves_to_us(self, value: KeptValue) -> bool:
        """Whether the file still leaves this value to our default, as it did when the value was kept."""
        written = value_at(self.owner.written, value.key) if value.key else None
        return bool(item_at(self.resolved.spec, value.path) == value.ours and written == value.written)


def wanted_sets(rendered: Manifests, resolved: Manifests) -> Iterator[WantedSet]:
    """Yields the cluster's sets of nodes. `resolved` is `rendered`, with each Output's value in its place."""
    backend, entry = rendered.node_sets, rendered.settings.entry
    pools = {pool.first_name: pool for pool in rendered.pools}
    for declared, known in zip(backend.declared_in(rendered), backend.declared_in(resolved), strict=True):
        if pool := pools.get(declared.pool or ""):
            yield WantedSet(declared, known, pool, f"{entry}/{pool.name}")
        else:
            yield WantedSet(declared, known, rendered.control_plane, f"{entry}/{CONTROL_PLANE}")


def keep_back(rendered: Manifests, resolved: Manifests, baseline: Baseline) -> Manifests:
    """Returns the cluster with each set as its mark keeps it, and with the marks that this run will store."""
    sets, kept_back = {}, list(rendered.kept_back)
    for wanted in wanted_sets(rendered, resolved):
        key = wanted.declared.key
        nodes = baseline.nodes.get(key, ())
        sets[key], mark = _decide(wanted, baseline.marks.get(key, Mark()), nodes)
        kept_back += _describe(wanted, mark, nodes)
    return replace(rendered.node_sets.written_to(rendered, sets), kept_back=_merged_by_pool(kept_back))


def with_kept(spec: Json, values: Sequence[KeptValue]) -> Json:
    """Returns a set's spec with these old values in place of today's defaults."""
    for value in values:
        spec = with_item(spec, value.path, value.kept)
    return spec


def _decide(wanted: WantedSet, mark: Mark, nodes: Sequence[Node]) -> tuple[NodeSet, Mark]:
    """Returns the set to apply, and its new mark."""
    fixed = tuple(_track_fixed(wanted, value, nodes) for value in mark.fixed)
    values = [value for value in fixed if value.left_behind is None]
    templates, kept = wanted.declared.templates, mark.kept
    if kept and _is_within_reach(kept.left_behind, nodes):
        waiting = [value for value in kept.values if wanted.leaves_to_us(value)]
        is_edited = digest(with_kept(wanted.resolved.spec, [*values, *waiting])) != kept.digest
        if not is_edited and not _is_renewed(wanted, kept, nodes):
            values += waiting
            templates = kept.templates
            kept = replace(kept, left_behind=None, renew=kept.renew if wanted.is_held else wanted.renew or kept.renew)
        elif kept.left_behind is None and not wanted.is_held:
            kept = replace(kept, left_behind=_generations(nodes))
    renew = mark.renew if wanted.is_held else wanted.renew or mark.renew
    mark = Mark(renew=renew, kept=kept, fixed=fixed)
    spec = with_kept(wanted.declared.spec, values)
    return replace(wanted.declared, spec=spec, templates=templates, mark=mark.to_json()), mark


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


def _exposed(leak: ClosedLeak, nodes: Sequence[Node]) -> list[str]:
    """The names of the nodes that were made before this leak was closed."""
    return [node.name for node in nodes if node.spec and not leak.is_closed_in({"template": {"spec": node.spec}})]


def _describe(wanted: WantedSet, mark: Mark, nodes: Sequence[Node]) -> Iterator[KeptBack]:
    for value in mark.fixed:
        if value.note and value.left_behind is None:
            yield KeptBack(wanted.name, value.note, _how_to_take(value))
    if not mark.kept or mark.kept.left_behind is not None:
        return
    for value in mark.kept.values:
        if value.note and wanted.leaves_to_us(value):
            yield KeptBack(wanted.name, value.note, _HOW_TO_TAKE)
    for leak in mark.kept.leaks:
        if exposed := _exposed(leak, nodes):
            yield KeptBack(wanted.name, leak.note, _HOW_TO_TAKE, exposed)


def _merged_by_pool(kept_back: Sequence[KeptBack]) -> list[KeptBack]:
    """A pool has a set in each of its zones, and the user is told of each change once."""
    exposed: dict[tuple[str, str, str], list[str]] = {}
    for change in kept_back:
        exposed.setdefault((change.name, change.problem, change.fix), []).extend(change.exposed_nodes)
    return [KeptBack(*words, sorted(nodes)) for words, nodes in exposed.items()]


def _how_to_take(fixed: KeptValue) -> str:
    return (
        f"to change that, write `{camel_case(fixed.key)}: {fixed.ours}`" if fixed.key else "only a new cluster has that"
    )
