"""`gpufleet replace`, which drains and replaces one node."""

from typing import Annotated, NoReturn

import typer

from gpufleet.capi.objects import CORE
from gpufleet.checks.rules import Rule
from gpufleet.cli.loading import FileArgument, StackOption, load
from gpufleet.cli.output import say
from gpufleet.management.client.kubernetes_api import KubernetesApi
from gpufleet.management.client.snapshot import Snapshot, is_deleted, take_snapshot
from gpufleet.management.client.workloads import jobs_on, read_workloads
from gpufleet.management.status.jobs import in_words
from gpufleet.management.status.replacing import why_not_replaceable
from gpufleet.steward.names import EVICT, WAITS_FOR_JOBS
from gpufleet.values.trees import Json, map_at, value_at
from gpufleet.values.wording import closest, quoted


def replace(
    node: Annotated[str, typer.Argument(metavar="NODE", help="The name of a Node, or of its Machine.")],
    file: FileArgument = None,
    stack: StackOption = None,
    now: Annotated[bool, typer.Option("--now", help="Evict its Jobs, and do not wait for them to end.")] = False,
) -> None:
    """Drain one node and replace it. A node that runs a Job goes once that has ended, unless you give --now."""
    fleet = load(file, stack, secrets=True).valid(but_for=Rule.BUDGET)
    if not fleet.clusters:
        raise typer.BadParameter("this stack has no clusters")
    management = KubernetesApi(fleet.config.under("kubernetes"))
    snapshots = [take_snapshot(management, cluster.settings, ()) for cluster in fleet.clusters]
    machine, snapshot = _find(
        node.strip().removeprefix("Node/").removeprefix("node/").removeprefix("Machine/"), snapshots
    )
    name, namespace = machine["metadata"]["name"], machine["metadata"]["namespace"]
    if not is_deleted(machine) and (reason := why_not_replaceable(machine, snapshot)):
        _refuse(f"{name} was not replaced, since {reason}")
    waits = WAITS_FOR_JOBS in map_at(machine, "metadata.labels") and not now
    workloads = read_workloads(management, namespace, machine["spec"]["clusterName"]) if waits else None
    if now:
        management.label(CORE, "Machine", namespace, name, {EVICT: "true"})
    management.delete(CORE, "Machine", namespace, name, machine["metadata"]["uid"])
    if jobs := jobs_on(workloads or {}, value_at(machine, "status.nodeRef.name")):
        say(f"{name} takes no new work, and is replaced after {in_words(jobs)}; `--now` does not wait for that")
    else:
        say(f"{name} is being drained and replaced")
    say("follow it with `gpufleet status --watch`")


def _find(name: str, snapshots: list[Snapshot]) -> tuple[Json, Snapshot]:
    known: dict[str, list[tuple[Json, Snapshot]]] = {}
    for snapshot in snapshots:
        for machine in snapshot.of("Machine"):
            for each in {machine["metadata"]["name"], value_at(machine, "status.nodeRef.name")} - {None}:
                known.setdefault(each, []).append((machine, snapshot))
    if name not in known:
        guess = closest(name, known)
        _refuse(
            f"this stack has no node {quoted(name)}; "
            + (f"did you mean {guess}?" if guess else "see `gpufleet status`")
        )
    if known[name][1:]:
        _refuse(f"several of this stack's clusters have a node {name}; delete the Machine that you mean with kubectl")
    return known[name][0]


def _refuse(message: str) -> NoReturn:
    say(f"error: {message}", color="red", err=True)
    raise typer.Exit(1)
