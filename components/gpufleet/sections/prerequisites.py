"""What must be in place before `pulumi up`, and what `gpufleet doctor` finds of it."""

import importlib.util
import re
import shlex
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from gpufleet.checks.cloud_errors import import_late


class Verdict(StrEnum):
    """The values are public, in `doctor --json`."""

    OK = "ok"
    UNKNOWN = "unknown"
    GAP = "gap"


class Area(StrEnum):
    MACHINE = "this machine"
    MANAGEMENT = "the management cluster"
    CLOUD = "the cloud"


@dataclass(frozen=True)
class Finding:
    area: Area
    verdict: Verdict
    text: str
    fix: str | None = None
    """A shell command."""


class Prerequisite(Protocol):
    """Those that are equal are examined once."""

    @property
    def area(self) -> Area: ...

    def examine(self) -> Iterable[Finding]:
        """Only reads. It raises `CloudError` if it cannot go on."""


@dataclass(frozen=True)
class Extra:
    """One of gpufleet's optional dependencies."""

    name: str
    module: str
    area = Area.MACHINE

    @property
    def is_installed(self) -> bool:
        try:
            return bool(importlib.util.find_spec(self.module))
        except ModuleNotFoundError:
            return False

    def examine(self) -> Iterator[Finding]:
        if self.is_installed:
            yield Finding(self.area, Verdict.OK, f"the [{self.name}] extra is installed")
        else:
            # Its packages are named one by one, since no index has gpufleet itself.
            listed = (each.partition(";") for each in import_late("importlib.metadata").requires("gpufleet"))
            packages = [package for package, _, marker in listed if re.search(rf"extra == .{self.name}.$", marker)]
            fix = shlex.join([sys.executable, "-m", "pip", "install", *packages])
            yield Finding(self.area, Verdict.GAP, f"the [{self.name}] extra is not installed", fix)


@dataclass(frozen=True)
class Unseen:
    """Something that a stack relies on, and that we have no way to ask about."""

    area: Area
    text: str

    def examine(self) -> Iterator[Finding]:
        yield Finding(self.area, Verdict.UNKNOWN, self.text)
