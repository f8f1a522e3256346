"""Operations on JSON-like trees whose leaves may be Pulumi Outputs."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias, cast

Json: TypeAlias = dict[str, Any]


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
