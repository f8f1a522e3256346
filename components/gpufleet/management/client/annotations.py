"""The annotations in which a run records, on each object, whose it is and what was applied to it.

Pulumi compares a program with its state, and an interrupted run leaves that state behind what is live. So each object
carries a revision: a digest of what we applied, and a token. If the live digest is not the one that we want, the
token is a new one, which Pulumi sees as a change whatever its state says.
"""

import base64

from gpufleet.capi.objects import essence
from gpufleet.values.outputs import stack_name
from gpufleet.values.trees import Json, digest, map_at, value_at

OWNER, REVISION, MADE_AT = "gpufleet/owner", "gpufleet/revision", "gpufleet/made-at"
DELETED_FIRST = "gpufleet/deleted-first"
"""Names the object that was deleted to make way for this one, so that later runs declare the same step."""
_RELEASED = "released-by-"


def owner_mark(entry: str) -> str:
    return f"{stack_name()}::{entry}"


def released_mark(record: Json | None) -> str | None:
    """The mark of an object that its stack will leave running. It is still that stack's while this record lasts."""
    return f"{_RELEASED}{value_at(record, 'metadata.uid')}" if record else None


def mark_of(item: Json) -> str:
    return str(map_at(item, "metadata.annotations").get(OWNER, ""))


def is_released(item: Json) -> bool:
    return mark_of(item).startswith(_RELEASED)


def content_digest(body: Json) -> str:
    """A Secret's data is left out, since a short digest of a weak password can be reversed. It is compared directly."""
    return digest({**essence(body), "stringData": None})


def is_applied(body: Json, live: Json) -> bool:
    return str(map_at(live, "metadata.annotations").get(REVISION)).startswith(content_digest(body))


def secret_data(live: Json) -> Json | None:
    if live["kind"] != "Secret":
        return None
    return {key: base64.b64decode(value).decode(errors="replace") for key, value in map_at(live, "data").items()}
