"""Examines every prerequisite of a stack."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gpufleet.checks.cloud_errors import CloudError
from gpufleet.checks.problems import Severity
from gpufleet.checks.report import Report
from gpufleet.doctor.management import ManagementCluster
from gpufleet.fleet.check import Fleet
from gpufleet.sections.prerequisites import Area, Finding, Prerequisite, Verdict
from gpufleet.sections.programs import Plugin, PulumiCli
from gpufleet.sections.section import SomeEntry, ask_clouds
from gpufleet.values.wording import listing


def examine(fleet: Fleet, folder: Path) -> list[Finding]:
    """One at a time: each imports its client on first use, and threads that import overlapping ones can deadlock."""
    prerequisites = dict.fromkeys(_prerequisites(fleet, folder))
    findings = dict.fromkeys(finding for each in prerequisites for finding in _findings(each))
    return sorted(findings, key=lambda finding: list(Area).index(finding.area))


def _prerequisites(fleet: Fleet, folder: Path) -> Iterator[Prerequisite]:
    yield PulumiCli(folder)
    if fleet.clusters:
        yield Plugin("kubernetes")
        yield ManagementCluster(fleet.config.under("kubernetes"), fleet.clusters)
    by_cloud: dict[object, list[SomeEntry]] = {}
    for entry in fleet.entries:
        section = entry.section
        if section.prerequisites:
            yield from section.prerequisites(entry.plan, fleet.config.under(section.provider))
        if section.live_check:
            by_cloud.setdefault(section.live_check.ask, []).append(entry)
    yield from (_LiveChecks(fleet, entries) for entries in by_cloud.values())


def _findings(prerequisite: Prerequisite) -> list[Finding]:
    """Keeps what was found before a server stopped answering."""
    findings: list[Finding] = []
    try:
        for finding in prerequisite.examine():
            findings.append(finding)
    except CloudError as error:
        findings.append(Finding(prerequisite.area, Verdict.GAP, str(error)))
    return findings


@dataclass(frozen=True, eq=False)
class _LiveChecks:
    """What `check --live` asks of one cloud."""

    fleet: Fleet
    entries: list[SomeEntry]
    area = Area.CLOUD

    def examine(self) -> Iterator[Finding]:
        report = Report()
        ask_clouds(self.entries, report.root, self.fleet.config.values)
        for problem in report.problems:
            yield Finding(
                self.area, Verdict.GAP if problem.severity is Severity.ERROR else Verdict.UNKNOWN, problem.summary
            )
        if not report.problems:
            names = listing((entry.path for entry in self.entries), "and")
            yield Finding(self.area, Verdict.OK, f"the images, networks and capacity of {names}")
