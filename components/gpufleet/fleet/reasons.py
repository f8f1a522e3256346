"""Gives each change of a comparison the stack keys that caused it, in place of the fields that we rendered from them.

Which key reaches which machine is known only to the code that renders it. So each edited key is put back in turn,
and counts as a reason for whatever then renders otherwise.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gpufleet.checks.plain_secrets import keys_of_secrets
from gpufleet.checks.report import Report
from gpufleet.config.stack_config import NAMESPACE, structured
from gpufleet.fleet.check import Fleet, check_fleet
from gpufleet.fleet.sections import SECTIONS
from gpufleet.machines.changes import Change
from gpufleet.machines.differences import Difference, Hidden
from gpufleet.machines.sets import MachineSet
from gpufleet.values.trees import Json, with_item

# Each trial checks the whole stack again. A larger edit has its keys tried in groups.
_MOST_TRIALS = 16
_ENTRY_DEPTH = 2


@dataclass(frozen=True)
class _Edit:
    """One key that differs between two files."""

    path: tuple[str, ...]
    """It starts with the section and the entry's name."""
    old: Any
    new: Any
    is_secret: bool = False
    """Whether its neighbours show it to be one, as the `name` of a variable does for its `value`."""

    def differences(self, name: str) -> Iterator[Difference]:
        """Words it under the given name."""
        if self.is_secret:
            yield Difference(name, Hidden(self.old), Hidden(self.new))
        else:
            yield from _differences(self.old, self.new, name)

    def seen_from(self, section: str, entry: str) -> Iterator[Difference]:
        """Words it for one of an entry's rows. A key of another entry gets its whole path."""
        steps = self.path[_ENTRY_DEPTH:] if self.path[:_ENTRY_DEPTH] == (section, entry) else self.path
        return self.differences(".".join(steps))


def with_stack_keys(changes: Sequence[Change], old: Fleet, new: Fleet) -> list[Change]:
    """Returns the changes with their stack keys. One whose cause is in no key, such as a script's text, stays."""
    edits = list(_edits(_entries_of(old), _entries_of(new), ()))
    wanted = _sets_of(new)
    reasons: dict[tuple[str, str], list[_Edit]] = {}
    groups = _grouped(edits)
    for group in groups:
        undone = _sets_of(_with_undone(group, new)) if groups[1:] else _sets_of(old)
        for key, sets in wanted.items():
            if undone.get(key) != sets:
                reasons.setdefault(key, []).extend(edit for edit in group if not _is_of_another_pool(edit, sets))
    explained = []
    for change in changes:
        found = reasons.get((change.section, change.name)) if change.before and change.after else None
        keys = [difference for edit in found or () for difference in edit.seen_from(change.section, change.entry)]
        explained.append(replace(change, differences=keys) if keys else change)
    return explained


def _is_of_another_pool(edit: _Edit, machines: MachineSet) -> bool:
    """This matters only where keys were tried in a group."""
    is_of_a_pool = edit.path[_ENTRY_DEPTH : _ENTRY_DEPTH + 1] == ("pools",) and len(edit.path) > _ENTRY_DEPTH + 1
    own = machines.name.partition("/")[2].removesuffix(" (pool)")
    return is_of_a_pool and str(machines.key).startswith("pool ") and edit.path[_ENTRY_DEPTH + 1] != own


def _entries_of(fleet: Fleet) -> Json:
    return {
        section.key: structured(fleet.config.values.get(f"{NAMESPACE}:{section.key}")) or {} for section in SECTIONS
    }


def _edits(old: Any, new: Any, path: tuple[str, ...]) -> Iterator[_Edit]:
    """An entry that comes or goes is its own reason, and is left out."""
    if old == new or (len(path) == _ENTRY_DEPTH and None in (old, new)):
        return
    is_whole_pool = path[-2:-1] == ("pools",) and None in (old, new)
    if all(isinstance(side, Mapping | None) for side in (old, new)) and (old or new) and not is_whole_pool:
        old, new = old or {}, new or {}
        secret_keys = {key for side in (old, new) for key in keys_of_secrets(side)}
        for key in {**old, **new}:
            for edit in _edits(old.get(key), new.get(key), (*path, key)):
                yield replace(edit, is_secret=True) if key in secret_keys else edit
    else:
        yield _Edit(path, old, new)


def _grouped(edits: Sequence[_Edit]) -> list[list[_Edit]]:
    """Returns the finest groups of which there are few enough, by how the keys' paths start."""
    for depth in range(max((len(edit.path) for edit in edits), default=0), 0, -1):
        groups: dict[tuple[str, ...], list[_Edit]] = {}
        for edit in edits:
            groups.setdefault(edit.path[:depth], []).append(edit)
        if len(groups) <= _MOST_TRIALS:
            return list(groups.values())
    return []


def _with_undone(edits: Sequence[_Edit], fleet: Fleet) -> Fleet:
    entries = _entries_of(fleet)
    for edit in edits:
        entries = with_item(entries, edit.path, edit.old)
    values = {**fleet.config.values, **{f"{NAMESPACE}:{key}": section for key, section in entries.items()}}
    return check_fleet(replace(fleet.config, values=values), Report(fleet.entries[0].place.source), with_budget=False)


def _sets_of(fleet: Fleet) -> dict[tuple[str, str], MachineSet]:
    """Returns what each entry's file gives, by section and name."""
    found = {}
    for entry in fleet.entries:
        for machines in entry.section.machine_sets(entry.plan, entry.rendered):
            found[entry.section.key, machines.name] = machines
    return found


def _differences(old: Any, new: Any, name: str) -> Iterator[Difference]:
    """A map or a list of maps is too long to show, so its own keys are named, or only its coming and going."""
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new) and any(map(_is_a_map, old)):
        for index, (was, now) in enumerate(zip(old, new, strict=True)):
            for edit in _edits(was, now, ("", "", "", f"{name}[{index}]")):
                yield from edit.differences(".".join(edit.path[3:]))
    elif _is_a_map(old) or _is_a_map(new):
        yield Difference(name, *(side if side in (None, True, False) else Hidden(side) for side in (old, new)))
    else:
        yield Difference(name, old, new)


def _is_a_map(value: object) -> bool:
    return isinstance(value, Mapping)
