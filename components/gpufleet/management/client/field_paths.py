"""Addresses the fields of an object as server-side apply does.

A path is made of `f:KEY` for a key of a map, `k:KEYS` for an item of a list that is known by some of its fields, and
`v:VALUE` for an item of a set. KEYS and VALUE are JSON.
"""

import json
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from gpufleet.values.trees import Json

FieldPath: TypeAlias = tuple[str, ...]


def paths_in(fields: Json, start: FieldPath = ()) -> Iterator[FieldPath]:
    """Yields the path of each field in a `fieldsV1` record, apart from those that only hold others."""
    for step, inner in fields.items():
        if step != ".":
            yield from paths_in(inner, (*start, step)) if inner.keys() - {"."} else [(*start, step)]


def field_at(tree: Any, path: FieldPath) -> Any:
    """Returns the value at a path, or None."""
    for step in path:
        place = _place_of(tree, step)
        tree = None if place is None else tree[place]
    return tree


def with_field_of(source: Any, tree: Any, path: FieldPath, wrap: Callable[[Any], Any]) -> Any:
    """Returns a copy of `tree` that has `source`'s field at this path, as `wrap` returns it.

    A new item of a list takes the place that it has in `source`, since another order can replace machines.
    """
    if not path:
        return wrap(source)
    step, rest = path[0], path[1:]
    sources_place = _place_of(source, step)
    if step.startswith("f:"):
        own = tree or {}
        return {**own, step[2:]: with_field_of(source[sources_place], own.get(step[2:]), rest, wrap)}
    items = list(tree or [])
    if (place := _place_of(items, step)) is None:
        items.insert(sources_place, wrap(source[sources_place]) if not rest else json.loads(step[2:]))
        place = min(sources_place, len(items) - 1)
    # The fields that an item is known by are in place already, and must stay plain so that it is found again.
    if rest and field_at(items[place], rest) is None:
        items[place] = with_field_of(source[sources_place], items[place], rest, wrap)
    return items


def without_field(tree: Any, path: FieldPath) -> Any:
    """Returns a copy of `tree` without the field at this path, and without whatever held only that field."""
    if (place := _place_of(tree, path[0])) is None:
        return tree
    copy = tree.copy()
    rest = without_field(tree[place], path[1:]) if path[1:] else None
    if rest:
        copy[place] = rest
    else:
        del copy[place]
    return copy


def dotted(path: FieldPath) -> str:
    """Returns a path as people write it, such as `metadata.labels.team`."""
    return ".".join(step[2:] for step in path)


def _place_of(tree: Any, step: str) -> Any:
    """Returns the key or the index that a step names, or None."""
    if step.startswith("f:"):
        return step[2:] if isinstance(tree, dict) and step[2:] in tree else None
    wanted = json.loads(step[2:])
    for index, item in enumerate(tree if isinstance(tree, list) else ()):
        if item == wanted or (step.startswith("k:") and isinstance(item, dict) and wanted.items() <= item.items()):
            return index
    return None
