"""The keys that every entry of a stack takes."""

from typing import NotRequired, TypedDict


class EntryArgs(TypedDict):
    """What every entry of a stack takes."""

    edition: NotRequired[int]
    """Has no effect, and can be removed. It is accepted because stored files have it."""
