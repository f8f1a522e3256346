"""Gathers problems, through a cursor that knows where in the input each one is."""

import pathlib
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from gpufleet.checks.problems import Path, Problem, Severity
from gpufleet.checks.rules import Rule
from gpufleet.values.outputs import as_output, is_output
from gpufleet.values.wording import camel_case, shortened, snake_case

if TYPE_CHECKING:
    import pulumi

T = TypeVar("T")
# These keep a report readable, and its size bounded whatever the input.
_MOST_OF_A_SEVERITY = 100
_MOST_BYTES_OF_A_SEVERITY = 60_000
_LONGEST_MESSAGE = 1000


@dataclass(frozen=True)
class Source:
    """Where some input came from. The default is a stack file."""

    python: bool = False
    """Whether its keys are in snake_case, which messages must then use too."""
    has_sections: bool = True
    """Whether a path starts with a section and then an entry's name, or with the name alone."""
    folder: pathlib.Path = field(default_factory=pathlib.Path)
    """Where the relative paths of local files start."""
    has_our_keys: bool = True
    """False for someone's raw resource, to whom advice about our keys is of no use."""

    @property
    def is_other_language(self) -> bool:
        """Whether it came through the provider host, from a program that cannot run Python's dynamic resources."""
        return not self.python and not self.has_sections


class Report:
    """Gathers problems, each once, with keys spelt as their reader wrote them."""

    def __init__(self, source: Source | None = None, *, hides_values: bool = False, is_bounded: bool = True) -> None:
        """`hides_values` replaces each message, for input that is a secret, since most messages quote the value."""
        self.source = source or Source()
        self._hides_values, self._is_bounded = hides_values, is_bounded
        self._problems: dict[Problem, None] = {}
        self._silenced: set[Path] = set()
        self._counts: Counter[Severity] = Counter()
        self._bytes: Counter[Severity] = Counter()
        self._full: set[Severity] = set()

    @property
    def root(self) -> "At":
        return At(self, ())

    @property
    def problems(self) -> list[Problem]:
        return list(self._problems)

    @property
    def failed(self) -> bool:
        return bool(self._counts[Severity.ERROR])

    @property
    def is_full(self) -> bool:
        """Whether further errors would be dropped, so that there is no point in looking for them."""
        return Severity.ERROR in self._full

    def add(self, severity: Severity, rule: Rule, path: Path, message: str) -> None:
        if severity in self._full or any(path[:depth] in self._silenced for depth in range(len(path) + 1)):
            return
        if self._hides_values and rule is not Rule.CREDENTIALS:
            message = "this secret value breaks the rule; pass it as plain text to see why"
        if self.source.python:
            message = re.sub(r"`[a-zA-Z.]+[`:]", lambda key: snake_case(key[0]), message)
        problem = Problem(severity, rule, path, shortened(message, _LONGEST_MESSAGE))
        if problem in self._problems:
            return
        is_long = self._counts[severity] >= _MOST_OF_A_SEVERITY or self._bytes[severity] > _MOST_BYTES_OF_A_SEVERITY
        if is_long and self._is_bounded:
            self._full.add(severity)
            problem = Problem(severity, Rule.LIMIT, (), f"there are more {severity}s; mend these to see the rest")
        self._problems[problem] = None
        self._counts[severity] += 1
        self._bytes[severity] += len(ascii(problem.summary))

    def silence(self, path: Path) -> None:
        """Drops later problems at or below `path`. They would be about the stand-in for a bad value."""
        self._silenced.add(path)

    def raise_or_warn(self) -> None:
        """In a Pulumi run: raises every problem if one is an error, and otherwise logs the warnings."""
        # These are imported late so that the command line starts without Pulumi.
        import pulumi

        from gpufleet.checks.errors import FleetError

        if self.failed:
            raise FleetError(self.problems)
        for problem in self.problems:
            pulumi.log.warn(problem.summary)


@dataclass(frozen=True)
class _Inheritance:
    own: Mapping[str, Any]
    defaults: Mapping[str, Any]
    defaults_place: "Place"


@dataclass(frozen=True)
class Place:
    """Where something was written. A plan keeps this, so that a later rule can point at the user's own line."""

    source: Source
    path: Path
    inheritance: _Inheritance | None = None

    def in_new_report(self, *, hides_values: bool = False) -> "At":
        return Report(self.source, hides_values=hides_values).root.move_to(self)

    def checked(self, value: "pulumi.Output[Any]", rule: Callable[[Any, "At"], T]) -> "pulumi.Output[T]":
        """Runs a rule once an Output is known. By then the first report has been printed, so it gets a new one."""

        def check_known(pair: list[Any]) -> T:
            known, is_secret = pair
            at = self.in_new_report(hides_values=is_secret and isinstance(known, str))
            result = rule(known, at)
            at.report.raise_or_warn()
            return result

        return as_output([value, value.is_secret()]).apply(check_known)


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class At:
    """A cursor over the user's input, through which a rule reports.

    Attributes step into our keys, and items into the user's own: `at.pools[name].boot_disk.error(...)`.
    """

    report: Report
    trail: Path
    _inheritance: _Inheritance | None = None

    def __getattr__(self, key: str) -> "At":
        if key.startswith("_"):
            raise AttributeError(key)
        child = self[key if self.report.source.python else camel_case(key)]
        if not (inherited := self._inheritance) or key not in inherited.defaults:
            return child
        default_at: At = getattr(self.move_to(inherited.defaults_place), key)
        if key not in inherited.own:
            return default_at
        own, default = inherited.own[key], inherited.defaults[key]
        return child.inheriting(own, default, default_at) if isinstance(own, dict) else child

    def __getitem__(self, key: str | int) -> "At":
        return At(self.report, (*self.trail, key))

    # Every index exists, so without this Python would iterate over a cursor for ever.
    __iter__ = None

    @property
    def place(self) -> Place:
        return Place(self.report.source, self.trail, self._inheritance)

    @property
    def entry(self) -> "At":
        """The top of the entry that this cursor is in."""
        return At(self.report, self.trail[: 2 if self.report.source.has_sections else 1])

    def move_to(self, place: Place) -> "At":
        return At(self.report, place.path, place.inheritance)

    def inheriting(self, own: Mapping[str, Any], defaults: Mapping[str, Any], defaults_at: "At") -> "At":
        """The same place, where a problem with an inherited value points at the line that set it."""
        return At(self.report, self.trail, _Inheritance(own, defaults, defaults_at.place))

    def error(self, rule: Rule, message: str) -> None:
        self.report.add(Severity.ERROR, rule, self.trail, message)

    def warn(self, rule: Rule, message: str) -> None:
        self.report.add(Severity.WARNING, rule, self.trail, message)

    def reject(self, rule: Rule, message: str) -> None:
        """An error that also silences every later problem with this value."""
        self.error(rule, message)
        self.report.silence(self.trail)

    def about_our_keys(self, advice: str) -> str:
        return advice if self.report.source.has_our_keys else ""

    def within(self, value: int, low: int, high: int, rule: Rule = Rule.RANGE) -> int:
        """Reports a value that is out of range, and returns it clamped, so that later steps can rely on it."""
        if not low <= value <= high:
            self.reject(rule, f"{value} is out of range; use {low} to {high}")
        return min(max(value, low), high)

    def checked(self, value: Any, rule: Callable[[Any, "At"], T]) -> "T | pulumi.Output[T]":
        """Runs a rule on a value: now if it is plain, and once it is known if it is an Output."""
        return self.place.checked(value, rule) if is_output(value) else rule(value, self)
