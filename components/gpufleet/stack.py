"""The Pulumi program: the stack's config in, components and outputs out."""

import gc

import pulumi

from gpufleet.capi.resources import management_provider
from gpufleet.checks.references import Referable, Reference
from gpufleet.checks.report import Report
from gpufleet.config.stack_config import StackConfig
from gpufleet.fleet.check import Fleet, check_fleet
from gpufleet.fleet.collisions import users_in
from gpufleet.fleet.sections import SECTIONS
from gpufleet.live.management import Management
from gpufleet.pulumi_internals import all_config
from gpufleet.sections.component import component_class, outputs_of
from gpufleet.values.outputs import Text
from gpufleet.values.wording import camel_case

_ALLOCATIONS_BETWEEN_COLLECTIONS = 1_000_000


def main() -> None:
    """For a process that runs nothing else, since it tunes Python's collector. Other programs call `declare`."""
    # Nearly every object of a Pulumi run lives to its end, so frequent collections only walk them again and again.
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    declare()


def declare() -> None:
    """Checks the whole stack, and only then declares its first resource."""
    values, report = all_config(), Report()
    config = StackConfig(values, [key for key in values if pulumi.runtime.is_config_secret(key)])
    fleet = check_fleet(config, report)
    if not report.failed:
        fleet.check_live(report)
    report.raise_or_warn()

    provider = _management_provider(config) if fleet.clusters else None
    _check_against_what_is_live(fleet, provider)
    opts = pulumi.ResourceOptions(providers=[provider] if provider else [])
    # Each entry comes after those that it refers to, so their ids are here by the time that it needs them.
    links: dict[Reference[object], Text] = {}
    for entry in fleet.entries:
        component = component_class(entry.section).from_entry(entry, links, opts)
        if isinstance(component, Referable):
            links.update([component.as_reference()])
        for name, output in outputs_of(component).items():
            pulumi.export(f"{entry.path}.{camel_case(name)}", output)
    pulumi.export("cost", fleet.cost.totals)


def _management_provider(config: StackConfig) -> pulumi.ProviderResource:
    settings = config.under("kubernetes")
    secrets = {key: pulumi.Output.secret(settings[key]) for key in settings if f"kubernetes:{key}" in config.decrypted}
    return management_provider(settings | secrets)


def _check_against_what_is_live(fleet: Fleet, provider: pulumi.ProviderResource | None) -> None:
    """Checks every cluster before any entry is declared, and that no entry uses what a dropped cluster made."""
    settings, report = fleet.config.under("kubernetes"), Report()
    if settings.get("context") or settings.get("kubeconfig"):
        providers = filter(None, (section.infrastructure for section in SECTIONS))
        users = users_in(fleet.entries, fleet.config)
        Management.of(provider, settings).check_stack(fleet.clusters, providers, users, report.root)
        report.raise_or_warn()
