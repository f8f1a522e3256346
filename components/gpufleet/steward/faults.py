"""Keeps a health check from replacing a pool whose every node has a GPU fault.

Such a fault is in the driver or the workload, and new nodes would get it too. A health check's own limit cannot tell
this, since it is a fixed number for one zone, and a spot pool has none.
"""

from collections.abc import Iterator, Sequence

from gpufleet.steward import names
from gpufleet.steward.workers import Step, Worker, annotations_of, status_of

_SKIP_HEALTH_CHECK = "cluster.x-k8s.io/skip-remediation"
_OUR_REASON = "gpufleet: every node of its pool has a GPU fault"


def spare_faulty_pool(pool: Sequence[Worker]) -> Iterator[Step]:
    """Takes a pool's nodes out of their health check for as long as all have a fault. A dead node stays in it."""
    alive = [worker for worker in pool if worker.is_ready]
    is_whole_pool = len(alive) > 1 and all(status_of(worker.node, names.GPU_FAULT) == "True" for worker in alive)
    for worker in pool:
        mark = annotations_of(worker.machine).get(_SKIP_HEALTH_CHECK)
        is_spared = is_whole_pool and worker.is_ready
        if is_spared and mark is None:
            yield worker.annotate(_SKIP_HEALTH_CHECK, _OUR_REASON, "every node of its pool has a GPU fault")
        elif not is_spared and mark == _OUR_REASON:
            yield worker.annotate(_SKIP_HEALTH_CHECK, None, "its health check may replace it again")
