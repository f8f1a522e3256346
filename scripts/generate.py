"""Writes the files that are generated from the argument types. A test fails while one is out of date."""

import json
import typing
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from typing import Any

from gpufleet.checks.credentials import CredentialsArgs
from gpufleet.checks.fields import descriptions_of, fields_of
from gpufleet.checks.rules import Rule
from gpufleet.fleet.args import SETTINGS
from gpufleet.fleet.schema import is_given_by_name, stack_schema
from gpufleet.fleet.sections import SECTIONS
from gpufleet.gcp.args import GcpMachineArgs, GcpVmArgs
from gpufleet.host import Host
from gpufleet.nutanix.args import AhvMachineArgs, NutanixMachineArgs
from gpufleet.pins import pins
from gpufleet.sections.component import output_names
from gpufleet.values.outputs import TextInput
from gpufleet.values.wording import camel_case

ROOT = Path(__file__).parent.parent
_SCALARS = {str: "text", TextInput: "text†", int: "integer", float: "number", bool: "boolean", Any: "anything"}
# The larger of each pair comes first, since a record links to the first one that it extends.
_MACHINES = (GcpMachineArgs, GcpVmArgs, NutanixMachineArgs, AhvMachineArgs)
_INTRODUCTION = """\
# Reference

<!-- Generated from the argument types by `make generate`. -->

Every key of a stack file. Python takes the same keys in snake_case. **Bold** keys are required, and text marked †
may be a Pulumi Output. A *name* refers to another entry of the stack; in Python, pass the value or component itself.
The program exports each output as `SECTION.NAME.OUTPUT`, and the totals of `gpufleet cost` as `cost`.

| stack key | component | arguments | outputs |
|---|---|---|---|"""
_RULES_INTRODUCTION = """\
# Rules

<!-- Generated from checks/rules.py by `make generate`. -->

Each problem ends with its rule's id. Where the last column says so, naming that id in a machine's `allow` turns the
error into a warning. That is for findings that rest on dated facts or on a guess, and never for a malformed value.

| id | meaning | `allow` lifts it |
|---|---|---|"""


def generated_files() -> dict[Path, str]:
    return {
        ROOT / "components/gpufleet/stack.schema.json": json.dumps(stack_schema(), indent=2) + "\n",
        ROOT / "docs/reference.md": "\n".join([*_reference(), *_pinned_versions()]) + "\n",
        ROOT / "docs/rules.md": "\n".join(_rules()) + "\n",
        ROOT / "tests/snapshots/provider-schema.json": json.dumps(json.loads(Host().schema or ""), indent=1) + "\n",
    }


def _pinned_versions() -> Iterator[str]:
    pinned = pins()
    yield f"\n## Pinned versions\n\nA stack that names no version gets these. They were chosen on {pinned.as_of}.\n"
    yield f"- GPU Operator: {pinned.gpu_operator_chart}"
    yield f"- NVIDIA driver: {pinned.driver_version}"
    yield f"- Calico: {pinned.calico_chart}\n"
    yield "| Kubernetes | newest release | fixes end | cloud controller | autoscaler |\n|---|---|---|---|---|"
    for minor, release in pinned.kubernetes_releases.items():
        tags = (each.get(str(minor), "") for each in (pinned.cloud_controller_tags, pinned.autoscaler_tags))
        yield f"| 1.{minor} | 1.{minor}.{release.newest_patch} | {release.end_of_life} | {' | '.join(tags)} |"
    yield "\nWhere a cell is empty, the cluster gets the nearest release in that column."


def _rules() -> Iterator[str]:
    yield _RULES_INTRODUCTION
    for rule in Rule:
        yield f"| `{rule}` | {rule.meaning} | {rule.lifted.value} |"


def _reference() -> Iterator[str]:
    records: list[Any] = []
    yield _INTRODUCTION
    for section in SECTIONS:
        outputs = ", ".join(f"`{camel_case(name)}`" for name in output_names(section))
        arguments = _link(section.args_type, records)
        yield f"| `gpufleet:{section.key}` | `{section.component_name}` | {arguments} | {outputs} |"
    yield f"| `gpufleet:credentials` | | {_link(CredentialsArgs, records)} | |"
    yield from (f"| `gpufleet:{key}` | | {_link(record, records)} | |" for key, record in SETTINGS.items())
    for record in records:  # grows as fields name further records
        yield f"\n## {record.__name__}\n\n{record.__doc__}\n"
        shared = [
            base for base in _MACHINES if base is not record and fields_of(base).items() <= fields_of(record).items()
        ][:1]
        if shared:
            yield f"It also takes every key of {' and '.join(_link(base, records) for base in shared)}.\n"
        yield "| key | type | meaning |\n|---|---|---|"
        for field in fields_of(record).values():
            if not any(field.name in fields_of(base) for base in shared):
                key = f"**`{camel_case(field.name)}`**" if field.required else f"`{camel_case(field.name)}`"
                yield f"| {key} | {_type_name(field.hint, records)} | {descriptions_of(record)[field.name]} |"


def _type_name(hint: Any, records: list[Any]) -> str:
    if is_given_by_name(hint):
        return "*name*"
    if hint in _SCALARS:
        return _SCALARS[hint]
    if origin := typing.get_origin(hint):
        return f"{'list' if origin is list else 'map'} of {_type_name(typing.get_args(hint)[-1], records)}"
    if issubclass(hint, Enum):
        return ", ".join(f"`{member.value}`" for member in hint)
    return _link(hint, records)


def _link(record: Any, records: list[Any]) -> str:
    if record not in records:
        records.append(record)
    return f"[{record.__name__}](#{record.__name__.lower()})"


if __name__ == "__main__":
    for path, content in generated_files().items():
        path.write_text(content, encoding="utf-8")
