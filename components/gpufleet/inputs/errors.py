"""How problems reach someone who runs Pulumi."""

from collections.abc import Iterable

import pulumi

from gpufleet.inputs.problems import Problem, Report


class FleetError(pulumi.RunError):
    """Every problem with some arguments. Pulumi prints a RunError with no traceback."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__("\n  ".join(["gpufleet refused the configuration:", *map(str, self.problems)]))


def settle(report: Report) -> None:
    """Raise every problem if one is an error, and otherwise log the warnings."""
    if report.failed:
        raise FleetError(report.problems)
    for problem in report.problems:
        pulumi.log.warn(problem.summary)
