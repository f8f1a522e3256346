import dataclasses
import json
import time
from typing import Annotated

import typer

from gpufleet.checks.rules import Rule
from gpufleet.cli.loading import FileArgument, StackOption, load
from gpufleet.cli.output import JsonFlag, print_table, say
from gpufleet.management.client.inventory import Inventory
from gpufleet.management.client.kubernetes_api import KubernetesApi
from gpufleet.management.preflight.live_state import read_live_state
from gpufleet.management.status.report import ClusterStatus, read_status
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
    """Show pools, machines and GPUs. Exits with 1 if a cluster is stuck, differs from the file, or is at risk."""
    if timeout is not None and not watch:
        raise typer.BadParameter("--timeout needs --watch")
    fleet = load(file, stack, secrets=True).valid(but_for=Rule.BUDGET)
    if not fleet.clusters:
        raise typer.BadParameter("this stack has no clusters")
    management = KubernetesApi(fleet.config.under("kubernetes"))
    shown, started = None, time.monotonic()
    while True:
        inventory = Inventory(management)
        clusters = []
        for entry in (each for each in fleet.entries if each.cluster):
            live = read_live_state(inventory, entry.rendered)
            clusters.append(read_status(management, as_a_run_would_apply(entry, live).effective))
        if clusters != shown:
            _show(clusters, as_json=as_json, stamp=watch)
            shown = clusters
        if not watch or all(cluster.state in ("ready", "absent") for cluster in clusters):
            raise typer.Exit(1 if any(cluster.findings for cluster in clusters) else 0)
        if timeout is not None and time.monotonic() - started >= timeout:
            say(f"not ready after {timeout} s", color="red", err=True)
            raise typer.Exit(1)
        time.sleep(_PAUSE_SECONDS)


def _show(clusters: list[ClusterStatus], *, as_json: bool, stamp: bool) -> None:
    if as_json:
        report = {"clusters": [dataclasses.asdict(cluster) for cluster in clusters]}
        print(json.dumps(report, indent=None if stamp else 2), flush=True)
        return
    for cluster in clusters:
        when = f"{time.strftime('%H:%M:%S')} " if stamp else ""
        say(f"{when}{cluster.name}: {cluster.state}", color=_COLORS.get(cluster.state))
        if cluster.pools:
            rows = [[pool.name, pool.desired, pool.ready, pool.current, pool.gpus or ""] for pool in cluster.pools]
            print_table(["pool", ">desired", ">ready", ">up to date", ">GPUs"], rows)
        if cluster.machines:
            say()
            print_table(
                ["machine", "phase", "version", ">GPUs", "note"],
                (
                    [one.name, one.phase, one.version, one.gpus or "", "" if one.current else "to be replaced"]
                    for one in cluster.machines
                ),
            )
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
