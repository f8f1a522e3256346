import dataclasses
import json
import time
from typing import Annotated

import typer

from gpufleet.checks.cloud_errors import CloudError
from gpufleet.checks.rules import Rule
from gpufleet.cli.loading import FileArgument, StackOption, load
from gpufleet.cli.output import JsonFlag, print_table, say
from gpufleet.fleet.check import Fleet
from gpufleet.management.client.inventory import Inventory
from gpufleet.management.client.kubernetes_api import KubernetesApi, RefusedError
from gpufleet.management.preflight.live_state import read_live_state
from gpufleet.management.status.jobs import in_words
from gpufleet.management.status.report import ClusterStatus, MachineStatus, PoolStatus, read_status
from gpufleet.sections.effective import as_a_run_would_apply

_PAUSE_SECONDS = 2
_COLORS = {"ready": "green", "stuck": "red", "drifted": "red"}


def status(
    file: FileArgument = None,
    stack: StackOption = None,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Follow until every cluster is ready or gone.")] = False,
    timeout: Annotated[
        int | None,
        typer.Option(
            min=0, metavar="SECONDS", help="How long --watch follows, before it exits with 1. Default: for ever."
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show pools, machines and GPUs. Exits with 1 if a cluster is stuck, at risk, drifted, or short of a GPU."""
    if timeout is not None and not watch:
        raise typer.BadParameter("--timeout needs --watch")
    fleet = load(file, stack, secrets=True).valid(but_for=Rule.BUDGET)
    if not fleet.clusters:
        raise typer.BadParameter("this stack has no clusters")
    management = KubernetesApi(fleet.config.under("kubernetes"))
    shown, started = None, time.monotonic()
    while True:
        try:
            clusters = _read(management, fleet)
        except CloudError as error:
            # A refusal would not pass, and a first read that fails is more likely a wrong address than an outage.
            if isinstance(error, RefusedError) or shown is None:
                raise
            say(f"{error}; trying again", color="yellow", err=True)
        else:
            if clusters != shown:
                _show(clusters, as_json=as_json, stamp=watch)
                shown = clusters
            if not watch or all(cluster.state in ("ready", "absent") for cluster in clusters):
                raise typer.Exit(1 if any(cluster.findings for cluster in clusters) else 0)
        if timeout is not None and time.monotonic() - started >= timeout:
            say(f"not ready after {timeout} s", color="red", err=True)
            raise typer.Exit(1)
        time.sleep(_PAUSE_SECONDS)


def _read(management: KubernetesApi, fleet: Fleet) -> list[ClusterStatus]:
    inventory, clusters = Inventory(management), []
    for entry in (each for each in fleet.entries if each.cluster):
        live = read_live_state(inventory, entry.rendered)
        clusters.append(read_status(management, as_a_run_would_apply(entry, live).effective, live.baseline.find))
    return clusters


def _pool_row(pool: PoolStatus) -> list[object]:
    notes = [*(["held"] if pool.held else []), *([f"waits for {in_words(pool.jobs)}"] if pool.jobs else [])]
    return [pool.name, pool.desired, pool.ready, pool.current, pool.gpus or "", ", ".join(notes)]


def _machine_row(machine: MachineStatus) -> list[object]:
    offered = "" if machine.offered is None else str(machine.offered)
    if machine.expected:
        offered += f" of {machine.expected}"
    note = "" if machine.current else "to be replaced"
    if machine.jobs:
        note = f"waits for {in_words(machine.jobs)}"
    return [machine.name, machine.phase, machine.version, machine.gpus or "", offered, machine.driver or "", note]


def _show(clusters: list[ClusterStatus], *, as_json: bool, stamp: bool) -> None:
    if as_json:
        report = {"clusters": [dataclasses.asdict(cluster) for cluster in clusters]}
        print(json.dumps(report, indent=None if stamp else 2), flush=True)
        return
    for cluster in clusters:
        when = f"{time.strftime('%H:%M:%S')} " if stamp else ""
        say(f"{when}{cluster.name}: {cluster.state}", color=_COLORS.get(cluster.state))
        if cluster.pools:
            print_table(["pool", ">desired", ">ready", ">up to date", ">GPUs", "note"], map(_pool_row, cluster.pools))
        if cluster.machines:
            say()
            columns = ["machine", "phase", "version", ">GPUs", ">offered", "driver", "note"]
            print_table(columns, map(_machine_row, cluster.machines))
        if cluster.certificates:
            say(str(cluster.certificates))
        for text in cluster.kept:
            say(text, color="yellow")
        for text in cluster.waiting:
            say(f"waiting: {text}")
        for text in cluster.unchecked:
            say(f"not checked: {text}", color="yellow")
        for finding in cluster.findings:
            say(str(finding), color="red")
        say()
