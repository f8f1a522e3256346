"""What an edit of a stack file does, found by comparing the final objects of each entry."""

from collections.abc import Iterator
from dataclasses import replace

from gpufleet.capi.objects import Manifests
from gpufleet.config.stack_config import StackConfig
from gpufleet.fleet.check import Fleet
from gpufleet.machines.changes import Change, compare
from gpufleet.machines.differences import Hidden, differences
from gpufleet.machines.sets import Action, MachineSet
from gpufleet.sections.section import SomeEntry

# Any other setting of a provider may be a secret.
_SHOWN_SETTINGS = ("context", "cluster", "namespace", "project", "region", "zone")
_PROVIDER_EFFECTS = {
    "kubernetes": "nothing is moved or replaced: if this is another management cluster, the old one keeps every "
    "machine, and the stack loses track of them. Run `clusterctl move` first",
}
_LET_GO = "the stack lets go of this, which keeps running, and billing"
_ADOPTED = "the stack adopts this cluster as it runs; `pulumi preview` refuses if it differs from the file"
_UNKNOWN_EFFECT = "gpufleet does not know what this does to running machines; see `pulumi preview --diff`"


def changes_between(old: Fleet, new: Fleet) -> list[Change]:
    """Returns what going from one stack to another does. `new` must have its effective clusters."""
    before, after = ({entry.path: entry for entry in fleet.entries} for fleet in (old, new))
    changes = list(_provider_changes(old, new))
    for path, either in {**before, **after}.items():
        found = _entry_changes(before.get(path), after.get(path), old.config, new.config)
        changes += (replace(change, section=either.section.key) for change in found)
    return changes


def located_sets(entry: SomeEntry | None, config: StackConfig) -> list[MachineSet]:
    """An entry's machine sets, with the provider's setting wherever the entry leaves its location open."""
    if not entry:
        return []
    settings = config.under(entry.section.provider)
    return [
        replace(
            each, location={key: settings.get(key) if value is None else value for key, value in each.location.items()}
        )
        for each in entry.machine_sets()
    ]


def _entry_changes(
    old: SomeEntry | None, new: SomeEntry | None, old_config: StackConfig, new_config: StackConfig
) -> list[Change]:
    before, after = located_sets(old, old_config), located_sets(new, new_config)
    if old and not new and old.cluster and old.cluster.settings.is_retained:
        return [Change(old.name, None, None, [Action.UPDATE], [], [_LET_GO])]
    if not old and new and new.cluster and new.cluster.settings.is_adopted:
        return [Change(new.name, None, None, [Action.UPDATE], [], [_ADOPTED])]
    if not old or not new:
        return [change for change in compare(before, after) if change.actions]
    if new.cluster:
        after = _with_waiting_edits(after, new.rendered)
    changes = compare(before, after)
    for change in changes if old.cluster and old.cluster.settings.is_retained else ():
        if Action.DELETE in change.actions:
            change.actions, change.effects = [Action.UPDATE], [_LET_GO]
    if old.escape_hatches != new.escape_hatches:
        for change in (each for each in changes if each.differences and not each.actions):
            change.actions.append(Action.UPDATE)
            change.effects.append(_UNKNOWN_EFFECT)
    return changes


def _with_waiting_edits(sets: list[MachineSet], rendered: Manifests) -> list[MachineSet]:
    """Gives each held pool the machine that its file has, so that the edit that waits is still shown."""
    if not any(pool.held for pool in rendered.pools):
        return sets
    return [
        replace(applied, specs=written.specs) if written.on_change is Action.HELD else applied
        for written, applied in zip(rendered.machine_sets_in(rendered, rendered.bodies), sets, strict=True)
    ]


def _provider_changes(old: Fleet, new: Fleet) -> Iterator[Change]:
    def settings(fleet: Fleet, provider: str) -> dict[str, object]:
        written = fleet.config.under(provider)
        return {key: value if key in _SHOWN_SETTINGS else Hidden(value) for key, value in written.items()}

    staying = {entry.path for entry in old.entries}
    providers = (entry.section.provider for entry in new.entries if entry.path in staying)
    for provider in dict.fromkeys(filter(None, providers)):
        if found := list(differences(settings(old, provider), settings(new, provider))):
            effect = _PROVIDER_EFFECTS.get(provider, "this holds for every entry that does not set its own")
            yield Change(f"{provider} (provider)", None, None, [Action.UPDATE], found, [effect])
