"""One thing that is wrong with the input."""

import re
from dataclasses import dataclass
from enum import StrEnum

from gpufleet.checks.rules import Rule
from gpufleet.values.wording import printable, shortened, without_login

Path = tuple[str | int, ...]
_LONGEST_PATH = 300


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"


@dataclass(frozen=True)
class Problem:
    severity: Severity
    rule: Rule
    path: Path
    message: str

    @property
    def dotted_path(self) -> str:
        steps = (f"[{step}]" if isinstance(step, int) else f".{_shown(step)}" for step in self.path)
        return shortened("".join(steps).removeprefix("."), _LONGEST_PATH)

    @property
    def summary(self) -> str:
        subject = f"{self.dotted_path}: " if self.path else ""
        return printable(f"{subject}{self.message} [{self.rule}]")

    def __str__(self) -> str:
        return f"{self.severity}: {self.summary}"


def _shown(key: str) -> str:
    """A key, without a secret that a missing space has made part of it, as in `{password:hunter2}`."""
    return re.sub(r"(?is)^(.{0,20}(?:pass|pwd|token|key|secret)\w{0,9}[:= ]).+", r"\1[secret]", without_login(key))
