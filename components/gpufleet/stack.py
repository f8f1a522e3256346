"""The Pulumi program: the stack's config in, components and outputs out."""

import gc

import pulumi

from gpufleet.checks.errors import FleetError
from gpufleet.checks.problems import Problem, Severity
from gpufleet.checks.references import Referable, Reference
from gpufleet.checks.report import Report
from gpufleet.checks.rules import Rule
from gpufleet.config.documents import Location, StackFileError
from gpufleet.config.stack_config import StackConfig
from gpufleet.config.stack_file import StackFile, given_config
from gpufleet.fleet.check import Fleet, check_fleet
from gpufleet.fleet.collisions import users_in
from gpufleet.fleet.sections import SECTIONS
from gpufleet.management.apply.resources import management_provider
from gpufleet.management.preflight.management import Management
from gpufleet.pulumi_internals import all_config
from gpufleet.sections.component import component_class, outputs_of
from gpufleet.values.outputs import Text
from gpufleet.values.wording import camel_case

_ALLOCATIONS_BETWEEN_COLLECTIONS = 1_000_000
_OWN_CONFIG = "<config>"


def main() -> None:
    """For a process that runs nothing else, since it tunes Python's collector. Other programs call `declare`."""
    # Nearly every object of a Pulumi run lives to its end, so frequent collections only walk them again and again.
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    declare()


def declare() -> None:
    """Checks the whole stack, and only then declares its first resource."""
    source = _read_config()
    config, report = source.config, source.report
    fleet = check_fleet(config, report)
    if not report.failed:
        fleet.check_live(report)
    _with_included_lines(source).raise_or_warn()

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


def _read_config() -> StackFile:
    values = all_config()
    config = StackConfig(values, [key for key in values if pulumi.runtime.is_config_secret(key)])
    try:
        return given_config(_OWN_CONFIG, config)
    except StackFileError as error:
        is_own = isinstance(error.location, Location) and error.location.file == _OWN_CONFIG
        message = error.message if is_own else f"{error.location}: {error.message}"
        raise FleetError([Problem(Severity.ERROR, Rule.UNREADABLE, ("include",), message)]) from None


def _with_included_lines(source: StackFile) -> Report:
    """The same problems. A path alone would not say which shared file one is in."""
    report = Report()
    for problem in source.report.problems:
        location = source.locate(problem)
        where = "" if location.file == _OWN_CONFIG else f"{location}: "
        report.add(problem.severity, problem.rule, problem.path, where + problem.message)
    return report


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
