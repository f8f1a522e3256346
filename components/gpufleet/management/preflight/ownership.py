"""Keeps a stack from changing what it did not make. Applying an object would take it over, and a destroy delete it.

A cluster's identity record is written before its other objects, and names the stack and the entry. While it is there,
it speaks for them all. If it has been deleted, each object's own mark does, and for an object with no mark,
its field manager.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from gpufleet.capi.identity import check_identity
from gpufleet.capi.infrastructure import Infrastructure
from gpufleet.capi.objects import CORE, PAYLOAD_KEYS, Manifests, cluster_name_of
from gpufleet.checks.claims import Claim, Use
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.management.client.annotations import is_released, mark_of, owner_mark
from gpufleet.management.client.inventory import Inventory, Listing
from gpufleet.management.client.managed_fields import managers_of
from gpufleet.management.preflight.live_state import LiveState
from gpufleet.values.outputs import stack_name
from gpufleet.values.trees import Json, map_at
from gpufleet.values.wording import first_few, listing

_MOST_OBJECTS_NAMED = 4


@dataclass(frozen=True)
class LiveClaim:
    claim: Claim | Use
    cluster: tuple[str, str]
    """Its namespace and name."""
    item: Json

    def __str__(self) -> str:
        return f"the live cluster {'/'.join(self.cluster)} ({_maker_of(self.item)})"


LiveClaims = Mapping[str, Sequence[LiveClaim]]
"""By subject."""


def check_objects(manifests: Manifests, state: LiveState, at: At) -> None:
    settings = manifests.settings

    def is_ours(item: Json) -> bool:
        if item is state.record:
            return bool(item.get("immutable")) and {"stack", "entry"} <= map_at(item, "data").keys()
        if (item["kind"], item["metadata"]["name"]) not in state.objects:
            return False
        if state.record or (item["kind"], item["metadata"]["name"]) in state.adopting:
            return True
        if mark := mark_of(item):
            return mark == owner_mark(settings.entry)
        # A Secret or ConfigMap gets its mark with its data, and an interrupted run can leave it with neither.
        return "gpufleet" in managers_of(item) or (item["kind"] in PAYLOAD_KEYS and not item.get("data"))

    live = (
        state.listings.get(item.kind, Listing([])).named(settings.namespace, item.name)
        for item in (manifests.cluster, manifests.identity, *manifests.objects)
        if isinstance(item.name, str)
    )
    foreign = {f"{item['kind']} {item['metadata']['name']}": item for item in live if item and not is_ours(item)}
    if foreign:
        names = first_few(list(foreign), _MOST_OBJECTS_NAMED)
        at.error(
            Rule.OWNERSHIP,
            f"the namespace {settings.namespace} already has {listing(names, 'and')} "
            f"({_maker_of(next(iter(foreign.values())))}), which this entry did not make, so nothing was changed. "
            "Set another `clusterName`, or for a pool another name. If that is left over, have its owner delete it. "
            "To take a running cluster over, see `gpufleet import`",
        )


def other_owner(manifests: Manifests, record: Json | None) -> str | None:
    """The refusal for a record that names another stack or entry. After a rename, that may be this one's old name."""
    settings, data = manifests.settings, map_at(record, "data")
    if not record or (data.get("stack"), data.get("entry")) == (stack_name(), settings.entry):
        return None
    return (
        f"the cluster {settings.namespace}/{settings.name} belongs to the entry {data.get('entry')} of the stack "
        f"{data.get('stack')}, as its ConfigMap {record['metadata']['name']} records, so nothing was changed. "
        "Set another `clusterName`. If this entry was renamed, put its name back or, in a program, give it an alias. "
        "To move the cluster here, first let go of it there, with `retainOnDelete`"
    )


def live_claims(inventory: Inventory, provider: Infrastructure, namespace: str) -> LiveClaims:
    """What every cluster of this provider takes in its cloud: in all namespaces or, if that is forbidden, in this."""
    claims: dict[str, list[LiveClaim]] = {}
    for kind, version in {provider.cluster_kind: provider.api_version, "Cluster": CORE}.items():
        listed = inventory.everywhere(version, kind) or inventory.within(namespace, {kind: version}).get(kind)
        for item in listed.items if listed else ():
            for claim in provider.claims_of(item):
                cluster = item["metadata"]["namespace"], cluster_name_of(item)
                claims.setdefault(claim.subject, []).append(LiveClaim(claim, cluster, item))
    return claims


def check_claims(
    manifests: Manifests, claims: LiveClaims, declared: Collection[tuple[str, str]], at: At, *, is_new: bool
) -> None:
    """`declared` are the clusters of this stack's file, which have been checked against each other already.

    A cluster that is live only gets warnings: its owner must stay able to edit it, and it may have been there first.
    """
    settings, reported = manifests.settings, set(declared)
    for ours in manifests.claims:
        for theirs in claims.get(ours.subject, ()):
            if theirs.cluster in reported or (isinstance(ours, Use) and isinstance(theirs.claim, Use)):
                continue
            reported.add(theirs.cluster)
            if isinstance(ours, Use):
                ours.waivers.doubt(at.network, Rule.SHARED_NETWORK, ours.warning(str(theirs)))
            elif isinstance(theirs.claim, Use):
                at.network.warn(Rule.SHARED_NETWORK, f"{theirs} uses {ours.subject}, and must go before this cluster")
            else:
                report = at.error if is_new else at.warn
                report(Rule.OWNERSHIP, f"{ours.subject} also belongs to {theirs}; {ours.fix}")
                if is_new and mark_of(theirs.item) == owner_mark(settings.entry):
                    keys = ("namespace", "clusterName")
                    was, now = theirs.cluster, (settings.namespace, settings.name)
                    check_identity(dict(zip(keys, was, strict=True)), dict(zip(keys, now, strict=True)), at)


def removed_makers(
    inventory: Inventory, claims: LiveClaims, declared: Collection[tuple[str, str]], users: Mapping[str, str]
) -> Iterator[str]:
    """Refusals, for the live clusters of this stack that its file has dropped, and whose network is still used.

    `users` names an entry of the file for each subject that one uses.
    """

    def is_removed(each: LiveClaim) -> bool:
        if each.cluster in declared or is_released(each.item):
            return False
        namespace, name = each.cluster
        records = inventory.within(namespace, {"ConfigMap": "v1"}).get("ConfigMap", Listing([]))
        recorded = map_at(records.named(namespace, f"{name}-identity"), "data").get("stack")
        return stack_name() in (recorded, mark_of(each.item).partition("::")[0])

    for subject, on_it in claims.items():
        others = [each for each in on_it if isinstance(each.claim, Use)]
        for maker in on_it if others or subject in users else ():
            if isinstance(maker.claim, Claim) and is_removed(maker):
                staying = (str(each) for each in others if not is_removed(each))
                if user := users.get(subject) or next(staying, None):
                    yield f"the file no longer has {'/'.join(maker.cluster)}, and {maker.claim.refusal(user)}"


def _maker_of(item: Json) -> str:
    if is_released(item):
        return "let go of by its stack"
    stack, _, entry = mark_of(item).partition("::")
    if stack:
        return f"of the entry {entry} in the stack {stack}"
    return f"written by {listing(managers_of(item)[:3] or ['an unknown client'], 'and')}"
