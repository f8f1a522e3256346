"""The base of every component, and the way in for arguments that do not come from a stack file."""

import inspect
import pkgutil
from collections.abc import Mapping
from typing import Any, Generic, Self

import pulumi

from gpufleet.checks.references import Links
from gpufleet.checks.report import Report, Source
from gpufleet.checks.shape import ShapeChecker
from gpufleet.management.apply.letting_go import STORED_NAMES, logical_names
from gpufleet.management.apply.safeguards import STORED_IDENTITY, stored_identity
from gpufleet.management.preflight.management import Management
from gpufleet.pulumi_internals import may_read_what_is_live
from gpufleet.sections.effective import as_a_run_would_apply, judged_against
from gpufleet.sections.live_checks import ask_clouds
from gpufleet.sections.section import Entry, Plan, Rendered, Section, SomeSection
from gpufleet.values.outputs import is_output, when_known
from gpufleet.values.trees import leaves

_PYTHON = Source(python=True, has_sections=False)


class Component(pulumi.ComponentResource, Generic[Plan, Rendered]):
    """A subclass annotates its outputs, and sets them in `_declare`. It checks nothing and derives nothing."""

    def __init__(
        self,
        section: Section[Any, Plan, Rendered],
        name: str,
        args: Mapping[str, object],
        opts: pulumi.ResourceOptions | None,
    ) -> None:
        self._register(*check_arguments(section, name, args, opts, _PYTHON))

    @classmethod
    def from_entry(cls, entry: Entry[Plan, Rendered], links: Links, opts: pulumi.ResourceOptions | None) -> Self:
        """For an entry that has been checked already, and whose problems have been reported."""
        component = cls.__new__(cls)
        component._register(entry, links, opts)
        return component

    def _declare(self, entry: Entry[Plan, Rendered], rendered: Rendered) -> None:
        raise NotImplementedError

    def _register(self, entry: Entry[Plan, Rendered], links: Links, opts: pulumi.ResourceOptions | None) -> None:
        super().__init__(f"gpufleet:index:{entry.section.component_name}", entry.name, None, opts)
        self._entry = entry
        # These are outputs that only a later run reads, through `stored_outputs`.
        self._stored: dict[str, object] = {}
        if entry.cluster:
            self._stored = {STORED_IDENTITY: stored_identity(entry.cluster), STORED_NAMES: logical_names(entry.cluster)}
        self._declare(entry, entry.effective_with(links))
        self.register_outputs({**outputs_of(self), **self._stored})


def component_class(section: SomeSection) -> type[Component[Any, Any]]:
    found: type[Component[Any, Any]] = pkgutil.resolve_name(section.component)
    return found


def output_names(section: SomeSection) -> list[str]:
    return [name for name in inspect.get_annotations(component_class(section)) if not name.startswith("_")]


def outputs_of(component: Component[Any, Any]) -> dict[str, pulumi.Output[object]]:
    return {name: getattr(component, name) for name in output_names(component._entry.section)}


def check_arguments(
    section: Section[Any, Plan, Rendered],
    name: str,
    args: Mapping[str, object],
    opts: pulumi.ResourceOptions | None,
    source: Source,
) -> tuple[Entry[Plan, Rendered], Links, pulumi.ResourceOptions | None]:
    """Checks one component's arguments, and raises every problem at once. Returns what `from_entry` takes.

    If an argument is an Output, the cloud can be asked only once it is known. That check is then added to the
    component's `depends_on`, so that no child is created before it has passed.
    """
    report, checker = Report(source), ShapeChecker(camel_keys=not source.python)
    clean = checker.check(args, section.args_type, report.root[name])
    at = report.root[name]
    entry = section.entry(name, clean, at)
    if entry.cluster and not report.failed and (management := Management.of(_kubernetes_provider(opts))):
        settings = entry.cluster.settings
        if live := management.read(entry.cluster, {(settings.namespace, settings.name)}, at):
            entry = judged_against(entry, live, at)

    def ask_once_known(known: Mapping[str, object]) -> list[pulumi.Resource]:
        # The entry's own problems have been reported already, so this report of them is dropped.
        dropped, asked = entry.place.in_new_report(), Report(source)
        planned = section.entry(name, known, dropped)
        ask_clouds([as_a_run_would_apply(planned, entry.live) if entry.live else planned], asked.root, {})
        asked.raise_or_warn()
        return []

    if not report.failed and may_read_what_is_live() and entry.asks_cloud:
        if any(map(is_output, leaves(clean))):
            gate = pulumi.ResourceOptions(depends_on=when_known(clean, ask_once_known))
            opts = pulumi.ResourceOptions.merge(opts, gate)
        else:
            ask_clouds([entry], report.root, {})
    report.raise_or_warn()
    return entry, checker.links, opts


def _kubernetes_provider(opts: pulumi.ResourceOptions | None) -> pulumi.ProviderResource | None:
    """Returns the Kubernetes provider that a component with these options will give its children."""
    if not opts:
        return None
    given = opts.providers.values() if isinstance(opts.providers, Mapping) else opts.providers or ()
    for provider in opts.provider, *given:
        if provider and provider.package == "kubernetes":
            return provider
    return opts.parent.get_provider("kubernetes:core/v1:ConfigMap") if opts.parent else None
