"""The Pulumi program: the stack's config in, components and outputs out."""

import asyncio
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
from gpufleet.management.preflight.live_state import LiveState
from gpufleet.management.preflight.management import Management
from gpufleet.pulumi_internals import all_config, block_on, may_read_what_is_live
from gpufleet.sections.component import component_class, outputs_of
from gpufleet.sections.effective import judged_against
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
    """Checks the whole stack, and only then declares its first entry."""
    source = _read_config()
    config = source.config
    fleet = check_fleet(config, source.report, with_budget=False)
    _with_included_lines(source, source.report).raise_or_warn()

    # The engine starts the provider while we read what is live.
    provider = _management_provider(config) if fleet.clusters else None
    report = Report(source.report.source)
    fleet = _in_view_of_what_is_live(fleet, provider, report)
    fleet.check_budget(report)
    if not report.failed and may_read_what_is_live():
        fleet.check_live(report)
    _with_included_lines(source, report).raise_or_warn()

    opts = pulumi.ResourceOptions(providers=[provider] if provider else [])
    # Each entry comes after those that it refers to, so their ids are here by the time that it needs them.
    links: dict[Reference[object], Text] = {}
    for entry in fleet.entries:
        component = component_class(entry.section).from_entry(entry, links, opts)
        if isinstance(component, Referable):
            links.update([component.as_reference(), *component.further_links().items()])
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


def _with_included_lines(source: StackFile, found: Report) -> Report:
    """The same problems. A path alone would not say which shared file one is in."""
    report = Report()
    for problem in found.problems:
        location = source.locate(problem)
        where = "" if location.file == _OWN_CONFIG else f"{location}: "
        report.add(problem.severity, problem.rule, problem.path, where + problem.message)
    return report


def _management_provider(config: StackConfig) -> pulumi.ProviderResource:
    settings = config.under("kubernetes")
    secrets = {key: pulumi.Output.secret(settings[key]) for key in settings if f"kubernetes:{key}" in config.decrypted}
    return management_provider(settings | secrets)


def _in_view_of_what_is_live(fleet: Fleet, provider: pulumi.ProviderResource | None, report: Report) -> Fleet:
    """Returns the stack with each cluster as this run will apply it, and reports what the live ones cannot take."""
    settings = fleet.config.under("kubernetes")
    is_named = settings.get("context") or settings.get("kubeconfig")
    if not is_named or not (management := Management.of(provider, settings)):
        return fleet
    declared = {(cluster.settings.namespace, cluster.settings.name) for cluster in fleet.clusters}
    clusters = [entry for entry in fleet.entries if entry.cluster]

    def read() -> list[LiveState | None]:
        states = [management.read(entry.rendered, declared, report.root.move_to(entry.place)) for entry in clusters]
        providers = filter(None, (section.infrastructure for section in SECTIONS))
        management.check_dropped(declared, providers, users_in(fleet.entries, fleet.config), report.root)
        return states

    # In a thread, so that Pulumi's loop keeps running while the client loads and reads.
    states = block_on(asyncio.to_thread(read))
    effective = {}
    for entry, live in zip(clusters, states, strict=True):
        if live:
            effective[entry.path] = judged_against(entry, live, report.root.move_to(entry.place))
    return fleet.with_entries(effective)
