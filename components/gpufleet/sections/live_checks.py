"""Asks the clouds about a stack's entries, side by side, and gives up on one that does not answer."""

import threading
from collections.abc import Iterable, Mapping, Sequence

from gpufleet.checks.cloud_errors import Silence
from gpufleet.checks.report import At, Report
from gpufleet.checks.rules import Rule
from gpufleet.sections.section import SomeEntry

# With the time that the clients take to load, a cloud that does not answer then costs less than 30 seconds.
_PATIENCE_SECONDS: float = 20


def ask_clouds(entries: Iterable[SomeEntry], at: At, config: Mapping[str, object]) -> None:
    """Runs the entries' live checks, each cloud once. Problems go to the report of `at`."""
    by_cloud: dict[object, list[SomeEntry]] = {}
    for entry in entries:
        if check := entry.section.live_check:
            by_cloud.setdefault(check.ask, []).append(entry)
    inquiries = [_Inquiry(own, Report(at.report.source), config) for own in by_cloud.values()]
    for inquiry in inquiries:
        inquiry.start()
    for inquiry in inquiries:
        inquiry.finish(at)


class _Inquiry(threading.Thread):
    """The questions to one cloud. As a daemon, it cannot hold up the end of the process.

    The limit is on silence and not on the whole, so a large stack whose cloud answers is checked to its end.
    """

    def __init__(self, entries: Sequence[SomeEntry], report: Report, config: Mapping[str, object]) -> None:
        super().__init__(daemon=True)
        self._entries, self._report, self._config = entries, report, config
        self._silence = Silence()
        self._failure: Exception | None = None

    def run(self) -> None:
        self._silence.listen()
        try:
            demands: list[object] = []
            for entry in self._entries:
                check = entry.section.live_check
                assert check
                demands += check.demands(entry.plan, entry.effective, self._report.root.move_to(entry.place))
            assert check
            check.ask(demands, self._config)
        except Exception as error:
            self._failure = error

    def finish(self, at: At) -> None:
        """Waits for the answers, and adds the problems that were found to the report of `at`."""
        while self.is_alive() and (left := _PATIENCE_SECONDS - self._silence.seconds) > 0:
            self.join(left)
        if self._failure:
            raise self._failure
        for problem in self._report.problems:
            at.report.add(problem.severity, problem.rule, problem.path, problem.message)
        if self.is_alive():
            at.move_to(self._entries[0].place).warn(
                Rule.LIVE_CHECK,
                f"not fully checked, since the cloud gave no answer for {_PATIENCE_SECONDS:g} s; check your network",
            )
