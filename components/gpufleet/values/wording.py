"""The small pieces that messages are made of."""

import difflib
import itertools
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from gpufleet.values.outputs import is_output

_LONGEST_QUOTE = 80
_MOST_CHOICES = 30
_MOST_COMPARED = 200


def quoted(value: object) -> str:
    """A user's value, short enough to sit in a sentence."""
    return shortened(repr(without_login(value) if isinstance(value, str) else value), _LONGEST_QUOTE)


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[:longest] + "..."


def brief(value: object) -> str:
    """Any part of a manifest, in a few words."""
    if isinstance(value, list):
        return shortened(f"[{', '.join(map(brief, value))}]", 2 * _LONGEST_QUOTE)
    if isinstance(value, Mapping):
        return shortened(" ".join(map(brief, value.values())), 2 * _LONGEST_QUOTE) or "{}"
    if is_output(value):
        return "(an Output)"
    if isinstance(value, str) and value.startswith(("projects/", "https://www.googleapis.com/auth/")):
        return value.rpartition("/")[2]
    if isinstance(value, str) and "\n" in value:
        return "(text)"
    if isinstance(value, bool):
        return str(value).lower()
    return "none" if value is None else quoted(value).strip("'")


def flow_style(value: object) -> str:
    """A sample of a value as it would be written on one line of YAML. A list shows only its first item."""
    if isinstance(value, list):
        return f"[{''.join(map(flow_style, value[:1]))}]"
    if isinstance(value, Mapping):
        pairs = ", ".join(f"{camel_case(key)}: {flow_style(each)}" for key, each in value.items())
        return f"{{{shortened(pairs, 3 * _LONGEST_QUOTE)}}}"
    is_word = isinstance(value, str) and re.fullmatch(r"(?!true$|false$)[A-Za-z][\w./-]{0,200}", value)
    return str(value) if is_word else brief(value) if is_output(value) else json.dumps(value)


def without_login(text: str) -> str:
    """Hides the `user:password@` of what may be a URL. A password may itself hold `/` and `@`."""
    login, _, rest = text.rpartition("@")
    if ":" not in login or rest.startswith("sha256:"):
        return str(text)
    scheme = re.match(r"[a-z]{1,20}://", login)
    return f"{scheme[0] if scheme else ''}[secret]@{rest}"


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


def closest(word: str, choices: Iterable[str], cutoff: float = 0.7) -> str | None:
    by_lowercase = {choice[:_LONGEST_QUOTE].lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word[:_LONGEST_QUOTE].lower(), by_lowercase, n=1, cutoff=cutoff)
    return by_lowercase[matches[0]] if matches else None


def suggestion(word: str, choices: Iterable[str]) -> str:
    """`did you mean x?` for a near miss, and otherwise the choices."""
    choices = list(itertools.islice(choices, _MOST_COMPARED))
    if match := closest(word, choices):
        return f"did you mean {match}?"
    shown = [shortened(choice, _LONGEST_QUOTE) for choice in choices[:_MOST_CHOICES]]
    return f"use {listing([*shown, 'another'] if len(choices) > _MOST_CHOICES else shown)}"


@cache
def camel_case(name: str) -> str:
    return re.sub(r"_(\w)", lambda match: match[1].upper(), name)


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])[A-Z]", lambda match: "_" + match[0].lower(), name)


def first_few(names: Sequence[str], most: int) -> list[str]:
    """Returns at most that many names, and then "others" if any were left out."""
    return [*names[:most], "others"] if len(names) > most else list(names)
