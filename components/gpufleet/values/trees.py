"""Operations on JSON-like trees whose leaves may be Pulumi Outputs."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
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
