"""What a card's name says about its drivers and MIG profiles."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Card:
    name: str
    first_branch: int = 0
    last_branch: int | None = None
    mig: Mapping[str, int] | None = None
    """Instances per GPU by profile, or None if the card is not known."""

    def supports(self, branch: int) -> bool:
        return self.first_branch <= branch <= (self.last_branch or branch)

    @property
    def branches(self) -> str:
        return f"{self.last_branch} or older" if self.last_branch else f"{self.first_branch} or newer"


@cache
def card_named(name: str) -> Card:
    for names, facts in _known_cards():
        if names.search(name.lower()):
            return Card(name, **facts)
    return Card(name)


@cache
def _known_cards() -> list[tuple[re.Pattern[str], dict[str, Any]]]:
    data = tomllib.loads((Path(__file__).parent / "data/cards.toml").read_text(encoding="utf-8"))
    return [(re.compile(rf"\b({facts.pop('names')})\b"), facts) for facts in data["cards"]]
