"""What a card's name or device id says about its drivers and MIG profiles."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from gpufleet.nvidia.facts import facts


@dataclass(frozen=True)
class Card:
    name: str
    first_branch: int = 0
    last_branch: int | None = None
    modules: str | None = None
    """`open` or `proprietary`, where only that kind of kernel module runs the card."""
    first_mig_chart: str = ""
    mig: Mapping[str, Sequence[int]] | None = field(default=None, hash=False)
    """Instances per GPU by profile: more than one count if the name fits several cards. None if it fits none."""

    def supports(self, branch: int) -> bool:
        return self.first_branch <= branch <= (self.last_branch or branch)

    @property
    def branches(self) -> str:
        return f"{self.last_branch} or older" if self.last_branch else f"{self.first_branch} or newer"


@cache
def card_named(name: str, device_id: int | None = None) -> Card:
    def is_named(row: Mapping[str, Any], key: str) -> bool:
        return key in row and bool(re.search(rf"\b({row[key]})\b", name.lower().replace("_", " ")))

    known = facts("cards")["cards"]
    exact = [row for row in known if device_id in row.get("device_ids", ()) or is_named(row, "names")]
    if not (rows := exact[:1] or [row for row in known if is_named(row, "shared_names")]):
        return Card(name)
    profiles = dict.fromkeys(profile for row in rows for profile in row["mig"])
    return Card(
        name=name,
        first_branch=min(row.get("first_branch", 0) for row in rows),
        last_branch=rows[0].get("last_branch"),
        modules=rows[0].get("modules"),
        first_mig_chart=rows[0].get("first_mig_chart", ""),
        mig={each: sorted({row["mig"][each] for row in rows if each in row["mig"]}) for each in profiles},
    )
