"""Merges the values that several files give for one key, and finds which of them gave a part."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from gpufleet.checks.problems import Path
from gpufleet.config.yaml_reader import Node
from gpufleet.values.trees import map_leaves


@dataclass(frozen=True)
class Layer:
    """Where one file holds a config key."""

    file: str
    root: Node
    path: Path

    @property
    def node(self) -> Node:
        node = self.root
        for step in self.path:
            node = node.children[step]
        return node


def stacked(values: Sequence[Any]) -> Any:
    """Each value over those before it. Maps merge, anything else replaces, and null unsets.

    In a pool or the control plane, that null also stays if `machineDefaults` has the key, since it unsets that too.
    """
    result, unset = values[0], list[tuple[str, ...]]()
    for value in values[1:]:
        result = _over(result, value, (), unset)
    # A YAML alias shares its maps between places, and a null must go into only one of them.
    result = map_leaves(result, lambda leaf: leaf) if unset else result
    for path in unset:
        machine = 3 if path[1:2] == ("pools",) else 2 if path[1:2] == ("controlPlane",) else len(path)
        defaults = _map_at(result, (path[0], "machineDefaults", *path[machine:-1])) if path[machine:] else {}
        if path[-1] in defaults:
            _map_at(result, path[:-1]).setdefault(path[-1], None)
    return result


def blanks_that_unset(below: Any, above: Node, path: Path = ()) -> Iterator[Path]:
    """Yields the path of each key that has nothing after it, and so would unset a whole map or list beneath it.

    Commenting out the last line under a key leaves one. Only a written `null` is sure to be meant that way.
    """
    if above.is_blank and isinstance(below, dict | list) and below:
        yield path
    for key, child in above.children.items() if isinstance(below, dict) else ():
        yield from blanks_that_unset(below.get(key), child, (*path, key))


def layer_of(layers: Sequence[Layer], path: Path) -> Layer:
    """The topmost of those that have the most of a path, leaving out any whose value there was replaced."""
    found = [(layer, layer.node) for layer in reversed(layers)]
    for step in path:
        if not (deeper := [(layer, node.children[step]) for layer, node in _merging(found) if step in node.children]):
            break
        found = deeper
    return found[0][0]


def _merging(found: Sequence[tuple[Layer, Node]]) -> Iterator[tuple[Layer, Node]]:
    for layer, node in found:
        yield layer, node
        if not isinstance(node.value, dict):
            return


def _over(below: Any, above: Any, path: tuple[str, ...], unset: list[tuple[str, ...]]) -> Any:
    if not (isinstance(below, dict) and isinstance(above, dict)):
        return above
    result = dict(below)
    for key, value in above.items():
        if value is None and below.get(key) is not None:
            del result[key]
            unset.append((*path, key))
        else:
            result[key] = _over(below.get(key), value, (*path, key), unset)
    return result


def _map_at(tree: Any, path: Sequence[str]) -> dict[str, Any]:
    """A name may hold a dot, so this takes the steps one by one."""
    for key in path:
        tree = tree.get(key) if isinstance(tree, dict) else None
    return tree if isinstance(tree, dict) else {}
