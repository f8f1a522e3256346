"""Takes a node out of its health check for as long as that would judge it wrongly."""

from collections.abc import Iterator, Sequence

from gpufleet.steward import names
from gpufleet.steward.objects import annotations_of, status_of
from gpufleet.steward.workers import Step, Worker

_SKIP_HEALTH_CHECK = "cluster.x-k8s.io/skip-remediation"
_OURS = "gpufleet: "


def spare_nodes(pool: Sequence[Worker]) -> Iterator[Step]:
    """Spares two kinds of node. A dead one is never spared.

    - Every node of a pool in which all have a GPU fault. That fault is in the driver or the workload, and new nodes
      would get it too. A check's own limit cannot tell this, since it is a fixed number for one zone.
    - A healthy node that waits for a Job. A check counts any node that is being deleted as unhealthy, and with too
      many of those it repairs no other.
    """
    alive = [worker for worker in pool if worker.is_ready]
    is_whole_pool = len(alive) > 1 and all(status_of(worker.node, names.GPU_FAULT) == "True" for worker in alive)
    for worker in pool:
        reason = None
        if is_whole_pool and worker.is_ready:
            reason = "every node of its pool has a GPU fault"
        elif worker.is_deleted and worker.is_busy and worker.waits_for_jobs and _reports_no_trouble(worker):
            reason = "it is healthy, and only waits for a Job"
        mark = annotations_of(worker.machine).get(_SKIP_HEALTH_CHECK)
        if reason and mark is None:
            yield worker.annotate(_SKIP_HEALTH_CHECK, _OURS + reason, reason)
        elif not reason and mark and mark.startswith(_OURS):
            yield worker.annotate(_SKIP_HEALTH_CHECK, None, "its health check may judge it again")


def _reports_no_trouble(worker: Worker) -> bool:
    """By convention, every condition of a Node but `Ready` names a problem."""
    conditions = worker.node.get("status", {}).get("conditions", [])
    return [condition["type"] for condition in conditions if condition["status"] == "True"] == ["Ready"]
