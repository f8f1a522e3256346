"""Tells whether it is only running Jobs that hold a pool's rollout or shrink up."""

from collections.abc import Sequence

from gpufleet.capi.diff.machine_sets import surge_of
from gpufleet.machines.sizes import Size
from gpufleet.management.client.snapshot import Snapshot, condition, drain_awaits_jobs, is_deleted, message_of
from gpufleet.management.client.workloads import jobs_on
from gpufleet.steward.objects import is_outdated
from gpufleet.values.trees import Json, value_at
from gpufleet.values.wording import first_few, listing

_UNSEEN = "(unknown)"
_MOST_JOBS_NAMED = 10


def awaited_jobs(machine: Json, snapshot: Snapshot) -> list[str]:
    """Returns the Jobs that a Machine's drain waits for, each as `NAMESPACE/NAME`.

    If the workload cluster cannot be read, Cluster API's own message has to do, and no Job is named.
    """
    if not drain_awaits_jobs(machine):
        return []
    if snapshot.workloads is None:
        return [_UNSEEN] if "waiting for completion" in message_of(condition(machine, "Deleting")) else []
    return jobs_on(snapshot.workloads, value_at(machine, "status.nodeRef.name"))


def jobs_holding_up(deployment: Json, machines: Sequence[Json], snapshot: Snapshot, *, may_lack: int) -> list[str]:
    """Returns the Jobs that a MachineDeployment waits for, or none if anything else is still to be done.

    `may_lack` is the number of its machines that need not be ready.
    """
    leaving = [awaited_jobs(machine, snapshot) for machine in machines if is_deleted(machine)]
    if not leaving or not all(leaving):
        return []
    staying = [machine for machine in machines if not is_deleted(machine)]
    outdated = list(filter(is_outdated, staying))
    available = sum(
        condition(machine, "Available").get("status") == "True" for machine in staying if machine not in outdated
    )
    wanted = deployment["spec"]["replicas"]
    # Machines that have yet to go take up room. Only a rollout has room for more than the pool's size.
    most = wanted + (surge_of(deployment["spec"], Size(wanted, wanted)) if any(map(is_outdated, machines)) else 0)
    # The steward retires an idle node only if its replacement is there, or would fit.
    can_retire = available >= wanted or len(machines) <= most
    jobs = {job for of_one in leaving for job in of_one}
    for machine in outdated if snapshot.workloads is not None else ():
        running = jobs_on(snapshot.workloads or {}, value_at(machine, "status.nodeRef.name"))
        if can_retire and not running:
            return []
        jobs.update(running)
    room = most - len(leaving) - len(outdated)
    return sorted(jobs) if available >= min(wanted, room) - may_lack else []


def in_words(jobs: Sequence[str]) -> str:
    """Returns `Job a/b`, or `Jobs a/b and a/c`."""
    if list(jobs) == [_UNSEEN]:
        return "a Job"
    named = first_few(jobs, _MOST_JOBS_NAMED)
    return f"{'Jobs' if jobs[1:] else 'Job'} {listing(named, 'and')}"
