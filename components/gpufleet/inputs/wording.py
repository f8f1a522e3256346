"""The small pieces that messages are made of."""

import difflib
import re
from collections.abc import Iterable
from functools import cache

_LONGEST_QUOTE = 80


def quoted(value: object) -> str:
    """A user's value, short enough to sit in a sentence."""
    text = repr(str(value) if isinstance(value, str) else value)
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "..."


def printable(text: str) -> str:
    """Text with nothing left that a terminal, or Pulumi's `<{%colour%}>` markup, would act on."""
    escaped = "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
    return escaped.replace("<{%", "<\\{%")


def listing(choices: Iterable[object], joiner: str = "or") -> str:
    """`1, 2 or 4`."""
    *rest, last = [str(choice) for choice in choices] or ["none"]
    return f"{', '.join(rest)} {joiner} {last}" if rest else last


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def closest(word: str, choices: Iterable[str]) -> str | None:
    by_lowercase = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word[:_LONGEST_QUOTE].lower(), by_lowercase, n=1, cutoff=0.7)
    return by_lowercase[matches[0]] if matches else None


def suggestion(word: str, choices: Iterable[str]) -> str:
    """`did you mean x?` for a near miss, and otherwise the choices."""
    choices = list(choices)
    match = closest(word, choices)
    return f"did you mean {match}?" if match else f"use {listing(choices)}"


@cache
def camel_case(name: str) -> str:
    return re.sub(r"_(\w)", lambda match: match[1].upper(), name)


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])[A-Z]", lambda match: "_" + match[0].lower(), name)
