"""Finds what a patch, an override or a chart value took from what gpufleet rendered.

Everything that we rendered must come through: each value unchanged, and each item still in its list. So nothing
needs listing in order to be protected. A table of `Modelled` paths only words the advice, and states the exceptions.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from gpufleet.checks.problems import Path
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.checks.waivers import Waivers
from gpufleet.values.trees import value_at
from gpufleet.values.wording import brief, flow_style, listing

_MOST_ITEMS_NAMED = 3


@dataclass(frozen=True)
class Modelled:
    key: str | None = None
    """Our own key for it."""
    no_additions: bool = False
    """Whether adding to it, or setting it where we did not, is a loss too, since rules or costs would miss that."""
    essential: bool = False
    """Whether nothing can run once it, or an item of it, is gone."""
    free: bool = False
    """Whether it is a mere default, on which nothing relies."""


FREE, ESSENTIAL = Modelled(free=True), Modelled(essential=True)
ModelledPaths = Mapping[str, Modelled]
"""By the last one or two keys of a path, without list indexes. An entry also holds for all that is below it."""


class How(Enum):
    CHANGED = auto()
    ADDED = auto()
    REMOVED = auto()
    ITEMS_DROPPED = auto()
    RESHAPED = auto()


@dataclass(frozen=True)
class Loss:
    path: Path
    how: How
    ours: Any
    """What we rendered there or, for dropped items, those items."""
    modelled: Modelled

    @property
    def dotted_path(self) -> str:
        return ".".join(step for step in self.path if isinstance(step, str))

    @property
    def cannot_work(self) -> bool:
        return self.how is How.RESHAPED or (self.modelled.essential and self.how in (How.REMOVED, How.ITEMS_DROPPED))

    def __str__(self) -> str:
        path = self.dotted_path
        if self.how is How.RESHAPED:
            shape = "a list" if isinstance(self.ours, list) else "a map" if isinstance(self.ours, dict) else "one value"
            return f"{path} takes {shape}, such as {flow_style(self.ours)}"
        if self.how is How.ITEMS_DROPPED:
            names = [brief(_name_of(item) or item) for item in self.ours[:_MOST_ITEMS_NAMED]]
            more = ["more"] if len(self.ours) > _MOST_ITEMS_NAMED else []
            return f"this list replaces ours, and so drops {listing([*names, *more], 'and')} from {path}"
        if self.how is How.ADDED:
            return (
                f"this sets {path}, which gpufleet relies on"
                if not self.modelled.key
                else f"{path} would go unchecked and unpriced"
            )
        change = f"removes {path}" if self.how is How.REMOVED else f"changes {path} from {brief(self.ours)}"
        return f"this {change}, which gpufleet relies on"

    def report(self, at: At, rule: Rule, waivers: Waivers, *, way_to_add: str) -> None:
        """`way_to_add` is the advice for a list that has no key of ours."""
        if self.modelled.key:
            fix = f"set `{self.modelled.key}` instead"
        else:
            fix = way_to_add if self.how is How.ITEMS_DROPPED else "leave it as it is"
        if self.how is How.RESHAPED and not self.modelled.key:
            at.error(rule, f"{self}; write it that way")
        elif self.cannot_work:
            at.error(rule, f"{self}; {fix}")
        else:
            waivers.doubt(at, rule, f"{self}; {fix}")


def losses(ours: Any, final: Any, modelled: ModelledPaths) -> list[Loss]:
    return list(_Comparison(modelled).of(ours, final, (), Modelled()))


@dataclass(frozen=True)
class _Comparison:
    modelled: ModelledPaths

    def of(self, ours: Any, final: Any, path: Path, known: Modelled) -> Iterator[Loss]:
        if known.free or ours is final:
            return
        if ours is None and known.no_additions:
            yield Loss(path, How.ADDED, ours, known)
        elif isinstance(final, dict) and (ours is None or isinstance(ours, dict)):
            for key in {**(ours or {}), **final}:
                below = (*path, key)
                yield from self.of((ours or {}).get(key), final.get(key), below, self._known_at(below, known))
        elif ours is None:
            return
        elif final is None:
            yield Loss(path, How.REMOVED, ours, known)
        elif isinstance(ours, list) and isinstance(final, list):
            yield from self._of_lists(ours, final, path, known)
        elif isinstance(ours, dict | list) or isinstance(final, dict | list):
            yield Loss(path, How.RESHAPED, ours, known)
        elif ours != final:
            yield Loss(path, How.CHANGED, ours, known)

    def _of_lists(self, ours: list[Any], final: list[Any], path: Path, known: Modelled) -> Iterator[Loss]:
        """An item with a name is held to every item of that name, since a later one would override it."""
        by_name: dict[str | None, list[Any]] = {}
        for item in final:
            by_name.setdefault(_name_of(item), []).append(item)
        inner, dropped = _inherited(known), []
        for index, item in enumerate(ours):
            if not (name := _name_of(item)):
                if all(any(self.of(item, each, (*path, index), inner)) for each in final):
                    dropped.append(item)
            elif name not in by_name:
                dropped.append(item)
            else:
                for each in by_name[name]:
                    yield from self.of(item, each, (*path, name), self._known_at((*path, name), known))
        if dropped:
            yield Loss(path, How.ITEMS_DROPPED, dropped, known)
        elif known.no_additions and len(ours) != len(final):
            yield Loss(path, How.ADDED, ours, known)

    def _known_at(self, path: Path, above: Modelled) -> Modelled:
        keys = [step for step in path if isinstance(step, str)]
        return self.modelled.get(".".join(keys[-2:])) or self.modelled.get(keys[-1]) or _inherited(above)


def _inherited(above: Modelled) -> Modelled:
    return Modelled(above.key) if above.essential else above


def _name_of(item: Any) -> str | None:
    return name if isinstance(name := value_at(item, "name"), str) else None
