"""How a pool or a control plane inherits the cluster's `machineDefaults`."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar, cast

from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.values.trees import UNSET, Json, with_defaults

Machine = TypeVar("Machine", bound=Mapping[str, object])
Alternatives = Sequence[set[str]]
"""Keys that say one thing in different ways, so that a machine's own one overrides an inherited other."""


def with_machine_defaults(
    defaults: Mapping[str, object], own: Machine, at: At, alternatives: Alternatives = ()
) -> tuple[Machine, At]:
    """A pool's arguments over the cluster's `machineDefaults`, and a cursor that knows which came from where."""
    inherited, written = _inherited(defaults, own, alternatives), without_nulls(own)
    return with_defaults(inherited, written), at.inheriting(written, inherited, at.entry.machine_defaults)


def control_plane_args(
    defaults: Mapping[str, object], own: Machine, at: At, alternatives: Alternatives = ()
) -> tuple[Machine, At]:
    """Like a pool's, but the control plane takes no GPU, and its zones must not follow the pools'."""
    if without_nulls(own).get("gpu"):
        at.gpu.error(Rule.CONTROL_PLANE, "no workload runs on a control plane; move the GPU to a pool")
    inherited = {key: value for key, value in defaults.items() if key not in ("gpu", "zones")}
    written = cast(Machine, {key: own[key] for key in own if key != "gpu"})
    return with_machine_defaults(inherited, written, at, alternatives)


def _inherited(defaults: Mapping[str, Any], own: Mapping[str, Any], alternatives: Alternatives) -> Json:
    given = {key for key in own if own[key] is not UNSET}
    overridden = {key for keys in alternatives if keys & given for key in keys - given}
    kept = {key: value for key, value in defaults.items() if key not in overridden}
    for key in [key for key in kept if key in own]:
        if own[key] is UNSET:
            del kept[key]
        elif isinstance(own[key], dict):
            kept[key] = _inherited(kept[key], own[key], alternatives)
    return kept


def without_nulls(tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: without_nulls(value) for key, value in tree.items() if value is not UNSET}
    return [without_nulls(item) for item in tree] if isinstance(tree, list) else tree
