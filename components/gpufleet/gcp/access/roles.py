"""The custom roles, each with what one program calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from gpufleet.gcp.catalog import read_toml


@dataclass(frozen=True)
class Role:
    name: str
    title: str
    permissions: Sequence[str]


@cache
def role_named(name: str) -> Role:
    facts = read_toml("roles.toml")[name]
    verbs = facts["permissions"]
    return Role(name, facts["title"], [f"compute.{noun}.{verb}" for noun in verbs for verb in verbs[noun].split()])
