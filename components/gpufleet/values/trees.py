"""Operations on JSON-like trees whose leaves may be Pulumi Outputs."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, cast

Json: TypeAlias = dict[str, Any]
UNSET: Any = object()
"""Stands for a key that was written as null, where that differs from leaving it out."""


def leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, dict | list):
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from leaves(child)
    else:
        yield tree


def map_leaves(tree: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(tree, dict):
        return {key: map_leaves(child, change) for key, child in tree.items()}
    if isinstance(tree, list):
        return [map_leaves(child, change) for child in tree]
    return change(tree)


def with_defaults(defaults: Mapping[str, Any], own: Mapping[str, Any]) -> Any:
    """Like `merged`, but keys that have no default are passed on untouched, None included."""
    return {**own, **merged(defaults, {key: value for key, value in own.items() if key in defaults})}


def pruned(tree: Json) -> Json:
    """The tree without None and empty containers, which Cluster API refuses and Google reports as drift."""

    def prune(node: Any) -> Any:
        if isinstance(node, dict):
            children = ((key, prune(child)) for key, child in node.items())
            return {key: child for key, child in children if child not in (None, {}, [])}
        return [prune(child) for child in node] if isinstance(node, list) else node

    return cast(Json, prune(tree))


def merged(target: Any, patch: Any) -> Any:
    """RFC 7386: maps merge, None removes a key, and anything else replaces."""
    if not isinstance(patch, Mapping):
        return patch
    result = dict(target) if isinstance(target, Mapping) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result


def digest(tree: Any) -> str:
    """A short hash that ignores key order. Names are built on it, so it can never change."""
    return hashlib.sha256(json.dumps(tree, sort_keys=True, separators=(",", ":")).encode()).hexdigest()[:10]


def value_at(tree: Any, path: str, default: Any = None) -> Any:
    """The value at a dotted path of maps, in a tree of any shape."""
    for key in path.split("."):
        if not isinstance(tree, Mapping) or tree.get(key) is None:
            return default
        tree = tree[key]
    return tree


def list_at(tree: Any, path: str) -> list[Any]:
    """Empty unless a list is there, since a patch or a chart value can put anything anywhere."""
    return found if isinstance(found := value_at(tree, path), list) else []


def map_at(tree: Any, path: str) -> Json:
    return found if isinstance(found := value_at(tree, path), dict) else {}


def with_value(tree: Json, path: str, value: Any) -> Json:
    """A copy with `value` in place of whatever is at a dotted path of maps."""
    key, _, rest = path.partition(".")
    return {**tree, key: with_value(map_at(tree, key), rest, value) if rest else value}


def map_fields(tree: Any, change: Callable[[str, Any], Any], key: str = "") -> Any:
    """A copy in which `change` has seen each field, from the leaves up. None removes one, and any map that it empties.

    A field is known by its last two keys, such as `nodeRegistration.name`. A flag's last key is its name.
    """
    if isinstance(tree, dict):
        children = ((name, map_fields(child, change, name)) for name, child in tree.items())
        changed = ((name, change(f"{key}.{name}", child)) for name, child in children if child is not None)
        return {name: child for name, child in changed if child is not None} or (None if tree else {})
    if isinstance(tree, list):
        items = (
            change(f"{key}.{name_of(each)}", each) if holds_flags(key) else map_fields(each, change, key)
            for each in tree
        )
        return [each for each in items if each is not None] or (None if tree else [])
    return tree


def holds_flags(key: str) -> bool:
    return key in ("extraArgs", "kubeletExtraArgs")


def name_of(item: Any) -> str | None:
    """What tells an item of a list from the others."""
    names = (item.get(key) for key in ("name", "path", "key", "url")) if isinstance(item, dict) else [item]
    return next((name for name in names if isinstance(name, str)), None)


def by_name(items: Any) -> Json | None:
    """The items of a list, if each has a name of its own."""
    found = {name_of(each) or "": each for each in items} if isinstance(items, list) else None
    return found if found is not None and "" not in found and len(found) == len(items) else None


def unequal_fields(one: Any, other: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any, Any]]:
    """Each path at which two trees differ, with both values. It goes through maps, and through flags by name."""
    if one == other:
        return
    maps = [{} if side is None else by_name(side) if path and holds_flags(path[-1]) else side for side in (one, other)]
    if all(isinstance(each, dict) for each in maps) and maps[0] != maps[1]:
        first, second = cast(list[Json], maps)
        for key in {**first, **second}:
            yield from unequal_fields(first.get(key), second.get(key), (*path, key))
    else:
        yield path, one, other


def item_at(tree: Any, path: Sequence[str]) -> Any:
    """Returns the value at a path that goes through maps by key, and through lists by each item's name."""
    for step in path:
        if isinstance(tree, list):
            tree = next((item for item in tree if name_of(item) == step), None)
        else:
            tree = tree.get(step) if isinstance(tree, dict) else None
    return tree


def with_item(tree: Any, path: Sequence[str], value: Any) -> Any:
    """Returns a copy with `value` at a path such as `item_at` takes. None removes what is there."""
    if not path:
        return value
    if value is None and item_at(tree, path) is None:
        return tree
    step = path[0]
    child = with_item(item_at(tree, [step]), path[1:], value)
    if not isinstance(tree, list):
        updated = {**(tree or {}), step: child}
        if child is None:
            del updated[step]
        return updated
    if item_at(tree, [step]) is None:
        return [*tree, child]
    items = [child if name_of(item) == step else item for item in tree]
    return [item for item in items if item is not None]
