"""Problems, and the cursor through which rules report them."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Any, TypeVar

from gpufleet.inputs.later import as_output, is_output
from gpufleet.inputs.wording import camel_case, printable, snake_case

if TYPE_CHECKING:
    import pulumi

T = TypeVar("T")
Path = tuple[str | int, ...]


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"


@dataclass(frozen=True)
class Problem:
    severity: Severity
    rule: str
    path: Path
    message: str

    @property
    def dotted_path(self) -> str:
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path)
        return "".join(steps).removeprefix(".")

    @property
    def summary(self) -> str:
        subject = f"{self.dotted_path}: " if self.path else ""
        return printable(f"{subject}{self.message} [{self.rule}]")

    def __str__(self) -> str:
        return f"{self.severity}: {self.summary}"


class Report:
    """Gathers problems, with keys spelt as their reader wrote them: camelCase, or snake_case in Python."""

    def __init__(self, *, python: bool = False, discreet: bool = False) -> None:
        """`discreet` is for checking a secret, which a rule's own message would quote."""
        self.python = python
        self._discreet = discreet
        self._problems: dict[Problem, None] = {}
        self._unusable: set[Path] = set()

    @property
    def root(self) -> "At":
        return At(self, ())

    @property
    def problems(self) -> list[Problem]:
        return list(self._problems)

    @property
    def failed(self) -> bool:
        return any(problem.severity is Severity.ERROR for problem in self._problems)

    def spell(self, field: str) -> str:
        return field if self.python else camel_case(field)

    def add(self, severity: Severity, rule: str, path: Path, message: str) -> None:
        if any(path[:depth] in self._unusable for depth in range(len(path) + 1)):
            return
        if self._discreet and rule != "credentials":
            message = "this secret value breaks the rule; pass it as plain text to see why"
        if self.python:
            message = re.sub(r"`[a-zA-Z.]+[`:]", lambda key: snake_case(key[0]), message)
        self._problems[Problem(severity, rule, path, message)] = None

    def silence(self, path: Path) -> None:
        """Drop later problems at or below `path`: they would be about a stand-in, not the user's value."""
        self._unusable.add(path)

    def forget(self) -> None:
        self._problems.clear()


@dataclass(frozen=True)
class _Inheritance:
    own: Mapping[str, Any]
    defaults: Mapping[str, Any]
    defaults_at: "At"


@dataclass(frozen=True, eq=False, repr=False)
class At:
    """A place in the user's input. Attributes step into our fields, and items into the user's keys:
    `at.pools[name].boot_disk.error(...)`.
    """

    report: Report
    path: Path
    _inheritance: _Inheritance | None = None

    def __getattr__(self, field: str) -> "At":
        if field.startswith("_"):
            raise AttributeError(field)
        child = self[self.report.spell(field)]
        if not (source := self._inheritance) or field not in source.defaults:
            return child
        default_at: At = getattr(source.defaults_at, field)
        if field not in source.own:
            return default_at
        own, default = source.own[field], source.defaults[field]
        return child.inheriting(own, default, default_at) if isinstance(own, dict) else child

    def __getitem__(self, key: str | int) -> "At":
        return At(self.report, (*self.path, key))

    def inheriting(self, own: Mapping[str, Any], defaults: Mapping[str, Any], defaults_at: "At") -> "At":
        """The same place, where a problem with an inherited value points at the line that set it."""
        return At(self.report, self.path, _Inheritance(own, defaults, defaults_at))

    def error(self, rule: str, message: str) -> None:
        self.report.add(Severity.ERROR, rule, self.path, message)

    def warn(self, rule: str, message: str) -> None:
        self.report.add(Severity.WARNING, rule, self.path, message)

    def reject(self, rule: str, message: str) -> None:
        """An error after which nothing more is worth saying about this value."""
        self.error(rule, message)
        self.report.silence(self.path)

    def within(self, value: int, low: int, high: int, rule: str = "range") -> int:
        """The value, held to its range so that later steps can rely on it."""
        if not low <= value <= high:
            self.reject(rule, f"{value} is out of range; use {low} to {high}")
        return min(max(value, low), high)

    def checked(self, value: Any, rule: Callable[[Any, "At"], T]) -> "T | pulumi.Output[T]":
        """Run a rule on a value: now if it is plain, and once it is known if it is an Output."""
        if not is_output(value):
            return rule(value, self)
        from gpufleet.inputs.errors import settle  # here, because it imports Pulumi

        def check_known(pair: list[Any]) -> T:
            known, is_secret = pair
            report = Report(python=self.report.python, discreet=is_secret and isinstance(known, str))
            result = rule(known, At(report, self.path))
            settle(report)
            return result

        return as_output([value, value.is_secret()]).apply(check_known)
