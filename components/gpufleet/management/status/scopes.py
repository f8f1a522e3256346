"""Which parts of a cluster must be finished: all for `status`, and for `pulumi up` those that it has changed."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpufleet.capi.scaling import size_of
from gpufleet.management.client.snapshot import Snapshot, condition, is_paused
from gpufleet.values.trees import Json, list_at, map_at, value_at

# A change at any of these paths, of a MachineDeployment or of a control plane, replaces its machines.
_ROLLING = (
    "spec.version",
    "spec.kubeadmConfigSpec",
    "spec.machineTemplate.spec.infrastructureRef",
    "spec.template.spec.version",
    "spec.template.spec.infrastructureRef",
    "spec.template.spec.bootstrap",
    "spec.template.spec.failureDomain",
    "spec.rollout.after",
)


class Scope:
    """The whole cluster, with every machine that it should have."""

    covers_missing = True
    """Whether an object that does not exist counts. A run cannot wait for one, since `--target` has left it out."""

    def covers(self, item: Json) -> bool:
        """Whether an object's controller must have caught up with it."""
        return True

    def covers_manifest(self, name: str, content: str) -> bool:
        """Whether a ClusterResourceSet must have applied the manifest of this hash."""
        return True

    def machines_owed(self, owner: Json, machines: Sequence[Json]) -> int | None:
        """Returns how many machines of a pool or a control plane must be available, or None if they do not count."""
        return _replicas(owner)


@dataclass(frozen=True)
class Changed(Scope):
    """What differs from an earlier snapshot. A machine that was lacking then is not owed now."""

    before: Snapshot | None
    """None for a cluster that did not exist."""
    covers_missing = False

    def covers(self, item: Json) -> bool:
        was = self._earlier(item)
        if was and is_paused(was):
            return False
        return not was or was["metadata"]["generation"] != item["metadata"]["generation"]

    def covers_manifest(self, name: str, content: str) -> bool:
        return not self.before or self.before.resource_sets.get(name, {}).get("hash") != content

    def machines_owed(self, owner: Json, machines: Sequence[Json]) -> int | None:
        # Any machine above this is the autoscaler's to get.
        fewest, wanted = _fewest(owner), _replicas(owner)
        if not (was := self._earlier(owner)):
            return min(fewest, wanted)
        if is_paused(was):
            return None
        available = value_at(was, "status.availableReplicas", 0)
        if any(value_at(was, path) != value_at(owner, path) for path in _ROLLING):
            return min(max(fewest, available), wanted)
        has_shrunk = wanted == fewest < _replicas(was) and _size_is_fixed(owner)
        added = max(0, fewest - _replicas(was)) if fewest != _fewest(was) else 0
        return min(available + added, wanted) if added or has_shrunk else None

    def _earlier(self, item: Json) -> Json | None:
        return self.before.same_as(item) if self.before else None


@dataclass(frozen=True)
class Recent(Scope):
    """What an earlier run changed so lately that it would still be waiting, had it not been cut short."""

    before: Snapshot
    """From before this run's own edits."""
    seconds: int
    covers_missing = False

    def covers(self, item: Json) -> bool:
        if is_paused(item):
            return False
        entries = list_at(self.before.same_as(item), "metadata.managedFields")
        edits = [each for each in entries if each.get("operation") == "Apply"]
        return any(
            self.before.seconds_since(each["time"]) < self.seconds for each in edits if "subresource" not in each
        )

    def covers_manifest(self, name: str, content: str) -> bool:
        return False

    def machines_owed(self, owner: Json, machines: Sequence[Json]) -> int | None:
        if not self.covers(owner):
            return None
        dead = [machine for machine in machines if _has_failed(machine)]
        return min(_fewest(owner), _replicas(owner)) - len(dead)


def _has_failed(machine: Json) -> bool:
    is_silent = value_at(machine, "status.nodeRef") and condition(machine, "NodeReady").get("status") != "True"
    return bool(is_silent) or condition(machine, "HealthCheckSucceeded").get("status") == "False"


def _replicas(owner: Json) -> int:
    return int(owner["spec"].get("replicas", 0))


def _fewest(owner: Json) -> int:
    return size_of(owner["spec"], map_at(owner, "metadata.annotations")).min


def _size_is_fixed(owner: Json) -> bool:
    return not size_of(owner["spec"], map_at(owner, "metadata.annotations")).autoscaled
