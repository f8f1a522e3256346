"""Secrets that are written into a Cluster API object itself. A stack file has a marker for each, and no copy."""

import base64
from collections.abc import Callable
from typing import Any

from gpufleet.checks.plain_secrets import is_secret, is_secret_path, text_holds_secret
from gpufleet.values.trees import leaves, name_of

AS_LIVE = "[as live]"
FREE_TEXT = (
    *("content", "preKubeadmCommands", "postKubeadmCommands", "bootCommands"),
    *("mounts", "additionalMetadata", "ignition"),
)
"""The keys below which there are scripts and files, and no fields."""


def with_markers(tree: Any, key: str = "", *, is_free_text: bool = False) -> Any:
    """This goes by a value's name and its look, so it can miss one."""
    is_free_text = is_free_text or key in FREE_TEXT
    if isinstance(tree, list):
        return [with_markers(each, key, is_free_text=is_free_text) for each in tree]
    if isinstance(tree, dict):
        found = {
            name: with_markers(each, str(name_of(tree)) if name == "value" else name, is_free_text=is_free_text)
            for name, each in tree.items()
        }
        if key == "files" and isinstance(tree.get("content"), str):
            found["content"] = AS_LIVE if _is_secret_file(tree) else tree["content"]
        return found
    if not isinstance(tree, str):
        return tree
    return AS_LIVE if is_secret(key, tree) or (is_free_text and text_holds_secret(tree)) else tree


def has_marker(tree: Any) -> bool:
    return any(isinstance(leaf, str) and leaf == AS_LIVE for leaf in leaves(tree))


def filled_from(live: Any, tree: Any, wrap: Callable[[str], object]) -> Any:
    """Gives each marker the value that `live` has in that place. Where that is in doubt, the marker stays."""
    if isinstance(tree, dict) and isinstance(live, dict):
        return {key: filled_from(live.get(key), each, wrap) for key, each in tree.items()}
    if isinstance(tree, list) and isinstance(live, list):
        # A command has no name, so the markers stand for the secret commands that the file does not spell out.
        hidden = (
            AS_LIVE if each not in tree and isinstance(each, str) and text_holds_secret(each) else each for each in live
        )
        ours, theirs = _places(tree), _places(list(hidden))
        partners = {
            index: live[partner]
            for name, places in ours.items()
            if len(places) == len(theirs.get(name, ()))
            for index, partner in zip(places, theirs[name], strict=True)
        }
        return [filled_from(partners.get(index), each, wrap) for index, each in enumerate(tree)]
    return wrap(live) if isinstance(live, str) and tree == AS_LIVE else tree


def _places(items: list[Any]) -> dict[str | None, list[int]]:
    places: dict[str | None, list[int]] = {}
    for index, item in enumerate(items):
        places.setdefault(name_of(item), []).append(index)
    return places


def _is_secret_file(file: dict[str, Any]) -> bool:
    try:
        text = base64.b64decode(file["content"]).decode() if file.get("encoding") else file["content"]
    except ValueError:
        return True
    return is_secret_path(file.get("path")) or text_holds_secret(text)
