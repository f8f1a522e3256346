"""How problems reach someone who runs Pulumi."""

from collections.abc import Iterable

import pulumi

from gpufleet.checks.problems import Problem


class FleetError(pulumi.RunError):
    """Every problem with some arguments. Pulumi prints a RunError with no traceback."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__("\n  ".join(["gpufleet refused the configuration:", *map(str, self.problems)]))
