"""What an edit does to running machines, found by comparing what the two stacks render."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from gpufleet.capi.identity import check_identity
from gpufleet.capi.objects import Manifests
from gpufleet.capi.scaling import Size
from gpufleet.cli.machine_sets import MachineSet, machine_sets
from gpufleet.fleet import Fleet
from gpufleet.inputs.problems import Problem, Report
from gpufleet.inputs.wording import quoted

_NONE = Size(0, 0)
# Its URL changes with the zone alone.
_ACCELERATOR_TYPE = "guestAccelerators.type"
_VAGUE_KEYS = ("count", "effect", "enabled", "key", "name", "type", "uuid", "version")


@dataclass
class Change:
    name: str
    before: Size | None
    after: Size | None
    actions: list[str] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)
    spare_gpus: int = 0
    gpu: str | None = None


def changes_between(old: Fleet, new: Fleet) -> list[Change]:
    before, after = machine_sets(old), machine_sets(new)
    found = (_change(before.get(key), after.get(key)) for key in {**before, **after})
    return [change for change in found if change.actions]


def refusals_between(old: Fleet, new: Fleet) -> list[Problem]:
    """What `pulumi up` would refuse."""
    report = Report()
    after = {cluster.settings.at.path: cluster for cluster in new.clusters}
    for before in old.clusters:
        section, name = path = before.settings.at.path
        at = report.root[section][name]
        if path in after:
            check_identity(before.identity.body["data"], after[path].identity.body["data"], at)
            _check_upgrade(before, after[path], report)
        elif before.settings.protected:
            at.error(
                "protected",
                "this cluster would be deleted; put it back under this name, "
                "or first set `deletionProtection: false` and run `pulumi up`",
            )
    return report.problems


def _check_upgrade(before: Manifests[Any], after: Manifests[Any], report: Report) -> None:
    old, new = before.settings.version, after.settings.version
    assert old and new
    section, name = after.settings.at.path
    at = report.root[section][name].kubernetes_version
    if new.minor > old.minor + 1:
        at.error("version", f"{old} to {new} skips a minor version; upgrade to 1.{old.minor + 1} first")
    elif new.minor < old.minor:
        at.error("version", f"Kubernetes cannot go back from {old} to {new}; keep 1.{old.minor}")


def _change(old: MachineSet | None, new: MachineSet | None) -> Change:
    either = new or old
    assert either
    gpu = either.cards.name if either.cards else None
    change = Change(either.name, old.size if old else None, new.size if new else None, gpu=gpu)
    if old is None or new is None:
        change.actions.append("create" if new else "delete")
        return change
    if old.home != new.home:
        change.actions.append("replace")
        change.reasons += [*_differences(old.home, new.home), "the old one is deleted, with all that it runs"]
    else:
        _add_rolling(change, old, new)
    _add_resizing(change, old, new)
    return change


def _add_rolling(change: Change, old: MachineSet, new: MachineSet) -> None:
    kept = [zone for zone in old.specs if zone in new.specs]
    rolling = [zone for zone in kept if old.specs[zone] != new.specs[zone]]
    if not rolling:
        if not kept:
            change.reasons += _differences(next(iter(old.specs.values())), next(iter(new.specs.values())))
        if old.on_change == "held" and new.on_change != "held":
            change.actions.append("release")
            change.reasons.append("it rolls if anything changed while it was held")
        return
    before, after = old.specs[rolling[0]], new.specs[rolling[0]]
    hold_fails = new.held_against and all(before[key] == after[key] for key in new.held_against)
    action = "roll" if hold_fails else new.on_change
    change.actions.append(action)
    change.reasons += dict.fromkeys(_differences(before, after))
    if action == "roll" and new.cards:
        change.spare_gpus = sum(new.surge[zone] for zone in rolling) * new.cards.count


def _add_resizing(change: Change, old: MachineSet, new: MachineSet) -> None:
    if _shrinks(new.size, old.size):
        change.actions.append("grow")
    if _shrinks(old.size, new.size):
        change.actions.append("shrink")
    if new.size.autoscaled != old.size.autoscaled:
        change.actions.append("autoscale" if new.size.autoscaled else "fix size")
    if new.batch and new.size != old.size:
        change.reasons.append(f"a new resize request asks for {new.size.max} VMs beside those that still run")
    shares = {
        zone: (old.shares.get(zone, _NONE), new.shares.get(zone, _NONE)) for zone in sorted({*old.shares, *new.shares})
    }
    if any(_shrinks(*pair) for pair in shares.values()) and any(_shrinks(*pair[::-1]) for pair in shares.values()):
        change.actions.append("move")
        change.reasons += [
            f"{zone}: {before} -> {after}" for zone, (before, after) in shares.items() if before != after
        ]


def _shrinks(before: Size, after: Size) -> bool:
    return after.min < before.min or after.max < before.max


def _differences(old: Any, new: Any, name: str = "") -> Iterator[str]:
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for key in {**old, **new}:
            # A name and a value are one setting, which is best known by that name.
            label = new.get("name", name) if key == "value" else f"{name}.{key}" if name and key in _VAGUE_KEYS else key
            yield from _differences(old.get(key), new.get(key), label)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for pair in zip(old, new, strict=True):
            yield from _differences(*pair, name)
    elif _brief(old) != _brief(new) or (old != new and name != _ACCELERATOR_TYPE):
        yield f"{name}: {_brief(old)} -> {_brief(new)}"


def _brief(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_brief, value))}]"
    if isinstance(value, Mapping):
        return " ".join(map(_brief, value.values()))
    if isinstance(value, str) and value.startswith("projects/"):
        return value.rpartition("/")[2]
    return "none" if value is None else quoted(value).strip("'")
