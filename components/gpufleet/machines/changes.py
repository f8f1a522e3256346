"""What an edit does to running machines. `diff` takes the earlier side from a file, and a preview from what is live."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from gpufleet.machines.differences import Difference, differences
from gpufleet.machines.sets import Action, Harmless, MachineSet
from gpufleet.machines.sizes import EXTERNAL, NONE, Size
from gpufleet.values.wording import listing

_LOSE_MACHINES = {Action.DELETE, Action.REPLACE, Action.ROLL, Action.RENEW, Action.RELEASE, Action.SHRINK, Action.MOVE}


@dataclass
class Change:
    name: str
    before: Size | None
    after: Size | None
    actions: list[Action] = field(default_factory=list)
    """Empty for a change in place that disturbs nothing."""
    differences: list[Difference] = field(default_factory=list)
    effects: list[str] = field(default_factory=list)
    spare_gpus: int = 0
    gpu: str | None = None
    renamed_from: str | None = None
    section: str = ""
    """Entries of two sections may have one name."""
    key: str | None = None
    """That of its `MachineSet`."""
    gpus_each: int = 0
    """The GPUs of each machine that it had before."""
    keeps_machines: bool = False
    """Whether those that run stay, although it shrinks."""

    @property
    def entry(self) -> str:
        """The name of the entry that it belongs to."""
        return self.name.partition("/")[0].partition(" (")[0]

    @property
    def disturbs(self) -> bool:
        """Whether it can restart, evict or remove anything that runs."""
        if self.keeps_machines and set(self.actions) <= {Action.SHRINK, Action.GROW, Action.LOOSEN}:
            return False
        has_harm = not all(isinstance(effect, Harmless) for effect in self.effects)
        if self.before == NONE and self.actions == [Action.REPLACE]:
            return has_harm
        return bool(_LOSE_MACHINES.intersection(self.actions)) or (Action.UPDATE in self.actions and has_harm)

    @property
    def disturbed_gpus(self) -> int:
        """The most GPUs whose machines it can replace, restart or remove."""
        if not self.disturbs or not self.before or self.before == EXTERNAL:
            return 0
        only_shrinks = self.after and set(self.actions) - {Action.LOOSEN} <= {Action.SHRINK, Action.FIX_SIZE}
        staying = self.after.max if self.after and only_shrinks else 0
        return max(0, self.before.max - staying) * self.gpus_each

    @property
    def reasons(self) -> list[str]:
        return list(dict.fromkeys([*map(str, self.differences), *self.effects]))


def compare(old: Iterable[MachineSet], new: Iterable[MachineSet]) -> list[Change]:
    """The changes between two versions of one entry."""
    before, after = ({each.key or each.name: each for each in sets} for sets in (old, new))
    removed = {_machine_of(each): each for key, each in before.items() if key not in after and each.size.max}
    changes = []
    for key in {**before, **after}:
        if key in before and key in after:
            changes.append(_edited(before[key], after[key]))
        elif key in before:
            changes.append(_removed(before[key]))
        else:
            changes.append(_added(after[key], removed.get(_machine_of(after[key]))))
    return [change for change in changes if change.actions or change.reasons]


def moves_capacity(before: Iterable[Size], after: Iterable[Size]) -> bool:
    """Whether some of a pool's zones shrink while others grow."""
    pairs = list(zip(before, after, strict=True))
    return any(shrinks(old, new) for old, new in pairs) and any(shrinks(new, old) for old, new in pairs)


def shrinks(before: Size, after: Size) -> bool:
    return after.min < before.min or after.max < before.max


def _machine_of(each: MachineSet) -> tuple[str, ...]:
    return (str(each.cards), *each.specs)


def _blank(old: MachineSet | None, new: MachineSet | None) -> Change:
    either = new or old
    assert either
    gpu = either.cards.name if either.cards else None
    return Change(
        either.name,
        old.size if old else None,
        new.size if new else None,
        gpu=gpu,
        key=either.key,
        gpus_each=old.cards.count if old and old.cards else 0,
    )


def _removed(old: MachineSet) -> Change:
    change = _blank(old, None)
    change.actions += [] if old.is_minor else [Action.DELETE]
    change.effects += filter(None, [old.on_removal])
    return change


def _added(new: MachineSet, replaced: MachineSet | None) -> Change:
    """`replaced` is a set of the same GPUs and zones that the same edit removes."""
    change = _blank(None, new)
    change.actions += [] if new.is_minor else [Action.CREATE]
    if replaced and new.size.max:
        change.spare_gpus = new.size.min * new.cards.count if new.cards else 0
        change.effects.append(
            f"these start before those of {replaced.name} go; if this is a rename, `renamedFrom` keeps the nodes"
        )
    return change


def _edited(old: MachineSet, new: MachineSet) -> Change:
    change = _blank(old, new)
    if old.location != new.location:
        change.actions.append(Action.REPLACE)
        change.differences += differences(old.location, new.location)
        change.effects.append("the old one is deleted, with all that it runs")
    else:
        _add_rolling(change, old, new)
    _add_resizing(change, old, new)
    effects = [text for key, text in new.side_effects.items() if old.settings.get(key) != new.settings.get(key)]
    if effects and Action.ROLL not in change.actions:
        change.actions += [] if Action.UPDATE in change.actions else [Action.UPDATE]
        change.effects += effects
    if new.renew not in (None, old.renew) and Action.ROLL not in change.actions and new.on_change is not Action.HELD:
        change.actions.append(Action.RENEW)
        change.spare_gpus += sum(new.surge.values()) * new.cards.count if new.cards else 0
        change.effects.append("`renew` replaces its nodes if `gpufleet status` lists anything as kept back from them")
    if conditions := sorted(set(new.replaces_on) - set(old.replaces_on)):
        change.effects.append(f"from now on a node is replaced, with its Jobs, if it fails on {listing(conditions)}")
    _add_loosening(change, old, new)
    if old.name != new.name:
        change.renamed_from = old.name
        keeps_nodes = old.location == new.location and new.size != NONE
        change.effects.append(Harmless(f"renamed from {old.name}{', and keeps its nodes' * keeps_nodes}"))
    if effects or not change.actions or Action.LOOSEN in change.actions:
        change.differences += differences(old.settings, new.settings)
    is_frozen = Action.HELD in change.actions or (old.on_change is new.on_change is Action.HELD and change.reasons)
    if new.hold_freezes and (is_frozen or (new.on_change is Action.HELD and old.size != new.size)):
        change.effects.append(new.hold_freezes)
    return change


def _add_loosening(change: Change, old: MachineSet, new: MachineSet) -> None:
    effects = [effect for effect in old.safeguards if effect not in new.safeguards]
    if old.protected and not new.protected:
        effects.append("its protection is lifted, so a destroy or a deleted line would remove what runs")
    if new.retained and not old.retained:
        effects.append("it is retained, so whatever leaves the stack from now on keeps running, and billing")
    change.actions += [Action.LOOSEN] if effects else []
    change.effects += map(Harmless, effects)


def _add_rolling(change: Change, old: MachineSet, new: MachineSet) -> None:
    """Machines roll in each zone that both sides have, and whose spec differs. A new zone only adds machines."""
    kept = [zone for zone in old.specs if zone in new.specs]
    rolling = [zone for zone in kept if old.specs[zone] != new.specs[zone]]
    if old.on_change is Action.HELD and new.on_change is not Action.HELD and not rolling:
        change.actions.append(Action.RELEASE)
        change.effects.append("it rolls if anything changed while it was held")
    if new.on_change is Action.HELD and old.on_change is not Action.HELD and not rolling:
        change.differences.append(Difference("holdUpgrade", False, True))
    if not kept:
        (old_zone, before), (new_zone, after) = (next(iter(each.specs.items())) for each in (old, new))
        moved = (each for each in differences(before, after) if str(each.old).replace(old_zone, new_zone) != each.new)
        change.differences += moved
        change.actions += [Action.HELD] if change.differences and new.on_change is Action.HELD else []
    if not rolling:
        return
    before, after = old.specs[rolling[0]], new.specs[rolling[0]]
    action = new.on_change
    change.actions.append(action)
    change.differences += differences(before, after)
    change.effects += [effect for key, effect in new.side_effects.items() if before.get(key) != after.get(key)]
    if action is Action.ROLL and new.cards:
        change.spare_gpus = sum(new.surge[zone] for zone in rolling) * new.cards.count


def _add_resizing(change: Change, old: MachineSet, new: MachineSet) -> None:
    if old.size != new.size and EXTERNAL in (old.size, new.size):
        change.actions.append(Action.AUTOSCALE if new.size == EXTERNAL or new.size.autoscaled else Action.FIX_SIZE)
        change.effects.append("it keeps its VMs" if new.size == EXTERNAL else "VMs beyond the new size are deleted")
        return
    if shrinks(new.size, old.size):
        change.actions.append(Action.GROW)
    if shrinks(old.size, new.size):
        change.actions.append(Action.SHRINK)
    if new.on_lower_max and new.size.max < old.size.max:
        change.effects.append(new.on_lower_max)
    if new.size.autoscaled != old.size.autoscaled:
        change.actions.append(Action.AUTOSCALE if new.size.autoscaled else Action.FIX_SIZE)
    if new.ordered_as_batch and (new.size != old.size or not old.ordered_as_batch):
        _add_ordering(change, old, new)
    zones = sorted({*old.shares, *new.shares})
    before, after = ([each.shares.get(zone, NONE) for zone in zones] for each in (old, new))
    if moves_capacity(before, after):
        shares = list(zip(zones, before, after, strict=True))
        change.actions.append(Action.MOVE)
        change.effects += [f"{zone}: {was} -> {now}" for zone, was, now in shares if was != now]
        if not new.size.autoscaled:
            change.effects.append("a zone shrinks only once the others are full")
        else:
            change.effects.append(
                "only the minimum starts before a zone shrinks or goes; a removed zone's other nodes are deleted, "
                "and the autoscaler replaces them once their Pods are pending"
            )
        leaving = sum(max(0, was.min - now.min) for _, was, now in shares)
        arriving = sum(max(0, now.min - was.min) for _, was, now in shares)
        change.spare_gpus += min(leaving, arriving) * new.cards.count if new.cards else 0


def _add_ordering(change: Change, old: MachineSet, new: MachineSet) -> None:
    if new.size.max < old.size.max:
        effect = "its running VMs stay until their time ends, and none is ordered beside them"
    else:
        change.actions += [Action.GROW] if new.size == old.size and new.size.max else []
        effect = f"a resize request asks for as many of its {new.size.max} VMs as are not running"
    change.effects += map(Harmless, [effect, "a request that is still queued is cancelled, and loses its place"])
    change.keeps_machines = True
