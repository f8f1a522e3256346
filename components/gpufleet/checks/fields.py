"""What the argument types declare. The checker, the JSON Schema and the reference page all read this."""

import ast
import inspect
import itertools
import sys
import typing
from dataclasses import dataclass
from functools import cache
from typing import Any


@dataclass(frozen=True)
class Field:
    name: str
    hint: Any
    required: bool


@cache
def fields_of(record: Any) -> dict[str, Field]:
    def bare(hint: Any) -> Any:
        return typing.get_args(hint)[0] if typing.get_origin(hint) is typing.NotRequired else hint

    return {
        name: Field(name, bare(hint), name in record.__required_keys__) for name, hint in record.__annotations__.items()
    }


@cache
def descriptions_of(record: Any) -> dict[str, str]:
    """The docstring under each field, inherited ones included. Python keeps them only in the source."""
    module = sys.modules[record.__module__]
    definition = next(node for node in _classes_in(module) if node.name == record.__name__)
    found: dict[str, str] = {}
    for base in definition.bases:
        if typing.is_typeddict(parent := getattr(module, ast.unparse(base))):
            found |= descriptions_of(parent)
    for field, following in itertools.pairwise(definition.body):
        match field, following:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                found[name] = " ".join(text.split())
    return found


@cache
def _classes_in(module: Any) -> list[ast.ClassDef]:
    return [node for node in ast.parse(inspect.getsource(module)).body if isinstance(node, ast.ClassDef)]
