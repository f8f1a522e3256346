"""Reads YAML into the values that Pulumi would see, and remembers where each one was written.

Pulumi's parser is a port of libyaml, so this takes libyaml's events and gives scalars Go's types.
"""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import yaml

from gpufleet.checks.credentials import Encrypted
from gpufleet.checks.problems import Path
from gpufleet.checks.shape import MAX_DEPTH
from gpufleet.values.wording import quoted

MAX_BYTES = 8 * 2**20
MAX_VALUES = 500_000

Position = tuple[int, int]

_WORDS: dict[str, Any] = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
_OCTAL = re.compile(r"[-+]?0[0-7]{1,21}")
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,18}|0[xX][0-9a-fA-F]{1,16}|0[oO][0-7]{1,21}|0[bB][01]{1,64})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_DATE = re.compile(r"[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}")


class UnreadableError(Exception):
    def __init__(self, message: str, position: Position = (1, 1)) -> None:
        super().__init__(message)
        self.position = position


@dataclass(slots=True)
class Node:
    value: Any
    position: Position
    size: int = 1
    """How many values this stands for, with aliases expanded."""
    characters: int = 0
    """The same for its text, keys included."""
    height: int = 0
    """How many levels it has below itself."""
    children: dict[Any, "Node"] = field(default_factory=dict)
    key_positions: dict[Any, Position] = field(default_factory=dict)
    is_blank: bool = False
    """Whether nothing at all was written for it, which YAML reads as null."""

    def locate(self, path: Path, *, key: bool = False) -> Position:
        """Where a scalar was written. For anything else, where the nearest key was."""
        node, position = self, self.position
        for step in path:
            if step not in node.children:
                return position
            position = node.key_positions.get(step, node.children[step].position)
            node = node.children[step]
        return position if key or node.children else node.position


@dataclass(frozen=True)
class Document:
    root: Node
    surprises: list[tuple[Path, str]]
    """Values that YAML reads differently from how they look."""


def read_yaml(content: bytes) -> Document:
    with _reader_of(content) as reader:
        return reader.document()


def read_documents(content: bytes) -> list[Node]:
    """Every document of a file, with the limits holding for them all together."""
    with _reader_of(content) as reader:
        return reader.documents()


@contextlib.contextmanager
def _reader_of(content: bytes) -> Iterator["_Reader"]:
    if len(content) > MAX_BYTES:
        raise UnreadableError(f"the file is larger than {MAX_BYTES >> 20} MiB; split the stack")
    try:
        yield _Reader(yaml.parse(content, Loader=yaml.CSafeLoader))
    except yaml.reader.ReaderError as error:
        raise UnreadableError(f"this is not text ({error.reason}); save it as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        raise UnreadableError(_cause(error, content), _position(error.problem_mark)) from None


def node_of(value: Any) -> Node:
    """For a value that was read elsewhere, and so has no positions."""
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return Node(value, (1, 1), children={key: node_of(child) for key, child in items})


def read_map(text: str) -> dict[str, Any] | None:
    """YAML that is held in a value, such as a chart's values. None unless it is a map."""
    try:
        found = read_yaml(text.encode(errors="replace")).root.value
    except UnreadableError:
        return None
    return found if isinstance(found, dict) else None


def _cause(error: yaml.MarkedYAMLError, content: bytes) -> str:
    """Why the YAML is invalid. `str(error)` is not used, since it may quote a line that holds a password."""
    line, column = _position(error.problem_mark)
    lines = content.splitlines()[max(0, line - 2) : line]
    if "tab character" in str(error.problem) or b"".join(lines[-1:])[column - 1 : column] == b"\t":
        return "YAML does not allow a tab here; indent with spaces"
    if "\N{NO-BREAK SPACE}".encode() in b"".join(lines):
        return "this line or the one above has a no-break space, as web pages do; type a plain space"
    return f"invalid YAML: {error.problem}"


class _Reader:
    def __init__(self, events: Iterator[yaml.Event]) -> None:
        self._events = events
        self._anchors: dict[str, Node] = {}
        self._values = self._characters = 0
        self._surprises: list[tuple[Path, str]] = []

    def document(self) -> Document:
        # Pulumi reads the first document and ignores the rest.
        first = next((event for event in self._events if isinstance(event, yaml.NodeEvent)), None)
        root = self._node(first, ()) if first else Node(None, (1, 1))
        for event in self._events:
            if isinstance(event, yaml.CollectionStartEvent):
                raise UnreadableError(
                    "Pulumi would ignore this second YAML document; remove the `---` above it",
                    _position(event.start_mark),
                )
        return Document(root, self._surprises)

    def documents(self) -> list[Node]:
        return [self._node(event, ()) for event in self._events if isinstance(event, yaml.NodeEvent)]

    def _node(self, event: yaml.Event, path: Path) -> Node:
        position = _position(event.start_mark)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise UnreadableError("no anchor above has this name; quote text that starts with *", position)
            return self._counted(self._anchors[event.anchor], path, position)
        values_before, characters_before = self._values, self._characters
        node = self._counted(Node(None, position, characters=len(getattr(event, "value", ""))), path, position)
        if isinstance(event, yaml.ScalarEvent):
            node.value = self._scalar(event, path)
            node.is_blank = node.value is None and not event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            for index, item in enumerate(self._until_end()):
                node.children[index] = self._node(item, (*path, index))
            node.value = [child.value for child in node.children.values()]
        else:
            self._fill_mapping(node, path)
        node.size, node.characters = self._values - values_before, self._characters - characters_before
        node.height = max((child.height + 1 for child in node.children.values()), default=0)
        if anchor := getattr(event, "anchor", None):
            self._anchors[anchor] = node
        return node

    def _counted(self, node: Node, path: Path, position: Position) -> Node:
        """Charges a node to each limit. An alias costs all that it stands for, since later steps expand it."""
        self._values += node.size
        self._characters += node.characters
        if len(path) + node.height > MAX_DEPTH:
            raise UnreadableError(f"nested more than {MAX_DEPTH} levels deep; flatten it", position)
        if self._values > MAX_VALUES:
            raise UnreadableError(f"more than {MAX_VALUES:,} values, counting aliases; split the stack", position)
        if self._characters > MAX_BYTES:
            raise UnreadableError(f"more than {MAX_BYTES >> 20} MiB, counting aliases; split the stack", position)
        return node

    def _until_end(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _fill_mapping(self, node: Node, path: Path) -> None:
        merges: list[Node] = []
        for event in self._until_end():
            position = _position(event.start_mark)
            if not isinstance(event, yaml.ScalarEvent):
                raise UnreadableError("a key must be text; quote a value that starts with { or [", position)
            key = event.value
            self._characters += len(key)
            if key in node.key_positions:
                first_line = node.key_positions[key][0]
                # In `{password: a,b,b}`, the keys are parts of the password.
                shown = "" if any("credential" in str(step).lower() for step in path) else f" {quoted(key)}"
                raise UnreadableError(f"duplicate key{shown}, first on line {first_line}; keep one", position)
            node.key_positions[key] = position
            child = self._node(next(self._events), (*path, key))
            if key == "<<" and event.implicit[0]:
                merges = list(child.children.values()) if isinstance(child.value, list) else [child]
            else:
                node.children[key] = child
        for source in merges:
            if not isinstance(source.value, dict):
                raise UnreadableError("`<<` merges a map or a list of maps", node.key_positions["<<"])
            for key, child in source.children.items():
                node.children.setdefault(key, child)
                node.key_positions.setdefault(key, source.key_positions[key])
        node.value = {key: child.value for key, child in node.children.items()}
        if list(node.value) == ["secure"] and isinstance(node.value["secure"], str):
            node.value = Encrypted(node.value["secure"])

    def _scalar(self, event: yaml.ScalarEvent, path: Path) -> Any:
        text: str = event.value
        if not event.implicit[0] and not (event.tag or "").endswith((":int", ":float", ":bool", ":null")):
            return text
        if text in _WORDS:
            return _WORDS[text]
        if text[0] not in "+-.0123456789":
            return text
        digits = text.replace("_", "")
        if _OCTAL.fullmatch(digits):
            if abs(int(digits, 8)) > 7:
                self._surprises.append((path, "YAML reads a leading zero as octal; drop it, or quote the value"))
            return int(digits, 8)
        if _INTEGER.fullmatch(digits):
            return int(digits, 0)
        if _FLOAT.fullmatch(digits):
            return float(digits)
        if _DATE.fullmatch(text) and (timestamp := _timestamp(text)):
            self._surprises.append((path, "YAML turns a date into a timestamp; quote the value"))
            return timestamp
        return text


def _timestamp(date: str) -> str | None:
    try:
        return datetime.strptime(date, "%Y-%m-%d").strftime("%Y-%m-%d 00:00:00 +0000 UTC")
    except ValueError:
        return None


def _position(mark: Any) -> Position:
    return mark.line + 1, mark.column + 1
