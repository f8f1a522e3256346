"""Opens one file of a stack's shape, and says where in it something is wrong."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpufleet.config.yaml_reader import MAX_BYTES, Document, Node, Position, UnreadableError, read_yaml


@dataclass(frozen=True)
class Location:
    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


class StackFileError(Exception):
    def __init__(self, location: Location | str, message: str) -> None:
        super().__init__(f"{location}: error: {message}")
        self.location, self.message = location, message


def read_document(path: Path) -> Document:
    def unreadable(position: Position, message: str) -> StackFileError:
        return StackFileError(Location(str(path), *position), message)

    try:
        with path.open("rb") as file:
            document = read_yaml(file.read(MAX_BYTES + 1))
    except OSError as error:
        raise StackFileError(str(path), f"cannot read this file: {error.strerror}") from None
    except UnreadableError as error:
        raise unreadable(error.position, str(error)) from None
    root = document.root
    root.value = {} if root.value is None else root.value
    if not isinstance(root.value, dict):
        raise unreadable(root.position, "a stack file is a map with a `config` key")
    if not isinstance(root.value.get("config") or {}, dict):
        raise unreadable(root.locate(("config",)), "`config` must be a map of keys such as gpufleet:gcpClusters")
    return document


def config_items(root: Node) -> Iterable[tuple[str, Any]]:
    return dict(root.value.get("config") or {}).items()
