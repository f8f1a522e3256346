"""Examines every prerequisite of a stack."""

import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpufleet.checks.cloud_errors import CloudError
from gpufleet.checks.problems import Severity
from gpufleet.checks.report import Report
from gpufleet.doctor.management import ManagementCluster
from gpufleet.doctor.mending_programs import missing_programs
from gpufleet.fleet.check import Fleet
from gpufleet.sections.effective import in_view_of_what_is_live
from gpufleet.sections.live_checks import ask_clouds
from gpufleet.sections.prerequisites import Area, Finding, Prerequisite, Verdict
from gpufleet.sections.programs import Plugin, PulumiCli
from gpufleet.sections.section import SomeEntry
from gpufleet.values.wording import listing

_PATIENCE_SECONDS = 300


def examine(fleet: Fleet, folder: Path) -> list[Finding]:
    findings = side_by_side(list(dict.fromkeys(_prerequisites(fleet, folder))))
    findings += missing_programs(findings)
    return sorted(dict.fromkeys(findings), key=lambda finding: list(Area).index(finding.area))


def side_by_side(prerequisites: Sequence[Prerequisite], seconds: float = _PATIENCE_SECONDS) -> list[Finding]:
    examinations = [_Examination(each) for each in prerequisites]
    for each in examinations:
        each.start()
    deadline = time.monotonic() + seconds
    for each in examinations:
        each.join(max(0, deadline - time.monotonic()))
    return [finding for each in examinations for finding in each.so_far(seconds)]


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


class _Examination(threading.Thread):
    """Keeps what was found before a server stopped answering. As a daemon, it cannot hold up the command's exit."""

    def __init__(self, prerequisite: Prerequisite) -> None:
        super().__init__(daemon=True)
        self._prerequisite = prerequisite
        self._findings: list[Finding] = []
        self._failure: Exception | None = None

    def run(self) -> None:
        try:
            for finding in self._prerequisite.examine():
                self._findings.append(finding)
        except Exception as error:
            self._failure = error

    def so_far(self, seconds: float) -> list[Finding]:
        failure = CloudError(f"a question had no answer after {seconds:g} s") if self.is_alive() else self._failure
        if failure and not isinstance(failure, CloudError):
            raise failure
        return [*self._findings, *([Finding(self._prerequisite.area, Verdict.GAP, str(failure))] if failure else [])]


@dataclass(frozen=True, eq=False)
class _LiveChecks:
    """What `check --live` asks of one cloud."""

    fleet: Fleet
    entries: list[SomeEntry]
    area = Area.CLOUD

    def examine(self) -> Iterator[Finding]:
        report = Report()
        entries = in_view_of_what_is_live(self.entries, self.fleet.config.under("kubernetes"))
        ask_clouds(entries, report.root, self.fleet.config.values)
        for problem in report.problems:
            yield Finding(
                self.area, Verdict.GAP if problem.severity is Severity.ERROR else Verdict.UNKNOWN, problem.summary
            )
        if not report.problems:
            names = listing((entry.path for entry in self.entries), "and")
            yield Finding(self.area, Verdict.OK, f"the images, networks and capacity of {names}")
