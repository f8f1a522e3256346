"""The edits that change no machine, and weaken what guards a stack's cost or its data. Each gets a row of its own."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from gpufleet.capi.args import VolumesOnDestroy
from gpufleet.checks.rules import Rule
from gpufleet.config.stack_config import NAMESPACE, structured
from gpufleet.fleet.check import Fleet
from gpufleet.machines.changes import Change
from gpufleet.machines.differences import Difference
from gpufleet.machines.sets import Action
from gpufleet.values.trees import item_at, leaves, map_at, with_item
from gpufleet.values.wording import camel_case, listing

# The other rules that `allow` lifts only say that something may not work.
_SAFETY_RULES = (Rule.CLEAR_TEXT_LOGIN, Rule.DISRUPTION, Rule.POWER_CUT, Rule.SHARED_LOGIN, Rule.UNVERIFIED_TLS)


def loosenings(old: Fleet, new: Fleet) -> Iterator[Change]:
    """Yields a change for the budget, for the prices, and for each entry that gives up a rule or its disks."""
    if raised := list(_raised_limits(old, new)):
        yield _row("budget", raised, "the stack may now take more")
    if lowered := [*_lowered_prices(old, new), *_lowered_assumptions(old, new)]:
        yield _row("prices", lowered, "the same machines count for less, which loosens any budget")
    yield from _lifted_safety_rules(old, new)
    earlier = {entry.path: entry.cluster.settings.volumes_on_destroy for entry in old.entries if entry.cluster}
    for entry in (entry for entry in new.entries if entry.path in earlier):
        now = entry.cluster.settings.volumes_on_destroy if entry.cluster else None
        if now is VolumesOnDestroy.DELETE and earlier[entry.path] is not now:
            difference = Difference("onDestroy.volumes", earlier[entry.path], now)
            yield _row(entry.name, [difference], "a destroy now deletes its claims' disks, with their data")


def _lifted_safety_rules(old: Fleet, new: Fleet) -> Iterator[Change]:
    for entry in new.entries:
        was, now = (_allowed(fleet, entry.section.key, entry.name) for fleet in (old, new))
        if lifted := [rule for rule in _SAFETY_RULES if rule in now and rule not in was]:
            effect = f"{listing(lifted, 'and')} no longer stops a run"
            yield _row(entry.name, [Difference("allow", was or None, now)], effect)


def _allowed(fleet: Fleet, section: str, name: str) -> list[str]:
    entries = structured(fleet.config.values.get(f"{NAMESPACE}:{section}"))
    return [str(rule).lower() for rule in leaves(item_at(entries, (name, "allow")) or [])]


def _row(name: str, differences: list[Difference], effect: str) -> Change:
    return Change(name, None, None, [Action.LOOSEN], differences, [effect])


def _raised_limits(old: Fleet, new: Fleet) -> Iterator[Difference]:
    for key in "monthly_usd", "gpus":
        was, now = (_number(fleet.budget, key, math.inf) for fleet in (old, new))
        if now > was:
            yield Difference(f"budget.{camel_case(key)}", was, None if now == math.inf else now)


def _lowered_prices(old: Fleet, new: Fleet) -> Iterator[Difference]:
    """Yields each stated price whose edit alone makes the new stack cheaper, whatever price it takes the place of.

    A new or lower price that nothing uses yet counts too, since the edit that comes to use it would not show it.
    """
    for table in "hourly", "monthly_per_gib":
        was, now = map_at(old.prices, table), map_at(new.prices, table)
        for name in sorted(name for name in was.keys() | now.keys() if was.get(name) != now.get(name)):
            undone = replace(new, prices=with_item(new.prices, (table, name), was.get(name)))
            saving = (undone.cost.hourly("max") or 0) - (new.cost.hourly("max") or 0)
            is_lower = _number(now, name, math.inf) < _number(was, name, math.inf)
            if saving > 0 or (saving == 0 and is_lower):
                yield Difference(f"prices.{camel_case(table)}.{name}", was.get(name), now.get(name))


def _lowered_assumptions(old: Fleet, new: Fleet) -> Iterator[Difference]:
    for name, assumed in map_at(old.budget, "assume").items():
        for key, was in assumed.items():
            now = _number(map_at(new.budget, "assume").get(name, {}), key, was)
            if now < was:
                yield Difference(f"budget.assume.{name}.{camel_case(key)}", was, now)


def _number(values: Mapping[str, object], key: str, default: float) -> float:
    value = values.get(key)
    return value if isinstance(value, int | float) else default
