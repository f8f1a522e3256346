"""Reads a stack file, with its project's config beneath it, or the output of `pulumi config --json`."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpufleet.checks.credentials import Encrypted
from gpufleet.checks.problems import Path as ValuePath
from gpufleet.checks.problems import Problem, Severity
from gpufleet.checks.report import Report, Source
from gpufleet.checks.rules import Rule
from gpufleet.config.stack_config import NAMESPACE, StackConfig
from gpufleet.config.yaml_reader import MAX_BYTES, Document, Node, Position, UnreadableError, read_yaml

_PULUMI_KEYS = ("config", "encryptionsalt", "encryptedkey", "secretsprovider", "environment")
_ABOUT_KEYS = (Rule.UNKNOWN_KEY, Rule.NAME, Rule.NAME_LENGTH)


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
    project_name = NAMESPACE
    written: list[tuple[Any, _Source]] = []
    for project_file in filter(Path.is_file, (path.parent / "Pulumi.yaml", path.parent / "Pulumi.yml")):
        project = _document(project_file).root
        project_name = str(project.value.get("name", NAMESPACE))
        written += _project_settings(project_file, project)
    document = _document(path)
    if path.stem != "Pulumi":
        written += [
            (value, _Source(str(path), document.root, ("config", key))) for key, value in _config(document.root)
        ]
    values, sources = {}, {}
    for value, source in written:
        key = str(source.path[1])
        key = key if ":" in key else f"{project_name}:{key}"
        values[key], sources[key.removeprefix(f"{NAMESPACE}:")] = value, source
    stack = StackFile(str(path), StackConfig(values), Report(Source(folder=path.parent)), sources)
    _note_surprises(stack, document)
    return stack


def _config(root: Node) -> Iterable[tuple[str, Any]]:
    return dict(root.value.get("config") or {}).items()


def _project_settings(file: Path, root: Node) -> Iterator[tuple[Any, _Source]]:
    """The config of Pulumi.yaml, where a value may be wrapped in a declaration, and a declaration may have none."""
    for key, value in _config(root):
        if not isinstance(value, dict):
            yield value, _Source(str(file), root, ("config", key))
        for wrapper in "default", "value":
            if isinstance(value, dict) and wrapper in value:
                yield value[wrapper], _Source(str(file), root, ("config", key, wrapper))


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
        stack.report.add(severity, Rule.YAML, path, message)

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
