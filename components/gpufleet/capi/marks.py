"""What gpufleet records on each set of nodes: which release last saw it, and which of our changes it goes without.

A mark is stored as JSON in an annotation of the object that it describes, so that one request writes both. It is part
of the stored format, so any change to its fields needs a new `FORMAT`.
"""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gpufleet.values.trees import Json, digest, item_at

FORMAT = 5
"""Goes up whenever a release makes nodes from anything else than its predecessor did, for the same stack file."""


@dataclass(frozen=True)
class KeptValue:
    """A value that a set keeps, in place of the default that gpufleet would give it today."""

    path: Sequence[str]
    """Where it is in `NodeSet.spec`."""
    ours: Any = None
    kept: Any = None
    key: str | None = None
    """The key of the stack file that bears on it, in snake_case. Once the user edits that key, the edit wins."""
    written: Any = None
    """What the file had for that key."""
    note: str | None = None
    """What the user is told. None if the change does nothing for nodes that run."""
    left_behind: Sequence[str] | None = None
    """Like `KeptSpec.left_behind`, for a value that is fixed at creation."""


@dataclass(frozen=True)
class Leak:
    """An unsafe value that a set's old machines have. Only replacing a machine removes it."""

    path: Sequence[str]
    """Where it is in the spec of a machine template."""
    digest: str
    """Of the unsafe value."""
    note: str
    is_closed_for_new_nodes: bool = True
    """False if the set's template keeps the value too, because the user's own fix waits under a hold."""

    def is_in(self, template: Json) -> bool:
        """Whether the spec of a machine template has the unsafe value."""
        return digest(item_at(template, self.path)) == self.digest


@dataclass(frozen=True)
class KeptSpec:
    """What a set's nodes stay made from, until an edit or `renew` replaces them."""

    digest: str
    """Of the spec that the file gives with `values` in it. Another digest means that the user has edited the file."""
    templates: Mapping[str, str] = field(default_factory=dict)
    """By part, the names that its templates keep. It is empty until the first run after a hold has named them."""
    values: Sequence[KeptValue] = ()
    leaks: Sequence[Leak] = ()
    renew: str | None = None
    """The digest of the `renew` that the set had when it was kept."""
    left_behind: Sequence[str] | None = None
    """Once the set has been told to roll, the generations of its old nodes. While any of those is left, reverting the
    edit returns to this spec, so that backing out of a failed rollout replaces none of them."""


@dataclass(frozen=True)
class Mark:
    """All that is recorded of one set."""

    format: int = FORMAT
    renew: str | None = None
    """The digest of the last `renew` that was applied. A later migration needs it to tell a new text."""
    kept: KeptSpec | None = None
    fixed: Sequence[KeptValue] = ()
    """Values that hold even through a rollout, since a node might not start with today's default."""

    def to_json(self) -> Json:
        """Returns it as JSON data, without the fields that have their default."""
        return dataclasses.asdict(self, dict_factory=lambda pairs: {k: v for k, v in pairs if v not in (None, ())})

    @classmethod
    def from_json(cls, data: Any) -> "Mark | None":
        """Reads a stored mark. Returns None for anything else, and only the format of a later release's mark."""
        try:
            if data["format"] > FORMAT:
                return cls(data["format"])
            kept = data.get("kept")
            return cls(data["format"], data.get("renew"), kept and _kept_spec(kept), _values(data.get("fixed", ())))
        except (TypeError, KeyError, AttributeError):
            return None


def to_annotation(data: object) -> str:
    """Returns JSON data as the text of an annotation."""
    return json.dumps(data, sort_keys=True, separators=(",", ":"))


def from_annotation(text: object) -> Any:
    """Returns the JSON data in an annotation, or None if it has none."""
    try:
        return json.loads(str(text))
    except ValueError:
        return None


def _kept_spec(data: Json) -> KeptSpec:
    leaks = tuple(Leak(**leak) for leak in data.get("leaks", ()))
    return dataclasses.replace(KeptSpec(**data), values=_values(data.get("values", ())), leaks=leaks)


def _values(items: Sequence[Json]) -> tuple[KeptValue, ...]:
    return tuple(KeptValue(**item) for item in items)
