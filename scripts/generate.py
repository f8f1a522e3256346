"""Writes the files that are generated from the argument types. A test fails while one is out of date."""

import inspect
import json
import typing
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from typing import Any

from gpufleet.fleet import SECTIONS
from gpufleet.gcp.args import GcpMachineArgs
from gpufleet.host import Host
from gpufleet.inputs.credentials import CredentialsArgs
from gpufleet.inputs.fields import descriptions_of, fields_of
from gpufleet.inputs.later import TextInput
from gpufleet.inputs.wording import camel_case
from gpufleet.nutanix.args import NutanixMachineArgs
from gpufleet.schema import NAMED_BY_REFERENCE, stack_schema
from gpufleet.stack import COMPONENTS

ROOT = Path(__file__).parent.parent
_SCALARS = {str: "text", TextInput: "text†", int: "integer", float: "number", bool: "boolean", Any: "anything"}
_MACHINES = (GcpMachineArgs, NutanixMachineArgs)
_INTRODUCTION = """\
# Reference

<!-- Generated from the argument types by `make generate`. -->

Every key of a stack file. Python takes the same keys in snake_case. **Bold** keys are required, and text marked †
may be a Pulumi Output. A *name* refers to another entry of the stack; in Python, pass the value or component itself.
The program exports each output as `SECTION.NAME.OUTPUT`, and the totals of `gpufleet cost` as `cost`.

| stack key | component | arguments | outputs |
|---|---|---|---|"""


def generated_files() -> dict[Path, str]:
    args_types = {key: section.args_type for key, section in SECTIONS.items()}
    return {
        ROOT / "components/gpufleet/stack.schema.json": json.dumps(stack_schema(args_types), indent=2) + "\n",
        ROOT / "docs/reference.md": "\n".join(_reference(args_types)) + "\n",
        ROOT / "tests/snapshots/provider-schema.json": json.dumps(json.loads(Host().schema or ""), indent=1) + "\n",
    }


def _reference(args_types: dict[str, Any]) -> Iterator[str]:
    records: list[Any] = []
    yield _INTRODUCTION
    for key, args_type in args_types.items():
        outputs = ", ".join(f"`{camel_case(name)}`" for name in inspect.get_annotations(COMPONENTS[key]))
        yield f"| `gpufleet:{key}` | `{COMPONENTS[key].__name__}` | {_link(args_type, records)} | {outputs} |"
    yield f"| `gpufleet:credentials` | | {_link(CredentialsArgs, records)} | |"
    for record in records:  # grows as fields name further records
        yield f"\n## {record.__name__}\n\n{record.__doc__}\n"
        shared = [
            base for base in _MACHINES if base is not record and fields_of(base).items() <= fields_of(record).items()
        ]
        if shared:
            yield f"It also takes every key of {' and '.join(_link(base, records) for base in shared)}.\n"
        yield "| key | type | meaning |\n|---|---|---|"
        for field in fields_of(record).values():
            if not any(field.name in fields_of(base) for base in shared):
                key = f"**`{camel_case(field.name)}`**" if field.required else f"`{camel_case(field.name)}`"
                yield f"| {key} | {_type_name(field.hint, records)} | {descriptions_of(record)[field.name]} |"


def _type_name(hint: Any, records: list[Any]) -> str:
    if hint in NAMED_BY_REFERENCE:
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
