"""Keeps the fields that someone added to one of our objects with kubectl.

Whenever Pulumi's provider updates an object, it first takes over every field that kubectl set, and then removes those
that we do not send. So we send them along. From then on the API server counts them as ours, and an annotation records
that they are not.
"""

import json
from functools import partial

from gpufleet.checks.plain_secrets import redacted
from gpufleet.management.client.annotations import REVISION
from gpufleet.management.client.field_paths import FieldPath, field_at, paths_in, with_field_of
from gpufleet.values.outputs import as_secret, is_output
from gpufleet.values.trees import Json, list_at, map_at, with_item

ADDED_BY_HAND = "gpufleet/added-by-hand"
OUR_MANAGERS = ("gpufleet", "pulumi-kubernetes")
"""The provider's own manager, whose name has a random end, applies the empty shells of Secrets and ConfigMaps."""
_TAKEN_OVER = ("kubectl", "before-first-apply")
_ANNOTATIONS = ("f:metadata", "f:annotations")
_BOOKKEEPING = ("f:kubectl.kubernetes.io/", "f:gpufleet/", "f:pulumi.com/")
# An autoscaled pool's size is the autoscaler's, whoever set it last.
_NEVER_KEPT = (("f:spec", "f:replicas"), ("f:status",), ("f:metadata", "f:ownerReferences"))


def recorded_in(live: Json) -> list[FieldPath]:
    """Returns the fields that the last run sent along."""
    return [tuple(path) for path in json.loads(map_at(live, "metadata.annotations").get(ADDED_BY_HAND, "[]"))]


def added_fields(body: Json, live: Json) -> list[FieldPath]:
    """Returns the fields of a live object that were added by hand, and that our body for it does not have."""
    ours: set[FieldPath] = set()
    by_hand: set[FieldPath] = set()
    for entry in list_at(live, "metadata.managedFields"):
        paths = set(paths_in(entry.get("fieldsV1", {})))
        if entry["manager"].startswith(OUR_MANAGERS):
            ours |= paths
        # Whoever wrote our revision has put a whole older copy back, whose fields are an earlier file's.
        elif (
            entry["manager"].startswith(_TAKEN_OVER)
            and not entry.get("subresource")
            and (*_ANNOTATIONS, f"f:{REVISION}") not in paths
        ):
            by_hand |= paths
    added = (by_hand - ours) | (ours & set(recorded_in(live)))
    return sorted(path for path in added if _can_be_kept(path, added, body, live))


def with_added_fields(body: Json, live: Json) -> Json:
    """Returns our body for an object, with the fields that were added by hand and with the record of them."""
    if not (paths := added_fields(body, live)):
        return body
    for path in paths:
        body = with_field_of(live, body, path, partial(_as_sent, path))
    return dict(with_item(body, ("metadata", "annotations", ADDED_BY_HAND), json.dumps(paths)))


def _can_be_kept(path: FieldPath, added: set[FieldPath], body: Json, live: Json) -> bool:
    if path[:2] == _ANNOTATIONS and path[-1].startswith(_BOOKKEEPING):
        return False
    if any(path[: len(never)] == never for never in _NEVER_KEPT):
        return False
    if field_at(live, path) is None or field_at(body, path) is not None:
        return False
    for depth, step in enumerate(path[:-1], 1):
        ours = field_at(body, path[:depth])
        # A field that was added to an item of ours goes with that item.
        is_dropped_item = step.startswith("k:") and ours is None and not _is_added_item(path[:depth], added)
        if is_output(ours) or is_dropped_item:
            return False
    return True


def _is_added_item(item: FieldPath, added: set[FieldPath]) -> bool:
    return all((*item, f"f:{key}") in added for key in json.loads(item[-1][2:]))


def _as_sent(path: FieldPath, value: object) -> object:
    """A field that we send shows in a diff, so one that looks like a secret is sent as one."""
    return value if redacted(value, path[-1][2:]) == value else as_secret(value)
