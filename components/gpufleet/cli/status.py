import dataclasses
import json
import time
from typing import Annotated

import typer

from gpufleet.capi.management import Management
from gpufleet.capi.snapshot import take_snapshot
from gpufleet.capi.status import ClusterStatus, cluster_status
from gpufleet.cli.loading import FileArgument, StackOption, load
from gpufleet.cli.output import JsonFlag, print_table, say
from gpufleet.fleet import Fleet

_PAUSE_SECONDS = 2
_INFRASTRUCTURE_KINDS = {"gcpClusters": "GCPCluster", "nutanixClusters": "NutanixCluster"}
_COLORS = {"ready": "green", "stuck": "red"}


def status(
    file: FileArgument = None,
    stack: StackOption = None,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Follow until every cluster is ready or gone.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show pools, machines and GPUs, and why any is stuck. Exits with 1 if one is."""
    fleet = load(file, stack, secrets=True).valid()
    if not fleet.clusters:
        raise typer.BadParameter("this stack has no clusters")
    management = Management(fleet.config.under("kubernetes"))
    shown = None
    while True:
        clusters = _statuses(fleet, management)
        if clusters != shown:
            _show(clusters, as_json=as_json, stamp=watch)
            shown = clusters
        if not watch or all(cluster.state in ("ready", "absent") for cluster in clusters):
            raise typer.Exit(1 if any(cluster.findings for cluster in clusters) else 0)
        time.sleep(_PAUSE_SECONDS)


def _statuses(fleet: Fleet, management: Management) -> list[ClusterStatus]:
    return [
        cluster_status(settings.entry, take_snapshot(management, settings.namespace, settings.name), kind)
        for section, kind in _INFRASTRUCTURE_KINDS.items()
        for settings in (cluster.settings for cluster in fleet.prepared(section))
    ]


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
        for finding in cluster.findings:
            say(str(finding), color="red")
        say()
