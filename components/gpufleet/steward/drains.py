"""Ends a drain's wait for Jobs.

The cluster's MachineDrainRule makes a drain wait until each Pod of a Job has gone. That alone keeps Jobs safe, even
while the steward is down. But a Pod that has ended stays until its Job is deleted, and the rule knows nothing of
broken nodes. In both cases the drain would wait for ever.
"""

from collections.abc import Iterator
from datetime import datetime

from gpufleet.steward import names
from gpufleet.steward.objects import annotations_of, labels_of, seconds_between
from gpufleet.steward.workers import Step, Worker

_SKIP_DRAIN = "machine.cluster.x-k8s.io/exclude-node-draining"
# The Pods of a broken node get this long to stop. After that, no disruption budget keeps the node.
_GRACE_SECONDS = 120


def finish_drain(worker: Worker, now: datetime) -> Iterator[Step]:
    """Yields what lets a Machine's drain go on, if there is no running Job left to wait for."""
    labels = labels_of(worker.machine)
    if not worker.is_deleted or names.WAITS_FOR_JOBS not in labels:
        return
    if names.EVICT not in labels and (why := _why_not_to_wait(worker, now)):
        yield Step("Machine", worker.name, why, {"metadata": {"labels": {names.EVICT: "true"}}})
    is_overdue = seconds_between(worker.machine["metadata"]["deletionTimestamp"], now) > _GRACE_SECONDS
    if worker.is_broken(now) and is_overdue and _SKIP_DRAIN not in annotations_of(worker.machine):
        yield worker.annotate(_SKIP_DRAIN, "true", "it is broken, and its drain has had its time")


def _why_not_to_wait(worker: Worker, now: datetime) -> str | None:
    if worker.is_broken(now):
        return "it is broken, so its Jobs are evicted"
    if not worker.waits_for_jobs:
        return "its pool no longer waits for Jobs"
    # Until the Node is cordoned, a new Job could still arrive.
    if not worker.is_busy and worker.node.get("spec", {}).get("unschedulable"):
        return "no Job runs on it"
    return None
