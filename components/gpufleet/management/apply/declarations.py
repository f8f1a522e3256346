"""Decides how each of a cluster's objects is declared to Pulumi, in view of what is live. It registers nothing."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from gpufleet.capi.marks import from_annotation, to_annotation
from gpufleet.capi.node_sets import MARK
from gpufleet.capi.objects import ADOPTED, FIELD_MANAGER, FORCE, PAYLOAD_KEYS, Deletion, KubeObject, Manifests
from gpufleet.checks.names import version_in
from gpufleet.management.apply.zone_moves import TAKES_OVER, Move, zone_moves
from gpufleet.management.client.added_fields import with_added_fields
from gpufleet.management.client.annotations import (
    DELETED_FIRST,
    MADE_AT,
    OWNER,
    REVISION,
    content_digest,
    released_mark,
    secret_data,
)
from gpufleet.management.preflight.live_state import LiveState
from gpufleet.values.outputs import as_output, is_output, when_known, without_secrets
from gpufleet.values.trees import Json, digest, list_at, map_at, value_at, with_value

_ALLOWS_LOWER_VERSION = "unsafe.topology.cluster.x-k8s.io/disable-update-version-check"
_MARK_PATH = f"metadata.annotations.{MARK}"
_REVISION_PATH = f"metadata.annotations.{REVISION}"


@dataclass(frozen=True)
class Fallback:
    """What an object is given if this run does not apply all that its new machines need, as under `--target`."""

    templates: Sequence[KubeObject]
    """The new ones that it is about to refer to."""
    needs_upgrade: bool
    """Whether it is a pool whose version would be ahead of the control plane that runs."""
    values: Json
    """By dotted path: its live version, templates and mark, and the revision that goes with them."""


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """One object, with all that Pulumi must be told of it."""

    item: KubeObject
    body: Json
    payload: Json | None = None
    """For a Secret or a ConfigMap, the patch that holds its data. `body` is then the empty object."""
    after: Sequence[KubeObject] = ()
    after_filled: Sequence[KubeObject] = ()
    """The other zones of its pool, which must have all their nodes before this one may shrink."""
    deletes_first: Deletion | None = None
    fallback: Fallback | None = None
    is_protected: bool | None = None
    is_retained: bool = False
    is_remade: bool = False
    """Whether it must be created again, although Pulumi's state may have it."""
    is_deleted_with_cluster: bool = False
    is_owned_by_record: bool = False
    """Whether the garbage collector removes it with the identity record."""
    has_secret_metadata: bool = False


def declarations(cluster: Manifests, live: LiveState | None, *, owner: str, now: int) -> list[Declaration]:
    """Returns a declaration for each object, after those that it depends on.

    `live` is None in a run that writes to no server. `owner` is this entry's mark, and `now` the time in seconds.
    """
    moves = zone_moves(cluster, live) if live else []
    move_of = {item: move for move in moves for item in (*move.shrinking, *move.filling)}
    if live and cluster.settings.is_retained:
        owner = released_mark(live.record) or owner
    ordered = sorted(cluster.objects, key=lambda item: item in move_of and item in move_of[item].shrinking)
    return [_declaration(item, cluster, live, move_of.get(item), owner, now) for item in ordered]


def is_protected(cluster: Manifests, live: LiveState | None) -> bool:
    """Whether this run protects the cluster.

    A run that adopts can end with only some of the objects in its state, which no destroy could delete in order. So it
    protects them whatever the file says.
    """
    return cluster.settings.protected or bool(live and live.adopting)


def is_ahead(item: KubeObject, live: LiveState) -> bool:
    """Whether an object is a pool that moves to a version which some machine of the control plane does not run."""
    if item.kind != "MachineDeployment" or not live.baseline.versions:
        return False
    was, wanted = (version_in(str(value_at(side, "spec.template.spec.version"))) for side in (live.of(item), item.body))
    return bool(wanted and was != wanted and min(live.baseline.versions) < wanted)


def _declaration(
    item: KubeObject, cluster: Manifests, live: LiveState | None, move: Move | None, owner: str, now: int
) -> Declaration:
    settings = cluster.settings
    is_adopted = ADOPTED in item.body["metadata"]["annotations"]
    annotations = _annotations(item, live, owner, now) if live else {}
    earlier_move = map_at(live and live.of(item), "metadata.annotations").get(TAKES_OVER)
    if takes_over := move.mark if move and item in move.filling else earlier_move:
        annotations[TAKES_OVER] = takes_over
    # The engine pays for each edge, and orders by the whole chain. So an edge that another one implies is left out.
    implied = {indirect for earlier in item.after for indirect in earlier.after}
    body = with_value(item.body, "metadata.annotations", item.body["metadata"]["annotations"] | annotations)
    # The provider takes nothing over for a patch, and an adoption sends what is live in any case.
    if (
        live
        and (found := live.of(item))
        and item.kind not in PAYLOAD_KEYS
        and (item.kind, item.name) not in live.adopting
    ):
        body = with_added_fields(body, found)
    declaration = Declaration(
        item=item,
        body=body,
        after=[earlier for earlier in item.after if earlier not in implied],
        after_filled=move.filling if move and item in move.shrinking else (),
        deletes_first=_deletion(item, live),
        fallback=_fallback(item, live, now) if live else None,
        is_retained=settings.is_retained,
        is_remade=bool(live and live.lacks(item)),
        # kubectl keeps a copy of the whole object in an annotation, with any secret that is in it.
        has_secret_metadata=is_adopted,
    )
    if item.kind in PAYLOAD_KEYS:
        return _with_payload_apart(declaration, live, annotations, now)
    if item.is_template:
        # After a failed rollout is reverted, Pulumi would delete the replaced template: the one that is in use again.
        # So old templates stay until their owner goes. An adopted one has the Cluster as its first owner, which the
        # provider would compare with ours for ever.
        is_remade = declaration.is_remade or item.deletes_first is not None
        return dataclasses.replace(
            declaration, is_retained=True, is_owned_by_record=not is_adopted, is_remade=is_remade
        )
    # Machines are protected from the moment that they are declared, for a run that ends before its guard does.
    protected = is_protected(cluster, live)
    if item.kind in ("Cluster", "KubeadmControlPlane", settings.infrastructure.cluster_kind):
        # To give an adoption up, its protection is lifted by hand, and its objects must then stay.
        is_retained = settings.is_retained or (settings.is_adopted and protected)
        return dataclasses.replace(declaration, is_protected=protected, is_retained=is_retained)
    # A destroy leaves the pools to the Cluster, whose deletion drains no node and so waits for no Job. That also guards
    # a protected cluster's pools, which could never be removed if they were protected themselves.
    return dataclasses.replace(declaration, is_deleted_with_cluster=item.kind == "MachineDeployment")


def _with_payload_apart(declaration: Declaration, live: LiveState | None, ours: Json, now: int) -> Declaration:
    """Splits a Secret or a ConfigMap into an empty object, and a patch that holds its data.

    The provider replaces such an object when its data changes, and deleting a Secret that a controller holds a
    finalizer on would hang. A patch it updates in place.
    """
    item = declaration.item
    shell, key = dict(item.body), PAYLOAD_KEYS[item.kind]
    annotations = dict(shell["metadata"]["annotations"])
    # Server-side apply drops the fields that a manager stops sending, so the two need different managers.
    manager = {FIELD_MANAGER: annotations.pop(FIELD_MANAGER)}
    # The empty object has no revision. This changes only when it must be made again.
    if live and (
        made_at := str(now) if live.lacks(item) else map_at(live.of(item), "metadata.annotations").get(MADE_AT)
    ):
        annotations[MADE_AT] = made_at
    metadata = {"name": item.name, "namespace": shell["metadata"]["namespace"], "annotations": manager | ours}
    payload = {"apiVersion": "v1", "kind": item.kind, "metadata": metadata, key: shell.pop(key)}
    return dataclasses.replace(
        declaration, body=with_value(shell, "metadata.annotations", annotations), payload=payload
    )


def _annotations(item: KubeObject, live: LiveState, owner: str, now: int) -> Json:
    # The file wins over an edit by hand, once the object is known to be ours.
    annotations: Json = {OWNER: owner, REVISION: _revision(item, item.body, live, now), FORCE: "true"}
    was, wanted = (version_in(str(value_at(each, "spec.topology.version"))) for each in (live.of(item), item.body))
    if was and wanted and wanted < was:
        # `check_edit` lets a lower version through only if no node runs a higher one.
        annotations[_ALLOWS_LOWER_VERSION] = ""
    if deletion := _deletion(item, live):
        annotations[DELETED_FIRST] = to_annotation(dataclasses.asdict(deletion))
    return annotations


def _deletion(item: KubeObject, live: LiveState | None) -> Deletion | None:
    """Returns what this run deletes before an object, or what an earlier one did, whose step stays in the state."""
    earlier = from_annotation(map_at(live and live.of(item), "metadata.annotations").get(DELETED_FIRST))
    is_whole = isinstance(earlier, dict) and earlier.keys() == {each.name for each in dataclasses.fields(Deletion)}
    return item.deletes_first or (Deletion(**earlier) if is_whole else None)


def _revision(item: KubeObject, body: Json, live: LiveState, now: int) -> object:
    def revision(known: Json) -> str:
        wanted = content_digest(known["body"])
        found = live.objects.get((item.kind, known["name"]))
        if not found or "deletionTimestamp" in found["metadata"]:
            # The state may hold any earlier revision of an object that has gone, and none has this time.
            return f"{wanted}-{now if live.exists else 0}"
        applied = str(map_at(found, "metadata.annotations").get(REVISION, ""))
        is_current = applied.startswith(f"{wanted}-") and secret_data(found) == known["secret"]
        return applied if is_current else f"{wanted}-{_moment_of(found)}"

    parts = {"name": item.name, "body": without_secrets({**body, "stringData": None}), "secret": body.get("stringData")}
    result = when_known(parts, revision)
    return as_output(result).unsecret(result) if is_output(result) else result


def _moment_of(live: Json) -> str:
    """Returns a digest that no earlier form of this object had, not even one that has been put back from a copy.

    A preview and its `up` must agree on it, so it leaves out what each change of status would move.
    """
    metadata = live["metadata"]
    writers = [
        [entry["manager"], entry.get("time")] for entry in list_at(metadata, "managedFields") if _has_revision(entry)
    ]
    version = metadata.get("generation") or metadata.get("resourceVersion")
    return digest([metadata.get("uid"), version, map_at(metadata, "annotations").get(REVISION), writers])


def _has_revision(entry: Json) -> bool:
    return f"f:{REVISION}" in map_at(entry, "fieldsV1.f:metadata.f:annotations")


def _fallback(item: KubeObject, live: LiveState, now: int) -> Fallback | None:
    found = live.of(item)
    new = [template for template in item.after if template.is_template and not live.of(template)]
    needs_upgrade = is_ahead(item, live)
    if not (found and item.rolling and (new or needs_upgrade)):
        return None
    values = {path: value_at(found, path) for path in (*item.rolling, _MARK_PATH)}
    body = item.body
    for path, value in values.items():
        body = with_value(body, path, value)
    return Fallback(new, needs_upgrade, values | {_REVISION_PATH: _revision(item, body, live, now)})
