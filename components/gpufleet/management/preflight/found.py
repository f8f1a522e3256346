"""What a management cluster held of one cluster when a run began, and what must be applied in view of that.

Pulumi compares a program with its state, and an interrupted run leaves that state behind what is live. So each object
carries a revision: a digest of what we applied, and a counter. If the live digest is not the one that we want, the
counter goes up, which Pulumi sees as a change whatever its state says.
"""

import base64
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from gpufleet.capi.diff.machine_sets import deployments_by_pool
from gpufleet.capi.objects import FORCE, KubeObject, Manifests, essence
from gpufleet.capi.scaling import size_of
from gpufleet.checks.names import version_in
from gpufleet.machines.changes import shrinks
from gpufleet.machines.sizes import Size
from gpufleet.values.outputs import as_output, is_output, stack_name, when_known, without_secrets
from gpufleet.values.trees import Json, digest, map_at, value_at

OWNER, REVISION, MADE_AT = "gpufleet/owner", "gpufleet/revision", "gpufleet/made-at"
ADOPTED = "gpufleet/adopted"
_RELEASED = "released-by-"
_ALLOWS_LOWER_VERSION = "unsafe.topology.cluster.x-k8s.io/disable-update-version-check"


@dataclass(frozen=True)
class Found:
    record: Json | None
    """The live identity record."""
    objects: Mapping[tuple[str, str], Json]
    """By kind and name, the other live objects that gpufleet made for a cluster of this name."""
    listed: Collection[str]
    """The kinds that could be read. Of any other, nothing is known."""
    edited_unmarked: Collection[tuple[str, str]] = ()
    """Objects from before there were revisions, which were edited by hand. To mark one would undo that edit."""
    adopting: Collection[tuple[str, str]] = ()
    """Those of `objects` that are someone else's until this run applies them."""

    @property
    def exists(self) -> bool:
        return bool(self.record or self.objects)

    def live(self, item: KubeObject) -> Json | None:
        found = self.objects.get((item.kind, item.name)) if isinstance(item.name, str) else None
        return None if not found or "deletionTimestamp" in found["metadata"] else found

    def lacks(self, item: KubeObject) -> bool:
        """Whether an object is certainly missing from a cluster that exists. Pulumi's state may still have it."""
        return self.exists and item.kind in self.listed and isinstance(item.name, str) and not self.live(item)

    def annotations(self, item: KubeObject, body: Json, owner: str) -> Json:
        """Those to add to an object. `body` is the item's as it will be applied."""
        if isinstance(item.name, str) and (item.kind, item.name) in self.edited_unmarked:
            return {}
        live = self.live(item)
        # The file wins over an edit by hand, once the object is known to be ours.
        annotations: Json = {OWNER: owner, REVISION: self._revision(item, body), FORCE: "true"}
        was, now = (version_in(str(value_at(each, "spec.topology.version"))) for each in (live, body))
        if was and now and now < was:
            # `check_edit` lets a lower version through only if no node runs a higher one.
            annotations[_ALLOWS_LOWER_VERSION] = ""
        return annotations

    def made_at(self, item: KubeObject) -> str | None:
        """For the empty shell of a Secret or ConfigMap, a value that changes only when it must be made again."""
        return (
            str(int(time.time())) if self.lacks(item) else map_at(self.live(item), "metadata.annotations").get(MADE_AT)
        )

    def shrinking(self, manifests: Manifests) -> dict[KubeObject, list[KubeObject]]:
        """Each MachineDeployment that shrinks, with those of the same pool that must be full before it may."""
        items = {item.name: item for item in manifests.objects if item.kind == "MachineDeployment"}

        def size(body: Json) -> Size:
            return size_of(body["spec"], map_at(body, "metadata.annotations"))

        waits: dict[KubeObject, list[KubeObject]] = {}
        for bodies in deployments_by_pool(manifests.settings.name, manifests.bodies).values() if self.exists else ():
            zones = {item: self.live(item) for item in (items[body["metadata"]["name"]] for body in bodies)}
            shrinking = [item for item, live in zones.items() if live and shrinks(size(live), size(item.body))]
            # This goes by the machines that run, so that the retry of a move that timed out waits again.
            short = [
                item
                for item, live in zones.items()
                if item not in shrinking and value_at(live, "status.availableReplicas", 0) < size(item.body).min
            ]
            waits |= dict.fromkeys(shrinking if short else (), short)
        return waits

    def _revision(self, item: KubeObject, body: Json) -> object:
        def revision(known: Json) -> str:
            wanted = content_digest(known["body"])
            live = self.objects.get((item.kind, known["name"]))
            if not live or "deletionTimestamp" in live["metadata"]:
                # The state may hold any earlier counter of an object that has gone, and the time is above them all.
                return f"{wanted}-{int(time.time()) if self.exists else 0}"
            applied, _, counter = map_at(live, "metadata.annotations").get(REVISION, "").partition("-")
            is_current = applied == wanted and secret_data(live) == known["secret"]
            return f"{wanted}-{(int(counter) if counter.isdecimal() else 0) + (not is_current)}"

        parts = {
            "name": item.name,
            "body": without_secrets({**body, "stringData": None}),
            "secret": body.get("stringData"),
        }
        result = when_known(parts, revision)
        return as_output(result).unsecret(result) if is_output(result) else result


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
