"""Reads a stack file, with its project's config beneath it, or the output of `pulumi config --json`."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpufleet.inputs.config import NAMESPACE, StackConfig
from gpufleet.inputs.credentials import Encrypted
from gpufleet.inputs.problems import Path as ValuePath
from gpufleet.inputs.problems import Problem, Report, Severity
from gpufleet.inputs.yaml_reader import MAX_BYTES, Document, Node, Position, UnreadableError, read_yaml

_PULUMI_KEYS = ("config", "encryptionsalt", "encryptedkey", "secretsprovider", "environment")
_ABOUT_KEYS = ("unknown-key", "name", "name-length")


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


@dataclass(frozen=True)
class _Source:
    file: str
    root: Node
    path: ValuePath


@dataclass
class StackFile:
    name: str
    config: StackConfig
    report: Report = field(default_factory=Report)
    _sources: dict[str, _Source] = field(default_factory=dict)

    def locate(self, problem: Problem) -> Location:
        source = self._sources.get(str(problem.path[0])) if problem.path else None
        if source is None:
            return Location(self.name, 1, 1)
        about_key = problem.rule in _ABOUT_KEYS and not str(problem.path[-1]).lower().endswith("name")
        return Location(source.file, *source.root.locate((*source.path, *problem.path[1:]), key=about_key))


def read_stack_file(path: Path) -> StackFile:
    values: dict[str, Any] = {}
    stack = StackFile(str(path), StackConfig(values))
    project_name = NAMESPACE
    documents = []
    project_file = next(
        (file for name in ("Pulumi.yaml", "Pulumi.yml") if (file := path.parent / name).is_file()), None
    )
    if project_file and project_file != path:
        project = _document(project_file)
        project_name = str(project.root.value.get("name", NAMESPACE))
        documents.append((project_file, project))
    document = _document(path)
    for file, each in [*documents, (path, document)]:
        for written, value in (each.root.value.get("config") or {}).items():
            key = written if ":" in written else f"{project_name}:{written}"
            inside: ValuePath = ("config", written)
            if each is not document or file == project_file:
                # A project wraps each value in a declaration.
                wrapper = next(
                    (name for name in ("value", "default") if isinstance(value, dict) and name in value), None
                )
                if isinstance(value, dict) and not wrapper:
                    continue
                value, inside = (value[wrapper], (*inside, wrapper)) if wrapper else (value, inside)
            values[key] = value
            stack._sources[key.removeprefix(f"{NAMESPACE}:")] = _Source(str(file), each.root, inside)
    _note_surprises(stack, document)
    return stack


def read_config_json(content: bytes, name: str) -> StackFile:
    if len(content) > MAX_BYTES:
        raise StackFileError(name, f"the input is larger than {MAX_BYTES >> 20} MiB; split the stack")
    try:
        entries = json.loads(content)
        values = {key: entry.get("objectValue", entry.get("value", Encrypted())) for key, entry in entries.items()}
        secrets = [key for key, entry in entries.items() if entry.get("secret")]
    except (ValueError, AttributeError, RecursionError):
        values = None
    if values is None or not all(":" in key for key in values):
        raise StackFileError(name, "expected the output of `pulumi config --json`; give a stack file by its path")
    return StackFile(name, StackConfig(values, secrets))


def _document(path: Path) -> Document:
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


def _note_surprises(stack: StackFile, document: Document) -> None:
    def note(severity: Severity, path: ValuePath, message: str) -> None:
        stack._sources.setdefault(str(path[0]), _Source(stack.name, document.root, path[:1]))
        stack.report.add(severity, "yaml", path, message)

    by_written_key = {source.path[1]: key for key, source in stack._sources.items() if source.root is document.root}
    for path, message in document.surprises:
        if path[:1] == ("config",) and ":" not in (key := by_written_key.get(path[1], ":")):
            note(Severity.WARNING, (key, *path[2:]), message)
    top = document.root.value
    for key in top:
        if key.startswith(f"{NAMESPACE}:") or (key.lower() in ("config", "configs") and key != "config"):
            note(Severity.ERROR, (key,), "Pulumi ignores this key here; settings go under `config`")
    if "environment" in top:
        note(
            Severity.WARNING, ("environment",), "its values are not read; use `pulumi config --json | gpufleet check -`"
        )
    elif "config" not in top and set(top) - set(_PULUMI_KEYS) and not stack.report.failed:
        note(Severity.ERROR, (next(iter(top)),), "this file has no `config` key, so Pulumi would read nothing from it")
