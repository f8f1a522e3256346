"""The Pulumi program: the stack's config in, components and outputs out."""

import inspect
from typing import Any

import pulumi
from pulumi.runtime import config as engine_config

import gpufleet
from gpufleet.capi.resources import management_provider
from gpufleet.capi.watcher import log_stuck_machines
from gpufleet.fleet import check_fleet
from gpufleet.inputs.accept import Reported
from gpufleet.inputs.config import StackConfig
from gpufleet.inputs.errors import settle
from gpufleet.inputs.problems import Report
from gpufleet.inputs.trees import leaves, map_leaves
from gpufleet.inputs.wording import camel_case

COMPONENTS: dict[str, Any] = {
    "gcpTemplates": gpufleet.GcpInstanceTemplate,
    "gcpGroups": gpufleet.GcpInstanceGroup,
    "gcpClusters": gpufleet.GcpCluster,
    "nutanixImages": gpufleet.NutanixImage,
    "nutanixClusters": gpufleet.NutanixCluster,
    "nutanixVms": gpufleet.NutanixVm,
}


def declare() -> None:
    """Check the whole stack, and only then declare its first resource."""
    config, report = _current_config(), Report()
    fleet = check_fleet(config, report)
    if not report.failed:
        fleet.check_live()
    settle(report)

    management = config.under("kubernetes")
    providers = []
    if fleet.clusters:
        secrets = {
            key: pulumi.Output.secret(management[key]) for key in management if f"kubernetes:{key}" in config.decrypted
        }
        providers.append(management_provider(management | secrets))
    components: dict[int, pulumi.ComponentResource] = {}
    for entry in fleet.entries:
        # The check put each referenced entry's plan in its name's place. Its component now takes that place.
        args = map_leaves(entry.args, lambda leaf: components.get(id(leaf), leaf))
        refers = any(id(leaf) in components for leaf in leaves(entry.args))
        reported = Reported(args, entry.at, plan=None if refers else entry.prepared)
        kind = COMPONENTS[entry.section]
        component = kind(entry.name, reported, pulumi.ResourceOptions(providers=providers))
        components[id(entry.prepared)] = component
        for output in inspect.get_annotations(kind):
            pulumi.export(f"{entry.section}.{entry.name}.{camel_case(output)}", getattr(component, output))
    pulumi.export("cost", fleet.cost.totals)
    if not pulumi.runtime.is_dry_run():
        log_stuck_machines(management, [cluster.settings for cluster in fleet.clusters if cluster.settings.wait])


def _current_config() -> StackConfig:
    """Every key, and not only those we know, so that a misspelt section is an error and not a teardown."""
    values = {**engine_config.get_config_env(), **engine_config.CONFIG.get()}
    return StackConfig(values, [key for key in values if engine_config.is_config_secret(key)])
