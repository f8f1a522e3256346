"""The JSON Schema of a stack file, generated from the argument types."""

import typing
from enum import Enum
from typing import Any

from gpufleet.gcp.args import GcpGpuArgs
from gpufleet.gcp.catalog import gpu_spellings
from gpufleet.gcp.template.plan import TemplateRef
from gpufleet.inputs.config import NAMESPACE
from gpufleet.inputs.credentials import CredentialsArgs
from gpufleet.inputs.fields import descriptions_of, fields_of
from gpufleet.inputs.later import TextInput
from gpufleet.inputs.trees import Json
from gpufleet.inputs.wording import camel_case
from gpufleet.nutanix.args import ImageRef

NAMED_BY_REFERENCE = (CredentialsArgs, ImageRef, TemplateRef)
_SCALARS: dict[Any, Json] = {
    Any: {},
    str: {"type": "string"},
    TextInput: {"type": "string"},
    int: {"type": "integer", "minimum": 0},
    float: {"type": "number", "minimum": 0},
    bool: {"type": "boolean"},
}
_SECURE = {"type": "object", "properties": {"secure": {"type": "string"}}, "required": ["secure"]}


def stack_schema(sections: dict[str, Any]) -> Json:
    """`sections` maps each stack key to its argument type."""
    definitions: Json = {}
    config = {f"{NAMESPACE}:{key}": _schema(dict[str, hint], definitions) for key, hint in sections.items()}  # type: ignore[valid-type]
    credentials = _record(CredentialsArgs, definitions)
    for value in credentials["properties"].values():
        value["anyOf"] = [{"type": value.pop("type")}, _SECURE]
    config[f"{NAMESPACE}:credentials"] = {"type": "object", "additionalProperties": credentials}
    config["kubernetes:context"] = {"type": "string", "description": "The management cluster's kubeconfig context."}
    definitions[GcpGpuArgs.__name__]["properties"]["type"]["examples"] = list(gpu_spellings())
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "gpufleet stack file",
        "type": "object",
        "properties": {"config": {"type": "object", "properties": config}},
        "definitions": definitions,
    }


def _schema(hint: Any, definitions: Json) -> Json:
    if hint in NAMED_BY_REFERENCE:
        return {"type": "string"}
    if hint in _SCALARS:
        return dict(_SCALARS[hint])
    if typing.get_origin(hint) is list:
        return {"type": "array", "items": _schema(typing.get_args(hint)[0], definitions)}
    if typing.get_origin(hint) is dict:
        return {"type": "object", "additionalProperties": _schema(typing.get_args(hint)[1], definitions)}
    if issubclass(hint, Enum):
        return {"enum": [member.value for member in hint]}
    if hint.__name__ not in definitions:
        definitions[hint.__name__] = _record(hint, definitions)
    return {"$ref": f"#/definitions/{hint.__name__}"}


def _record(record: Any, definitions: Json) -> Json:
    fields = fields_of(record).values()
    return {
        "type": "object",
        "description": record.__doc__,
        "properties": {
            camel_case(field.name): _schema(field.hint, definitions)
            | {"description": descriptions_of(record)[field.name]}
            for field in fields
        },
        "required": [camel_case(field.name) for field in fields if field.required],
        "additionalProperties": False,
    }
