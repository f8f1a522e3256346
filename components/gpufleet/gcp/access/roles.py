"""The custom roles, each with what one program calls."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path


@dataclass(frozen=True)
class Role:
    name: str
    title: str
    permissions: Sequence[str]


@cache
def role_named(name: str) -> Role:
    facts = tomllib.loads((Path(__file__).parent.parent / "data/roles.toml").read_text(encoding="utf-8"))[name]
    verbs = facts["permissions"]
    return Role(name, facts["title"], [f"compute.{noun}.{verb}" for noun in verbs for verb in verbs[noun].split()])
