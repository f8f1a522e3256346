"""Reads the dated files in `data/`."""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any


@cache
def facts(name: str) -> dict[str, Any]:
    return tomllib.loads((Path(__file__).parent / f"data/{name}.toml").read_text(encoding="utf-8"))


def release(version: str) -> tuple[int, ...]:
    """A chart's or a driver's version as numbers to compare, without any suffix."""
    return tuple(int(number) for number in re.findall(r"[0-9]{1,9}", version.partition("-")[0])[:3])


def chart_needed_for(ability: str, chart_version: str) -> str | None:
    """The first chart with an ability that `chart_version` lacks, or None if it has it."""
    since: str = facts("charts")["since"][ability]
    return since if release(chart_version) < release(since) else None


def toolkit_needed_for(ability: str, toolkit_version: str) -> str | None:
    since: str = facts("charts")["toolkit_since"][ability]
    return since if release(toolkit_version) < release(since) else None


def default_branch_of(chart_version: str) -> str | None:
    defaults = facts("charts")["default_driver"]
    return next((defaults[since] for since in reversed(defaults) if release(since) <= release(chart_version)), None)
