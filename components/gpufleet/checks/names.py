"""Rules for names and versions that both clouds share."""

import re
from dataclasses import dataclass

from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.values.wording import quoted


def check_name(name: str, at: At, *, longest: int, why: str = "", letter_first: bool = True) -> str:
    """A DNS label. Google also wants a letter first."""
    first = "[a-z]" if letter_first else "[a-z0-9]"
    if len(name) > longest:
        at.error(Rule.NAME_LENGTH, f"{quoted(name)} has {len(name)} characters; use at most {longest}{why}")
    elif not re.fullmatch(rf"{first}([-a-z0-9]*[a-z0-9])?", name):
        start = "start with a letter and " if letter_first else ""
        at.error(
            Rule.NAME,
            f"{quoted(name)} is not a valid name; use lower-case letters, digits and hyphens, "
            f"{start}end with a letter or digit",
        )
    return name


def is_dns_name(name: str) -> bool:
    label = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
    return len(name) <= 253 and bool(re.fullmatch(rf"{label}(\.{label})*", name))


@dataclass(frozen=True, order=True)
class Version:
    """A Kubernetes 1.x release."""

    minor: int
    patch: int
    suffix: str = ""

    @property
    def bare(self) -> str:
        return f"1.{self.minor}.{self.patch}"

    def __str__(self) -> str:
        return f"v{self.bare}{self.suffix}"


def version_in(text: str) -> Version | None:
    number = r"(0|[1-9][0-9]{0,2})"
    match = re.fullmatch(rf"[vV]?1\.{number}\.{number}([-+][0-9A-Za-z.+-]{{1,60}})?", text.strip())
    return Version(int(match[1]), int(match[2]), match[3] or "") if match else None


def parse_version(text: str, at: At) -> Version | None:
    if not (version := version_in(text)):
        at.reject(Rule.VERSION, f"{quoted(text)} is not a full Kubernetes version; write it like v1.36.8")
    return version
