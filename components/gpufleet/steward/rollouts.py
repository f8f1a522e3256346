"""Makes idle nodes go before busy ones, in a rollout and in a shrink.

Cluster API picks the next node without knowing what runs on it, and picks no other until that one has gone. So one
long Job would hold up a whole pool, and even keep its dead nodes from being replaced.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime

from gpufleet.steward.objects import Json, annotations_of, status_of
from gpufleet.steward.workers import Step, Worker

_DELETE_FIRST = "cluster.x-k8s.io/delete-machine"
_OUR_REASON = "gpufleet: it runs no Job"
_CORDONED = "gpufleet/cordoned"
_AUTOSCALED = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size"
_NO_SCALE_DOWN = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
_KEPT_FOR_JOBS = "gpufleet/kept-for-jobs"


def mark_idle_nodes(deployment: Json, workers: Sequence[Worker]) -> Iterator[Step]:
    """Keeps Cluster API's mark on the nodes that should go first, so that it is there before any edit.

    The autoscaler uses the same mark to name the node that it removes. So in its pools, only outdated nodes get ours.
    """
    staying = [worker for worker in workers if not worker.is_deleted]
    first = [worker for worker in staying if not worker.is_busy]
    if not any(worker.is_busy and worker.waits_for_jobs for worker in staying):
        # Cluster API takes a Node that has stopped reporting for a healthy one, and could keep it over one that works.
        first = [worker for worker in first if status_of(worker.node, "Ready") == "Unknown"]
    if _AUTOSCALED in annotations_of(deployment):
        first = [worker for worker in first if worker.is_outdated]
    names = {worker.name for worker in first}
    for worker in staying:
        mark = annotations_of(worker.machine).get(_DELETE_FIRST)
        if worker.name in names and mark is None:
            yield worker.annotate(_DELETE_FIRST, _OUR_REASON, "it runs no Job, so it would go first")
        elif worker.name not in names and mark == _OUR_REASON:
            yield worker.annotate(_DELETE_FIRST, None, "it need no longer go first")


def keep_autoscaler_off_jobs(deployment: Json, workers: Sequence[Worker]) -> Iterator[Step]:
    """Tells the autoscaler to leave busy nodes alone. It evicts Pods itself, and so knows nothing of the drain rule."""
    for worker in (worker for worker in workers if worker.node):
        is_needed = _AUTOSCALED in annotations_of(deployment) and worker.is_busy and worker.waits_for_jobs
        annotations = annotations_of(worker.node)
        if is_needed and _NO_SCALE_DOWN not in annotations:
            patch = {"metadata": {"annotations": {_NO_SCALE_DOWN: "true", _KEPT_FOR_JOBS: "true"}}}
            yield worker.patch_node(patch, "the autoscaler must not remove it while a Job runs")
        elif not is_needed and _KEPT_FOR_JOBS in annotations:
            undo = {"metadata": {"annotations": {_NO_SCALE_DOWN: None, _KEPT_FOR_JOBS: None}}}
            yield worker.patch_node(undo, "the autoscaler may remove it again")


def cordon_outdated_nodes(deployment: Json, workers: Sequence[Worker], lately_busy: Collection[str]) -> Iterator[Step]:
    """Keeps new work off the busy nodes that a rollout has yet to reach, so that each comes to be free.

    `lately_busy` names the Machines that ran a Job a short while ago. A node that has long been idle, as in a rollout
    that cannot get its GPUs, takes work again. So does one whose rollout was reverted.
    """
    for worker in workers:
        if worker.is_deleted or not worker.node:
            continue
        is_due = _rolls_by_itself(deployment) and worker.is_outdated and worker.waits_for_jobs
        should_cordon = is_due and worker.name in lately_busy
        if should_cordon and not worker.node["spec"].get("unschedulable"):
            patch = {"metadata": {"annotations": {_CORDONED: "true"}}, "spec": {"unschedulable": True}}
            yield worker.patch_node(patch, "it is to be replaced once its Jobs end")
        elif not should_cordon and _CORDONED in annotations_of(worker.node):
            undo = {"metadata": {"annotations": {_CORDONED: None}}, "spec": {"unschedulable": None}}
            yield worker.patch_node(undo, "it may take work again")


def retire_next_node(deployment: Json, workers: Sequence[Worker], now: datetime) -> Iterator[Step]:
    """Removes one outdated node that Cluster API would not get to, if there is one.

    That is a node which its health check has given up, or else an idle one, while only Jobs hold the rollout up.
    """
    if not _rolls_by_itself(deployment):
        return
    outdated = [worker for worker in workers if worker.is_outdated and worker.machine_set and not worker.is_deleted]
    failed = [worker for worker in outdated if status_of(worker.machine, "OwnerRemediated") == "False"]
    idle = [worker for worker in outdated if not worker.is_busy]
    if failed:
        yield from _retire(failed[0], workers, "it failed its health check during a rollout")
    elif idle and _only_jobs_hold_it_up(deployment, workers, now):
        yield from _retire(min(idle, key=lambda worker: worker.is_ready), workers, "it is outdated, and runs no Job")


def _rolls_by_itself(deployment: Json) -> bool:
    spec = deployment.get("spec", {})
    strategy = spec.get("rollout", {}).get("strategy", {}).get("type")
    is_paused = spec.get("paused") or "cluster.x-k8s.io/paused" in annotations_of(deployment)
    return strategy == "RollingUpdate" and not is_paused and "deletionTimestamp" not in deployment["metadata"]


def _only_jobs_hold_it_up(deployment: Json, workers: Sequence[Worker], now: datetime) -> bool:
    """Whether each node that is leaving waits for a Job, and each replacement that there is room for is available."""
    leaving = [worker for worker in workers if worker.is_deleted]
    if not leaving or not all(
        worker.is_busy and worker.waits_for_jobs and not worker.is_broken(now) for worker in leaving
    ):
        return False
    new = [worker for worker in workers if not worker.is_deleted and not worker.is_outdated]
    if not all(status_of(worker.machine, "Available") == "True" for worker in new):
        return False
    # Cluster API counts the nodes that are leaving too. With more than its limit, a retired node would not be replaced.
    return len(new) >= deployment["spec"]["replicas"] or len(workers) == _most_machines(deployment)


def _most_machines(deployment: Json) -> int:
    """Returns a pool's size with its surge, which is a number or a percentage that is rounded up."""
    replicas = int(deployment["spec"]["replicas"])
    surge = deployment["spec"]["rollout"]["strategy"].get("rollingUpdate", {}).get("maxSurge", 1)
    return replicas + (surge if isinstance(surge, int) else math.ceil(replicas * int(surge.rstrip("%")) / 100))


def _retire(worker: Worker, workers: Sequence[Worker], why: str) -> Iterator[Step]:
    """Deletes a Machine, and shrinks its old MachineSet so that the replacement comes from the new one."""
    machine_set = worker.machine_set
    left = sum(other.machine_set is machine_set and not other.is_deleted for other in workers) - 1
    yield Step("Machine", worker.name, why, None)
    if left < machine_set["spec"]["replicas"]:
        yield Step("MachineSet", machine_set["metadata"]["name"], f"{worker.name} goes", {"spec": {"replicas": left}})
