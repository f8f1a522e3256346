"""What the steward sees of one worker, and the steps that it can take."""

from dataclasses import dataclass
from datetime import datetime

from gpufleet.steward import names
from gpufleet.steward.objects import Json, condition_of, is_outdated, labels_of, seconds_between, status_of

# A health check that is off says nothing, so a Node that has not been ready for this long counts as dead too.
_DEAD_SECONDS = 600


@dataclass(frozen=True)
class Step:
    """One write to one object."""

    kind: str
    name: str
    why: str
    patch: Json | None
    """None deletes the object."""


@dataclass(frozen=True)
class Worker:
    """A Machine of a pool, with what belongs to it."""

    machine: Json
    machine_set: Json
    """Empty if it has gone."""
    node: Json
    """Empty until the Machine has a Node."""
    is_busy: bool
    """Whether it holds a Job's Pod that has not ended."""

    @property
    def name(self) -> str:
        """The Machine's name."""
        return str(self.machine["metadata"]["name"])

    @property
    def waits_for_jobs(self) -> bool:
        """Whether its pool asks for that. A Machine that is being deleted keeps its labels, so its set is asked."""
        return names.WAITS_FOR_JOBS in labels_of(
            self.machine_set["spec"]["template"] if self.machine_set else self.machine
        )

    @property
    def is_deleted(self) -> bool:
        """Whether Cluster API has begun to drain and remove it."""
        return "deletionTimestamp" in self.machine["metadata"]

    @property
    def is_outdated(self) -> bool:
        """Whether a rollout is going to replace it."""
        return is_outdated(self.machine)

    @property
    def is_ready(self) -> bool:
        """Whether it has a Node that says so."""
        return status_of(self.node, "Ready") == "True"

    def is_broken(self, now: datetime) -> bool:
        """Whether it is dead, or has failed its health check for any other reason, such as a GPU fault."""
        if status_of(self.machine, "HealthCheckSucceeded") == "False":
            return True
        since = condition_of(self.node, "Ready").get("lastTransitionTime")
        return bool(not self.is_ready and since and seconds_between(since, now) > _DEAD_SECONDS)

    def annotate(self, key: str, value: str | None, why: str) -> Step:
        """Returns the step that sets an annotation of the Machine or, with None, removes it."""
        return Step("Machine", self.name, why, {"metadata": {"annotations": {key: value}}})

    def patch_node(self, patch: Json, why: str) -> Step:
        """Returns a step that fails if the Node has changed since it was read, so that it undoes nobody's edit."""
        seen = self.node["metadata"]
        metadata = patch.get("metadata", {}) | {"resourceVersion": seen["resourceVersion"]}
        return Step("Node", seen["name"], why, patch | {"metadata": metadata})
