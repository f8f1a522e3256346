"""Decides how many flex-start VMs an edit orders. `replicas` is the group's size, so it is never more than it lacks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gpufleet.gcp.compute_client import Compute
from gpufleet.gcp.links import project_in

QUEUED = ("CREATING", "ACCEPTED")
"""The states of a resize request that still waits for its VMs."""


@dataclass(frozen=True)
class Batch:
    """What one version of the file has ordered."""

    size: int
    text: str | None
    """The file's `batch`."""
    amount: int
    """The VMs that its resize request asks for. With 0 it has none."""
    serial: int = 0
    cancels: Sequence[str] = ()
    """The names of the queued requests that it takes the place of."""

    def is_for(self, size: int, text: str | None) -> bool:
        """Whether a file with this size and `batch` asks for nothing new. Removing the text is no edit."""
        return size == self.size and text in (None, self.text)


@dataclass(frozen=True)
class GroupLink:
    """A group manager, by its self link."""

    link: str

    @property
    def collection(self) -> str:
        """How the names of its clients start."""
        return "RegionInstanceGroupManager" if "/regions/" in self.link else "InstanceGroupManager"

    @property
    def names(self) -> dict[str, str]:
        """The arguments that name it in each call."""
        *_, scope, place, _, group = self.link.split("/")
        return {"project": str(project_in(self.link)), scope.removesuffix("s"): place, "instance_group_manager": group}


@dataclass(frozen=True)
class LiveGroup:
    """What Google has of a group."""

    running: int
    queued: dict[str, int]
    """By name, the size of each of our requests that still waits."""
    last_asked: int | None
    """The size of our newest request, if Google still has it."""

    @classmethod
    def read(cls, compute: Compute, group: GroupLink, entry: str) -> "LiveGroup":
        """Asks Google. A request that someone made by hand is left out."""
        requests = compute.listing(f"{group.collection}ResizeRequests", **group.names)
        ours = [each for each in requests if re.fullmatch(rf"{entry}(-[0-9]+)?-[0-9a-f]{{7}}", each.name)]
        newest = max(ours, key=lambda request: request.creation_timestamp, default=None)
        manager = compute.get(f"{group.collection}s", **group.names)
        queued = {request.name: request.resize_by for request in ours if request.state in QUEUED}
        return cls(
            # Google counts a request's VMs in the target size from the moment that it is made.
            running=max(0, manager.target_size - sum(queued.values())) if manager else 0,
            queued=queued,
            last_asked=newest.resize_by if newest else None,
        )


def next_batch(size: int, text: str | None, last: Batch | None, live: LiveGroup) -> Batch:
    """Returns the batch for the file's size and text. `last` is None if no run has stored one."""
    if not last:
        asked = size if live.last_asked is None else live.last_asked
        last = Batch(asked, None, asked)
    if last.is_for(size, text):
        return last
    lacking = max(0, size - live.running)
    batch = Batch(size, text or last.text, lacking, last.serial + 1, sorted(live.queued))
    if list(live.queued.values()) == [lacking]:
        # That request keeps its place in the queue.
        return replace(batch, amount=0, cancels=())
    is_only_lower = size < last.size and batch.text == last.text
    return replace(batch, amount=0) if is_only_lower and not live.queued else batch
