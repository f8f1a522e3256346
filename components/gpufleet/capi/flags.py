"""The user's `extraArgs` for a program, which would exit at a flag that it does not know or cannot parse."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.checks.waivers import Waivers
from gpufleet.values.wording import closest, quoted, without_login

LONGEST_VALUE = 1024
LIFT_UNKNOWN = f" If your release has it, set `controlPlane.allow` to [{Rule.UNKNOWN_FLAG}]"
# Cluster API takes 100 flags for a program, and a few of them are ours.
_MOST_FLAGS = 90
# How Go's flag packages spell each type.
_SPELLINGS = {
    "bool": (r"[10tTfF]|true|True|TRUE|false|False|FALSE", '"true" or "false"'),
    "int": (r"[-+]?[0-9]{1,18}", "a whole number"),
    "float": (r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", "a number"),
    "duration": (r"0|-?([0-9]+(\.[0-9]+)?(ns|us|ms|s|m|h))+", "a time with its unit, such as 90s, 10m or 1h"),
}
# The flags whose text a program parses further, by a pattern over their names.
_FORMATS = {
    "feature-gates": (r"\w+=(true|false)(, ?\w+=(true|false))*", "a list like Name=true,Other=false"),
    "logging-format": ("text|json", "text or json"),
    "audit-log-format": ("legacy|json", "legacy or json"),
    "audit-(log|webhook)-mode": ("batch|blocking|blocking-strict", "batch, blocking or blocking-strict"),
    "oidc-signing-algs": (r"([REP]S(256|384|512),?)+", "a list like RS256,ES256"),
    "service-node-port-range": (r"[0-9]{1,5}[-+][0-9]{1,5}", "a range like 30000-32767"),
    "tls-cipher-suites": (r"TLS_[A-Z0-9_]+(, ?TLS_[A-Z0-9_]+)*", "a list of Go's names, each starting with TLS_"),
    "tls-min-version": ("VersionTLS1[0-3]", "a name like VersionTLS12"),
    "(cores|memory)-total": ("[0-9]+:[0-9]+", "MIN:MAX"),
    "gpu-total": ("[^:]+:[0-9]+:[0-9]+", "TYPE:MIN:MAX"),
    ".*-utilization-threshold": (r"0?\.[0-9]+|[01](\.0*)?", "a fraction from 0 to 1"),
}
_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}


@dataclass(frozen=True)
class Flag:
    value: str
    at: At


def resolve_flags(written: Mapping[str, str], ours: Mapping[str, str], at: At, rule: Rule) -> dict[str, Flag]:
    """By name, in that order, so that reordering them rolls nothing. `ours` has the fix for each flag that we need."""
    flags: dict[str, Flag] = {}
    for key, value in written.items():
        name = key.removeprefix("--").replace("_", "-")
        if not re.fullmatch(r"[a-z][-a-z0-9]{0,255}", name):
            at[key].reject(rule, 'this is not a flag\'s name; write each flag like {log-flush-frequency: "10s"}')
        elif name in ours:
            at[key].reject(rule, f"gpufleet relies on this flag; {ours[name]}")
        elif name in flags:
            at[key].reject(rule, f"{name} is given twice; keep one")
        elif len(value) > LONGEST_VALUE or not value.isprintable():
            at[key].reject(rule, f"a flag takes one line of at most {LONGEST_VALUE} characters; shorten it")
        flags[name] = Flag(value, at[key])
    if len(flags) > _MOST_FLAGS:
        at.reject(Rule.LIMIT, f"a program may get at most {_MOST_FLAGS} further flags; remove some")
    return dict(sorted(flags.items()))


def check_flags(flags: Mapping[str, Flag], program: str, waivers: Waivers) -> None:
    """Holds flags to those that `program` is known to take. Another release of it may take others."""
    known = program_facts()[program]
    for name, flag in flags.items() if len(flags) <= _MOST_FLAGS else ():
        formats = (each for names, each in _FORMATS.items() if re.fullmatch(names, name))
        pattern, expected = next(formats, _SPELLINGS.get(known.get(name), (".*", "")))
        if name not in known:
            message = f"{program} has no such flag, and would not start; {near_miss(name, known)}"
            waivers.refuse(flag.at, Rule.UNKNOWN_FLAG, message, LIFT_UNKNOWN)
        elif not re.fullmatch(pattern, flag.value):
            flag.at.reject(Rule.FLAG, f"{name} takes {expected}, not {quoted(flag.value)}")
        if "://" in flag.value and without_login(flag.value) != flag.value:
            flag.at.reject(Rule.URL, "a flag is stored in clear text, and must not hold a login; remove it")


def near_miss(name: str, known: Iterable[str]) -> str:
    """The choices are too many to list."""
    return f"did you mean {meant}?" if (meant := closest(name, known)) else "remove it."


def is_false(value: str) -> bool:
    return value.lower() in ("0", "f", "false")


def seconds_in(duration: str) -> float:
    return sum(float(count) * _SECONDS[unit] for count, unit in re.findall(r"(\d+\.?\d*)(ns|us|ms|s|m|h)", duration))


@cache
def program_facts() -> dict[str, Any]:
    """Written by `scripts/program_facts.py`, from `kube-apiserver --help` and the autoscaler's source."""
    return dict(json.loads((Path(__file__).parent / "data/flags.json").read_bytes()))
