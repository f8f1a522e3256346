"""Which VMs are ours. Live checks must not count the GPUs that these hold as someone else's."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

_LONGEST_NAME = 63


@dataclass(frozen=True)
class VmNames:
    pattern: str

    @classmethod
    def exactly(cls, name: str) -> Self:
        return cls(re.escape(name))

    @classmethod
    def suffixed(cls, base: str, *, length: int = 5, times: int = 1) -> Self:
        """`base`, which must be a DNS name, and then suffixes such as `-x7k2p` that a controller chose."""
        if len(base) + (length + 1) * times <= _LONGEST_NAME:
            return cls(f"{base}(-[a-z0-9]{{{length}}}){{{times}}}")
        characters = list(base)
        for _ in range(times):
            # Cluster API cuts the name short to make room for each suffix, hyphen and all.
            characters = [*characters, "-"][: _LONGEST_NAME - length] + ["[a-z0-9]"] * length
        return cls("".join(characters))

    @classmethod
    def any_of(cls, choices: Iterable[Self]) -> Self:
        return cls("|".join(f"(?:{choice.pattern})" for choice in choices))

    def __contains__(self, name: str) -> bool:
        return bool(re.fullmatch(self.pattern, name))
