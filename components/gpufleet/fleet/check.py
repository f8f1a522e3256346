"""Checks a whole stack: each entry, the references between entries, and what they would fight over."""

import graphlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from gpufleet.capi.objects import Manifests
from gpufleet.checks.credentials import CredentialsArgs, Encrypted
from gpufleet.checks.references import Referable, Reference
from gpufleet.checks.report import At, Report
from gpufleet.checks.rules import Rule
from gpufleet.checks.shape import MISPLACED_SECRET, ShapeChecker
from gpufleet.config.stack_config import NAMESPACE, StackConfig, structured
from gpufleet.fleet.args import SETTINGS, BudgetArgs, PricesArgs
from gpufleet.fleet.budget import check_budget
from gpufleet.fleet.collisions import check_collisions
from gpufleet.fleet.cost import Estimate, estimate
from gpufleet.fleet.credentials import CREDENTIALS, read_credentials
from gpufleet.fleet.sections import SECTIONS
from gpufleet.fleet.stated import check_stated
from gpufleet.sections.live_checks import ask_clouds
from gpufleet.sections.section import SomeEntry, SomeSection
from gpufleet.values.trees import value_at
from gpufleet.values.wording import camel_case, closest, suggestion

_LARGEST_VARIABLE = 128 * 1024


@dataclass(frozen=True)
class Fleet:
    config: StackConfig
    entries: Sequence[SomeEntry]
    """Each after those that it refers to."""
    budget: BudgetArgs
    prices: PricesArgs

    @property
    def clusters(self) -> list[Manifests]:
        return [cluster for entry in self.entries if (cluster := entry.cluster)]

    @cached_property
    def cost(self) -> Estimate:
        lines = (line for entry in self.entries for line in entry.cost())
        return estimate(lines, self.prices, self.budget.get("assume", {}))

    def with_entries(self, changed: Mapping[str, SomeEntry]) -> "Fleet":
        """Returns the stack with some entries, given by their paths, in place of its own."""
        return replace(self, entries=[changed.get(entry.path, entry) for entry in self.entries])

    def check_budget(self, report: Report) -> None:
        """Holds what will be applied to the budget, unless the stack has errors that make its cost meaningless."""
        if self.budget and not report.failed:
            check_budget(self.budget, self.cost, report.root.budget)

    def check_live(self, report: Report) -> None:
        """Asks the clouds about the entries that a run asks about."""
        ask_clouds((entry for entry in self.entries if entry.asks_cloud), report.root, self.config.values)


def check_fleet(config: StackConfig, report: Report, *, with_budget: bool = True) -> Fleet:
    """Checks all that the stack's config alone shows.

    A caller that knows what the clusters were before leaves the budget out, and checks it on the effective ones.
    """
    root, entries = report.root, []
    _check_keys(config, root)
    references: dict[type[Referable], dict[str, Reference[object]]] = {
        section.referred.through: {} for section in SECTIONS if section.referred
    }
    credentials = read_credentials(config, root[CREDENTIALS])
    checker = ShapeChecker({CredentialsArgs: credentials, **references}, camel_keys=True)
    for section in SECTIONS:
        settings = config.under(section.provider)
        for name, written in _written_entries(config, section, root[section.key]):
            if report.is_full:
                break
            at = root[section.key][name]
            entries.append(entry := section.entry(name, checker.check(written, section.args_type, at), at))
            if section.check_with_provider:
                section.check_with_provider(entry.plan, settings, at)
            if section.referred and entry.reference:
                references[section.referred.through][name] = entry.reference
    check_collisions(entries, config, report)
    fleet = Fleet(config, entries, **{key: _setting(config, key, root[key]) for key in SETTINGS})
    if (fleet.prices or "assume" in fleet.budget) and not report.failed:
        check_stated(config, [line for entry in entries for line in entry.cost()], root)
    if with_budget:
        fleet.check_budget(report)
    management = config.under("kubernetes")
    if fleet.clusters and not (management.get("context") or management.get("kubeconfig")):
        root["kubernetes:context"].error(
            Rule.MANAGEMENT_CLUSTER,
            "name the management cluster, so that the shell's current context is never used by accident; "
            "run `pulumi config set kubernetes:context NAME`",
        )
    return fleet


def _setting(config: StackConfig, key: str, at: At) -> Any:
    written = structured(config.values.get(f"{NAMESPACE}:{key}"))
    if f"{NAMESPACE}:{key}" in config.decrypted:
        at.error(Rule.SECRET, MISPLACED_SECRET)
        return {}
    return ShapeChecker(camel_keys=True).check(written, SETTINGS[key], at)


def _check_keys(config: StackConfig, root: At) -> None:
    sections = [section.key for section in SECTIONS]
    for full_key in config.values:
        namespace, _, key = full_key.partition(":")
        if root.report.is_full:
            break
        if namespace == NAMESPACE:
            if key not in (known := [*sections, *SETTINGS, CREDENTIALS, "include"]):
                root[key].error(Rule.UNKNOWN_KEY, f"unknown key; {suggestion(key, known)}")
        elif meant := _misspelt_section(namespace, key, [*sections, "include"]):
            # To Pulumi, a section that is not read looks like the removal of its entries.
            root[full_key].error(
                Rule.UNKNOWN_KEY, f"gpufleet would ignore this, and delete what it declares; write {NAMESPACE}:{meant}"
            )
        # A program of the user's own may well have a budget, so only a near miss of our namespace counts.
        elif closest(namespace, [NAMESPACE], cutoff=0.8) and (meant := closest(key, SETTINGS, cutoff=0.85)):
            root[full_key].error(Rule.UNKNOWN_KEY, f"gpufleet would ignore this; write {NAMESPACE}:{meant}")
        elif key in sections:
            root[full_key].warn(Rule.UNKNOWN_KEY, f"gpufleet does not read this; did you mean {NAMESPACE}:{key}?")
    if config.size_in_environment > _LARGEST_VARIABLE:
        root.warn(
            Rule.LIMIT,
            "Pulumi passes config in one environment variable, which on Linux holds 128 KiB; "
            "move entries to a file that `gpufleet:include` names",
        )


def _misspelt_section(namespace: str, key: str, sections: Sequence[str]) -> str | None:
    """The section that a key outside our namespace stands for. Without a colon, it gets the project's namespace."""
    if closest(namespace, [NAMESPACE]) or re.search("gpu|fleet", namespace.lower()):
        return closest(key, sections, cutoff=0.85)
    return closest(key[len(NAMESPACE) :], sections) if key.lower().startswith(NAMESPACE) else None


def _written_entries(config: StackConfig, section: SomeSection, at: At) -> Iterator[tuple[str, object]]:
    key = f"{NAMESPACE}:{section.key}"
    written = structured(config.values.get(key))
    if key in config.decrypted or isinstance(written, Encrypted):
        # Any other message about this section might quote the secret.
        at.error(Rule.SECRET, MISPLACED_SECRET)
    elif isinstance(written, Mapping):
        yield from ((name, written[name]) for name in _referred_first(section, written))
    elif written is not None:
        at.error(Rule.TYPE, "expected a map from each entry's name to its settings")


def _referred_first(section: SomeSection, written: Mapping[str, object]) -> list[str]:
    """Orders a section whose entries refer to each other, as an image that is built from another does.

    A cycle has no such order. The names are then just sorted, and one reference is reported as not defined.
    """
    through = section.referred.through if section.referred else None
    keys = [camel_case(field.name) for field in section.fields if field.hint is through]
    graph = {
        name: [target for key in keys if isinstance(target := value_at(written[name], key), str) and target in written]
        for name in sorted(written)
    }
    try:
        return list(graphlib.TopologicalSorter(graph).static_order())
    except graphlib.CycleError:
        return list(graph)
