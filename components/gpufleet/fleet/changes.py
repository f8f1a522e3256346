"""What an edit of a stack file does, found by comparing the final objects of each entry."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from gpufleet.capi.objects import Manifests
from gpufleet.checks.credentials import Encrypted
from gpufleet.config.stack_config import NAMESPACE, StackConfig
from gpufleet.fleet.check import Fleet
from gpufleet.machines.changes import Change, compare
from gpufleet.machines.differences import Hidden, differences
from gpufleet.machines.sets import Action, Harmless, MachineSet
from gpufleet.sections.section import SomeEntry
from gpufleet.values.wording import listing

# Any other setting of a provider may be a secret.
_SHOWN_SETTINGS = ("context", "cluster", "namespace", "project", "region", "zone")
_PROVIDER_EFFECTS = {
    "kubernetes": "nothing is moved or replaced: if this is another management cluster, the old one keeps every "
    "machine, and the stack loses track of them. Run `clusterctl move` first",
}
_LET_GO = "the stack lets go of this, which keeps running, and billing"
_ADOPTED = "the stack adopts this cluster as it runs; `pulumi preview` refuses if it differs from the file"
_SET_AGAIN = "this secret was set again; if its value is new, `pulumi preview` shows what takes it"
_UNKNOWN_EFFECT = "gpufleet does not know what this does to running machines; see `pulumi preview --diff`"


def changes_between(old: Fleet, new: Fleet) -> list[Change]:
    """Returns what going from one stack to another does. `new` must have its effective clusters."""
    before, after = ({entry.path: entry for entry in fleet.entries} for fleet in (old, new))
    changes = [*_provider_changes(old, new), *_secrets_set_again(old.config, new.config)]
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
        return [Change(old.name, None, None, [Action.LOOSEN], [], [_LET_GO])]
    if not old and new and new.cluster and new.cluster.settings.is_adopted:
        return [Change(new.name, None, None, [Action.UPDATE], [], [Harmless(_ADOPTED)])]
    if not old or not new:
        return [change for change in compare(before, after) if change.actions]
    if new.cluster:
        after = _with_waiting_edits(after, new.rendered)
    changes = compare(before, after)
    for change in changes if old.cluster and old.cluster.settings.is_retained else ():
        if Action.DELETE in change.actions:
            change.actions, change.effects = [Action.LOOSEN], [_LET_GO]
        elif zones := _dropped_zones(change, before, after):
            change.actions.append(Action.LOOSEN)
            change.effects.append(
                f"the stack lets go of its nodes in {listing(zones, 'and')}, which keep running, and billing"
            )
    if old.escape_hatches != new.escape_hatches:
        for change in (each for each in changes if each.differences and not each.actions):
            change.actions.append(Action.UPDATE)
            change.effects.append(_UNKNOWN_EFFECT)
    return changes


def _dropped_zones(change: Change, before: list[MachineSet], after: list[MachineSet]) -> list[str]:
    old, new = (
        {zone for each in sets if each.key and each.key == change.key for zone in each.shares}
        for sets in (before, after)
    )
    return sorted(old - new)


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


def _secrets_set_again(old: StackConfig, new: StackConfig) -> Iterator[Change]:
    """Yields a change for each `secure:` value whose ciphertext differs, which is all that can be seen of it."""
    before = dict(_ciphertexts(old.values))
    for path, ciphertext in _ciphertexts(new.values):
        if before.get(path, ciphertext) != ciphertext:
            name = ".".join(path).removeprefix(f"{NAMESPACE}:")
            yield Change(name, None, None, effects=[Harmless(_SET_AGAIN)])


def _ciphertexts(tree: object, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(tree, Encrypted):
        yield path, tree.ciphertext
    elif isinstance(tree, Mapping):
        for key, child in tree.items():
            yield from _ciphertexts(child, (*path, key))
