"""Says in a few words how two settings differ."""

import itertools
import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from gpufleet.checks.plain_secrets import keys_of_secrets, redacted
from gpufleet.values.wording import brief, without_login

# These keys say nothing by themselves, so they are shown with their parent's name.
_VAGUE_KEYS = ("count", "effect", "enabled", "key", "name", "type", "uuid", "version")
_NEVER_SHOWN = ("userData", "guestCustomizations", "guest_customizations")
_PAIR = {"name", "value"}
_CONTEXT_CHARACTERS = 20


@dataclass(frozen=True)
class Hidden:
    """A value that is compared, and never shown."""

    value: object = field(repr=False)


@dataclass(frozen=True)
class Difference:
    name: str
    old: object
    new: object

    def __str__(self) -> str:
        if self.new is None and _is_too_long(self.old):
            return f"{self.name} is removed"
        if self.old is None and _is_too_long(self.new):
            return f"{self.name} is added"
        old, new = redacted(self.old, self.name), redacted(self.new, self.name)
        if self.name.endswith(_NEVER_SHOWN):
            return f"{self.name} changes"
        if not isinstance(old, Hidden) and not isinstance(new, Hidden):
            if isinstance(old, str) and isinstance(new, str) and brief(old) == brief(new):
                old, new = _from_first_difference(without_login(old), without_login(new))
            if brief(old) != brief(new):
                return f"{self.name}: {brief(old)} -> {brief(new)}"
        return f"{self.name} changes"


def differences(old: object, new: object, name: str = "") -> Iterator[Difference]:
    if old == new:
        return
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        secret_keys = {*keys_of_secrets(old), *keys_of_secrets(new)}
        for key in {**old, **new}:
            # A name and a value are one setting, which is best known by that name.
            named = new.get("name", new["key"] if new.keys() == {"key", "value"} else name)
            label = named if key == "value" else f"{name}.{key}" if name and key in _VAGUE_KEYS else key
            if key in secret_keys:
                yield from differences(Hidden(old.get(key)), Hidden(new.get(key)), str(label))
            else:
                yield from differences(old.get(key), new.get(key), str(label))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for pair in zip(old, new, strict=True):
            yield from differences(*pair, name)
    elif (old_pairs := _by_name(old)) and (new_pairs := _by_name(new)) and old_pairs != new_pairs:
        yield from differences(old_pairs, new_pairs, name)
    else:
        yield Difference(name, old, new)


def _is_too_long(value: object) -> bool:
    """Whether this is a whole Kubernetes object, or a whole block of a stack file."""
    if isinstance(value, Hidden):
        return isinstance(value.value, Mapping)
    return isinstance(value, Mapping) and "apiVersion" in value


def _by_name(value: object) -> dict[str, object]:
    """A list of flags or variables as a map, so that an added one is not lost among the rest. Otherwise empty."""
    items = value if isinstance(value, list) else []
    pairs = {str(each["name"]): each["value"] for each in items if isinstance(each, dict) and each.keys() == _PAIR}
    return pairs if len(pairs) == len(items) else {}


def _from_first_difference(old: str, new: str) -> tuple[str, str]:
    """Two long texts would otherwise be cut to the same start."""
    if "\n" in old or "\n" in new:
        return old, new
    shared = sum(1 for _ in itertools.takewhile(bool, map(operator.eq, old, new)))
    start = max(0, shared - _CONTEXT_CHARACTERS)
    return f"...{old[start:]}", f"...{new[start:]}"
