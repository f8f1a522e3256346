"""Reads a stack's config from its file or from Pulumi, with its includes and its project's config beneath it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpufleet.checks.credentials import Encrypted
from gpufleet.checks.problems import Path as ValuePath
from gpufleet.checks.problems import Problem, Severity
from gpufleet.checks.report import Report, Source
from gpufleet.checks.rules import Rule
from gpufleet.config.documents import Location, StackFileError, config_items, read_document
from gpufleet.config.includes import INCLUDE, read_includes
from gpufleet.config.layers import Layer, blanks_that_unset, layer_of, stacked
from gpufleet.config.stack_config import NAMESPACE, StackConfig, structured
from gpufleet.config.yaml_reader import MAX_BYTES, Document, Node, node_of

_PULUMI_KEYS = ("config", "encryptionsalt", "encryptedkey", "secretsprovider", "environment")
_BLANK = "nothing is written here, which would remove all that a shared file gives; delete the key, or write `null`"
_ABOUT_KEYS = (Rule.UNKNOWN_KEY, Rule.NAME, Rule.NAME_LENGTH)


@dataclass
class StackFile:
    name: str
    config: StackConfig
    report: Report = field(default_factory=Report)
    _layers: dict[str, list[Layer]] = field(default_factory=dict)
    """By the first step of a problem's path, the files that have that key, from the bottom up."""

    def locate(self, problem: Problem) -> Location:
        if not (layers := self._layers.get(str(problem.path[0])) if problem.path else None):
            return Location(self.name, 1, 1)
        source = layer_of(layers, problem.path[1:])
        about_key = problem.rule in _ABOUT_KEYS and not str(problem.path[-1]).lower().endswith("name")
        return Location(source.file, *source.root.locate((*source.path, *problem.path[1:]), key=about_key))


def read_stack_file(path: Path) -> StackFile:
    project_name = NAMESPACE
    written: list[tuple[Any, Layer]] = []
    for project_file in filter(Path.is_file, (path.parent / "Pulumi.yaml", path.parent / "Pulumi.yml")):
        project = read_document(project_file).root
        project_name = str(project.value.get("name", NAMESPACE))
        written += _project_settings(project_file, project)
    document = read_document(path)
    if path.stem != "Pulumi":
        written += [
            (value, Layer(str(path), document.root, ("config", key))) for key, value in config_items(document.root)
        ]
    values, sources = {}, {}
    for value, source in written:
        key = str(source.path[1])
        key = key if ":" in key else f"{project_name}:{key}"
        values[key], sources[key.removeprefix(f"{NAMESPACE}:")] = value, [source]
    stack = StackFile(str(path), StackConfig(values), Report(Source(folder=path.parent)), sources)
    _note_surprises(stack, document)
    return _with_includes(stack)


def given_config(name: str, config: StackConfig) -> StackFile:
    """For config that Pulumi has read already, and whose includes start in the current folder."""
    layers = {
        key.removeprefix(f"{NAMESPACE}:"): [Layer(name, node_of(structured(value)), ())]
        for key, value in config.values.items()
        if INCLUDE in config.values and key.startswith(f"{NAMESPACE}:")
    }
    return _with_includes(StackFile(name, config, _layers=layers))


def _with_includes(stack: StackFile) -> StackFile:
    if INCLUDE not in stack.config.values:
        return stack
    own, (listing,) = stack.config.values, stack._layers["include"]
    values: dict[str, list[Any]] = {}
    layers: dict[str, list[Layer]] = {}
    for file, document in read_includes(listing, stack.report.source.folder):
        for key, value in config_items(document.root):
            values.setdefault(key, []).append(value)
            layers.setdefault(key.removeprefix(f"{NAMESPACE}:"), []).append(Layer(file, document.root, ("config", key)))
        for (_, section, *path), message in document.surprises:
            stack.report.add(Severity.WARNING, Rule.YAML, (str(section).removeprefix(f"{NAMESPACE}:"), *path), message)
    for key, below in values.items():
        section = key.removeprefix(f"{NAMESPACE}:")
        _refuse_blanks(section, below, [*layers[section], *stack._layers.get(section, [])], stack.report)
    merged = {key: stacked([*below, structured(own[key])] if key in own else below) for key, below in values.items()}
    stack.config = StackConfig({**own, **merged}, stack.config.decrypted, own_values=own)
    stack._layers |= {key: [*below, *stack._layers.get(key, [])] for key, below in layers.items()}
    return stack


def _refuse_blanks(section: str, values: list[Any], layers: list[Layer], report: Report) -> None:
    """`values` are those of the shared files, and `layers` those files and then the stack's own."""
    for index, layer in enumerate(layers[1:], 1):
        if not layer.node.is_blank and not layer.node.children:
            continue
        for path in blanks_that_unset(stacked(values[:index]), layer.node):
            report.add(Severity.ERROR, Rule.YAML, (section, *path), _BLANK)


def _project_settings(file: Path, root: Node) -> Iterator[tuple[Any, Layer]]:
    """The config of Pulumi.yaml, where a value may be wrapped in a declaration, and a declaration may have none."""
    for key, value in config_items(root):
        if not isinstance(value, dict):
            yield value, Layer(str(file), root, ("config", key))
        for wrapper in "default", "value":
            if isinstance(value, dict) and wrapper in value:
                yield value[wrapper], Layer(str(file), root, ("config", key, wrapper))


def parse_config_json(content: bytes, name: str) -> StackConfig:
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
    return StackConfig(values, secrets)


def _note_surprises(stack: StackFile, document: Document) -> None:
    def note(severity: Severity, path: ValuePath, message: str) -> None:
        stack._layers.setdefault(str(path[0]), [Layer(stack.name, document.root, path[:1])])
        stack.report.add(severity, Rule.YAML, path, message)

    by_written_key = {source.path[1]: key for key, (source,) in stack._layers.items() if source.root is document.root}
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
