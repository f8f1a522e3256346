"""Holds raw input to the shape of an argument type."""

import copy
import inspect
import math
import re
import typing
from collections.abc import Mapping
from enum import Enum
from functools import cache
from typing import Any

from gpufleet.checks.credentials import CredentialsArgs, Encrypted
from gpufleet.checks.fields import Field, fields_of
from gpufleet.checks.references import Referable, Reference, is_referable
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.values.outputs import Text, TextInput, as_output, is_output
from gpufleet.values.trees import UNSET
from gpufleet.values.wording import camel_case, closest, listing, quoted, snake_case, suggestion

MAX_DEPTH = 64
_LARGEST_COUNT = 2**31 - 1
# Below these keys, a null differs from an absent key: it unsets what `machineDefaults` gave.
_INHERITING = ("pools", "control_plane")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# JSON can spell one half of a UTF-16 pair, which no encoding can then write.
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")
_BROKEN_TEXT = "this holds half of a character, such as \\ud83d alone; write the whole character"
MISPLACED_SECRET = (
    "a `secure:` value here would be stored in clear text in Pulumi's state; "
    "keep secrets under gpufleet:credentials, and refer to them by name"
)


class ShapeChecker:
    """Returns a clean copy with snake_case keys. A bad value is reported and replaced by an empty
    stand-in of the right type, so that the rules can still find every other problem in the same run.

    `references` maps a type to the values that a stack file can name in its place.
    `secret` keeps every value out of the messages.
    """

    def __init__(
        self,
        references: Mapping[Any, Mapping[str, Any]] | None = None,
        *,
        camel_keys: bool = False,
        secret: bool = False,
    ) -> None:
        self._references = references or {}
        self._camel_keys = camel_keys
        self._secret = secret
        self._keeps_nulls = False
        self.links: dict[Reference[object], Text] = {}
        """The id of each component that the input held."""

    def check(self, value: Any, hint: Any, at: At) -> Any:
        if at.report.is_full:
            return _stand_in(hint)
        if isinstance(value, str) and _HALF_A_CHARACTER.search(value):
            return self._refuse(hint, at, _BROKEN_TEXT)
        if isinstance(value, Encrypted) and not self._secret:
            return self._refuse(hint, at, MISPLACED_SECRET, Rule.SECRET)
        if hint is Any:
            return self._free_form(value, at)
        if is_output(value) or inspect.isawaitable(value):
            return self._later(value, hint, at)
        if hint in self._references:
            return self._reference(value, hint, at)
        if hint is CredentialsArgs and not self._secret:
            return ShapeChecker(camel_keys=self._camel_keys, secret=True).check(value, hint, at)
        if hint is str or hint == TextInput:
            return self._text(value, at)
        if hint is int or hint is float:
            return self._number(value, hint, at)
        if hint is bool:
            return self._boolean(value, at)
        if typing.is_typeddict(hint):
            return self._record(value, hint, at)
        if typing.get_origin(hint) is list:
            return self._list(value, hint, at)
        if typing.get_origin(hint) is dict:
            return self._map(value, hint, at)
        if issubclass(hint, Enum):
            return self._choice(value, hint, at)
        return self._component(value, hint, at)

    def _component(self, value: Any, hint: type[Referable], at: At) -> Any:
        if not isinstance(value, hint):
            return self._mismatch(value, hint, at, "the component itself")
        reference, link = value.as_reference()
        self.links.update({reference: link, **value.further_links()})
        return reference

    def _later(self, value: Any, hint: Any, at: At) -> Any:
        if hint == TextInput:
            return at.checked(as_output(value), self._text)
        return self._refuse(
            hint, at, "this value is needed at preview, so it cannot be an Output; pass a plain value", Rule.OUTPUT
        )

    def _reference(self, value: Any, hint: Any, at: At) -> Any:
        entries = self._references[hint]
        if not isinstance(value, str):
            return self._refuse(hint, at, "expected the name of another entry of this stack", Rule.REFERENCE)
        if value in entries:
            return entries[value]
        # A password typed in place of its name must not be repeated.
        subject = "these credentials are" if hint is CredentialsArgs else f"{quoted(value)} is"
        fix = suggestion(value, entries) if entries else "add that entry"
        return self._refuse(hint, at, f"{subject} not defined in this stack; {fix}", Rule.REFERENCE)

    def _text(self, value: Any, at: At) -> Any:
        if isinstance(value, str):
            return value
        if isinstance(value, int | float):
            read_as = "true or false" if isinstance(value, bool) else "a number"
            shown = "" if self._secret or isinstance(value, bool) else f" ({quoted(value)})"
            why = "" if at.report.source.python else ", or YAML changes it: 1.30 becomes 1.3"
            return self._refuse(str, at, f"expected text, but this is {read_as}{shown}; put it in quotes{why}")
        return self._mismatch(value, str, at, "text")

    def _number(self, value: Any, hint: Any, at: At) -> Any:
        number = value
        if isinstance(value, str) and re.fullmatch(r"\s*-?[0-9]{1,12}(\.[0-9]+)?\s*", value):
            number = float(value)
        usable = type(number) in (int, float) and 0 <= number <= _LARGEST_COUNT
        if usable and (hint is float or number == int(number)):
            return hint(number)
        noun = "a number" if hint is float else "a whole number"
        return self._mismatch(value, hint, at, f"{noun} from 0 to {_LARGEST_COUNT}")

    def _boolean(self, value: Any, at: At) -> Any:
        if isinstance(value, bool | str) and str(value).lower() in _BOOLEANS:
            return _BOOLEANS[str(value).lower()]
        return self._mismatch(value, bool, at, "true or false")

    def _choice(self, value: Any, hint: type[Enum], at: At) -> Any:
        choices = [member.value for member in hint]
        if not isinstance(value, str):
            return self._mismatch(value, hint, at, listing(choices))
        for member in hint:
            if _folded(member.value) == _folded(value):
                return member
        return self._refuse(hint, at, f"{quoted(value)} is not known; {suggestion(value, choices)}", Rule.CHOICE)

    def _list(self, value: Any, hint: Any, at: At) -> Any:
        if not isinstance(value, list | tuple):
            return self._mismatch(value, hint, at, "a list, such as [a, b]")
        (item_hint,) = typing.get_args(hint)
        return [self.check(item, item_hint, at[index]) for index, item in enumerate(value)]

    def _map(self, value: Any, hint: Any, at: At) -> Any:
        if not isinstance(value, Mapping):
            return self._mismatch(value, hint, at, "a map of names to values")
        if any(_HALF_A_CHARACTER.search(str(key)) for key in value):
            return self._refuse(hint, at, _BROKEN_TEXT)
        item_hint = typing.get_args(hint)[1]
        unsets = self._keeps_nulls and item_hint is str
        return {
            str(key): UNSET if item is None and unsets else self.check(item, item_hint, at[str(key)])
            for key, item in value.items()
        }

    def _record(self, value: Any, hint: Any, at: At) -> Any:
        by_key = _fields_by_key(hint, self._camel_keys)
        value = {} if _is_blank(value, hint) else value
        if "enabled" in by_key and isinstance(value, bool | str) and str(value).lower() in _BOOLEANS:
            value = {"enabled": value}
        if not isinstance(value, Mapping):
            return self._mismatch(value, hint, at, f"a map with keys such as {listing(list(by_key)[:3], 'and')}")
        clean = {}
        for key, item in value.items():
            if field := by_key.get(key):
                if not _is_blank(item, field.hint):
                    clean[field.name] = self._field(item, field, getattr(at, field.name))
                elif item is None and self._keeps_nulls and not field.required:
                    clean[field.name] = UNSET
            elif at.report.is_full:
                break
            elif (meant := self._unknown_key(str(key), by_key, at)) and meant not in value:
                field = by_key[meant]
                at.report.silence(getattr(at, field.name).trail)
                clean[field.name] = self.check(item, field.hint, getattr(at, field.name))
        for field in by_key.values():
            if field.required and field.name not in clean:
                clean[field.name] = self._refuse(
                    field.hint, getattr(at, field.name), "this key is required; add it", Rule.REQUIRED
                )
        return clean

    def _field(self, value: Any, field: Field, at: At) -> Any:
        if field.name not in _INHERITING:
            return self.check(value, field.hint, at)
        inheriting = copy.copy(self)
        inheriting._keeps_nulls = True
        return inheriting.check(value, field.hint, at)

    def _unknown_key(self, key: str, known: Mapping[str, Field], at: At) -> str | None:
        """Reports an unknown key, and returns the one that was probably meant."""
        respelt = camel_case(key.replace("-", "_")) if self._camel_keys else snake_case(key)
        meant = respelt if respelt in known else closest(key, known)
        if respelt in known:
            style = "camelCase here" if self._camel_keys else "snake_case in Python"
            at[key].error(Rule.UNKNOWN_KEY, f"keys are {style}; write {meant}")
        elif self._secret:
            # In `{password: a,b}` the stray key is the rest of the password, even if it looks like one of ours.
            fix = f"did you mean {meant}? If not," if meant else f"use {listing(known)}, and"
            at.error(Rule.UNKNOWN_KEY, f"there is an unknown key; {fix} quote the values")
        else:
            at[key].error(Rule.UNKNOWN_KEY, f"unknown key; {suggestion(key, known)}")
        return meant

    def _free_form(self, value: Any, at: At) -> Any:
        if len(at.trail) > MAX_DEPTH:
            return self._refuse(Any, at, f"nested more than {MAX_DEPTH} levels deep; flatten it", Rule.LIMIT)
        if isinstance(value, Mapping):
            return self._map(value, dict[str, Any], at)
        if isinstance(value, list | tuple):
            return self._list(value, list[Any], at)
        if isinstance(value, float) and math.isfinite(value):
            # Integers reach the provider host as floats, and must hash the same there.
            return int(value) if value.is_integer() else value
        if value is None or isinstance(value, str | int) or is_output(value):
            return value
        return self._mismatch(value, Any, at, "a value that JSON can hold")

    def _mismatch(self, value: Any, hint: Any, at: At, expected: str) -> Any:
        if value is None:
            given = "nothing"
        elif isinstance(value, Mapping | list | tuple):
            given = "a map" if isinstance(value, Mapping) else "a list"
        else:
            given = "something else" if self._secret else quoted(value)
        return self._refuse(hint, at, f"expected {expected}, not {given}")

    def _refuse(self, hint: Any, at: At, message: str, rule: Rule = Rule.TYPE) -> Any:
        at.reject(rule, message)
        return _stand_in(hint)


@cache
def _fields_by_key(record: Any, camel: bool) -> dict[str, Field]:
    return {camel_case(name) if camel else name: field for name, field in fields_of(record).items()}


def _is_blank(value: Any, hint: Any) -> bool:
    """A key with nothing after it. Pulumi hands over a nested one as null, and a top-level one as empty text."""
    return value is None or (value == "" and not isinstance(value, Encrypted) and hint is not Any)


def _folded(choice: str) -> str:
    return re.sub(r"[-_ ]", "", choice).lower()


def _stand_in(hint: Any) -> Any:
    if typing.is_typeddict(hint):
        return {name: _stand_in(field.hint) for name, field in fields_of(hint).items() if field.required}
    if hint == TextInput:
        return ""
    if isinstance(hint, type) and issubclass(hint, Enum):
        return next(iter(hint))
    return None if hint is Any or is_referable(hint) else hint()
