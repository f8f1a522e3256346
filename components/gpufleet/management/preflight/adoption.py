"""Takes over objects that someone else made, but only if applying ours would change nothing in them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpufleet.capi import node_steward
from gpufleet.capi.diff.adopted import as_live
from gpufleet.capi.inline_secrets import filled_from, with_markers
from gpufleet.capi.labels import TOPOLOGY_POOL_LABEL
from gpufleet.capi.objects import PAYLOAD_KEYS, POOL, KubeObject, Manifests
from gpufleet.capi.plain_objects import plain
from gpufleet.capi.scaling import size_of
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.management.client.annotations import owner_mark
from gpufleet.management.client.inventory import Listing
from gpufleet.management.client.snapshot import subject
from gpufleet.management.preflight.keepers import Keeper, keeper_of
from gpufleet.management.preflight.live_state import LiveState
from gpufleet.values.trees import Json, map_at, unequal_fields, value_at
from gpufleet.values.wording import brief, listing

_MOST_FIELDS_NAMED = 6


def with_adoptable(state: LiveState, manifests: Manifests, at: At) -> LiveState:
    """The state with the objects that this run adopts counted as ours. Reports those that it cannot adopt."""
    settings = manifests.settings
    theirs = {
        item: live
        for item in manifests.objects
        if (item.kind not in PAYLOAD_KEYS or _is_the_stewards(item)) and (live := _live(state, manifests, item))
        if (item.kind, item.name) not in state.objects
    }
    if not state.of(manifests.cluster):
        _check_nothing_is_missing(state, manifests, at)
        _check_no_pool_is_left_out(state, manifests, at)
    # The empty shell of the steward's ConfigMap always has Pulumi's own field manager.
    kept = [live for item, live in theirs.items() if item.kind not in PAYLOAD_KEYS]
    _check_keepers(kept, settings.namespace, owner_mark(settings.entry), at)
    bodies = []
    for item, live in theirs.items():
        bodies.append(body := as_live(filled_from(live, item.body, str), live, settings.infrastructure))
        _check_within_bounds(live, at)
        if "deletionTimestamp" in live["metadata"]:
            at.adopt.error(Rule.ADOPT, f"{subject(live)} is being deleted; wait until it has gone, and import again")
        elif not _is_the_stewards(item) and (differences := _differences(body, live, manifests)):
            at.adopt.error(
                Rule.ADOPT,
                f"{subject(live)} differs from what this file would apply, so nothing was changed: "
                f"{'; '.join(differences[:_MOST_FIELDS_NAMED])}. Adopt it as it is and edit it afterwards, with the "
                f"file from `gpufleet import --context NAME --namespace {settings.namespace} {settings.name}`",
            )
    adopting = {(item.kind, item.name): live for item, live in theirs.items()}
    baseline = replace(
        state.baseline, objects=[*state.baseline.objects, *bodies], adopted={*state.baseline.adopted, *adopting}
    )
    return replace(state, objects={**state.objects, **adopting}, adopting=list(adopting), baseline=baseline)


def _is_the_stewards(item: KubeObject) -> bool:
    """A cluster that was let go of keeps its steward. That holds nothing of the user's, so ours replaces it."""
    return item.logical_name.endswith(f"/{node_steward.ROLE}")


def _differences(body: Json, live: Json, manifests: Manifests) -> list[str]:
    ours, theirs = (plain(each, manifests.settings.infrastructure.filled) for each in (body, live))
    if ours == theirs:
        return []
    return list(_worded((), with_markers(ours), with_markers(theirs))) or ["a secret in it differs"]


def _worded(start: tuple[str, ...], ours: object, theirs: object) -> Iterator[str]:
    """Goes into a list if both sides have as many items."""
    for path, wanted, running in unequal_fields(ours, theirs, start):
        if isinstance(wanted, list) and isinstance(running, list) and len(wanted) == len(running):
            for index, pair in enumerate(zip(wanted, running, strict=True)):
                yield from _worded((*path, str(index)), *pair)
        elif brief(running) == brief(wanted):
            yield f"{'.'.join(path)} differs"
        else:
            yield f"{'.'.join(path)} is {brief(running)}, and the file has {brief(wanted)}"


def _check_within_bounds(live: Json, at: At) -> None:
    """We declare no size for an autoscaled pool. Once kubectl's is pruned, Cluster API puts it within the bounds."""
    size, replicas = (
        size_of(live.get("spec", {}), map_at(live, "metadata.annotations")),
        value_at(live, "spec.replicas"),
    )
    if size.autoscaled and isinstance(replicas, int) and not size.min <= replicas <= size.max:
        at.adopt.error(
            Rule.ADOPT,
            f"{subject(live)} has {replicas} machines, outside its autoscaler's bounds of {size}, and a later run "
            "would resize it; change the live bounds or its size, and import again",
        )


def _check_no_pool_is_left_out(state: LiveState, manifests: Manifests, at: At) -> None:
    settings, declared = manifests.settings, set(manifests.names_of("MachineDeployment"))
    others = [
        subject(each)
        for each in state.listings.get("MachineDeployment", Listing([])).of_cluster(settings.namespace, settings.name)
        if each["metadata"]["name"] not in declared
        and TOPOLOGY_POOL_LABEL not in each["metadata"]["labels"]
        and "deletionTimestamp" not in each["metadata"]
    ]
    if others:
        at.adopt.error(
            Rule.ADOPT,
            f"the file lacks {listing(others[:_MOST_FIELDS_NAMED], 'and')}, which no upgrade or budget would reach, "
            "and a destroy would delete; import the live cluster",
        )


def _check_nothing_is_missing(state: LiveState, manifests: Manifests, at: At) -> None:
    settings = manifests.settings
    bound = (
        item
        for item in manifests.objects
        if item.kind in ("Cluster", "KubeadmControlPlane", settings.infrastructure.cluster_kind)
        or POOL in item.body["metadata"]["annotations"]
    )
    if missing := [subject(item.body) for item in bound if not _live(state, manifests, item)]:
        at.adopt.reject(
            Rule.ADOPT,
            f"we see no {listing(missing[:_MOST_FIELDS_NAMED])} in the namespace {settings.namespace}; check "
            "`namespace` and kubernetes:context. To make a new cluster, remove `adopt`",
        )


def _check_keepers(objects: Sequence[Json], namespace: str, own_mark: str, at: At) -> None:
    kept: dict[Keeper, list[str]] = {}
    for item in objects:
        if keeper := keeper_of(item, own_mark):
            kept.setdefault(keeper, []).append(subject(item))
    for keeper, subjects in kept.items():
        # A message has a limit, so a long list is freed in several rounds.
        advice = keeper.advice(namespace, list(dict.fromkeys(subjects))[:_MOST_FIELDS_NAMED])
        at.adopt.error(Rule.OWNERSHIP, f"{keeper.name} manages this cluster, so nothing was changed. First {advice}")


def _live(state: LiveState, manifests: Manifests, item: KubeObject) -> Json | None:
    listed = state.listings.get(item.kind, Listing([]))
    return listed.named(manifests.settings.namespace, item.name) if isinstance(item.name, str) else None
