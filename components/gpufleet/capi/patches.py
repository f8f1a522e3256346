"""The escape hatch: users' changes to rendered objects. `patch_rules.py` judges what they leave."""

import importlib
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gpufleet.capi import cloud_init
from gpufleet.capi.args import PatchArgs
from gpufleet.capi.inline_secrets import AS_LIVE
from gpufleet.checks.plain_secrets import warn_of_plain_secrets
from gpufleet.checks.report import At, Place
from gpufleet.checks.rules import Rule
from gpufleet.checks.shape import MAX_DEPTH
from gpufleet.values.trees import Json, map_leaves, merged, value_at
from gpufleet.values.wording import listing, quoted, suggestion

_METADATA_KEYS = ("labels", "annotations")
_POINTER = re.compile(r"/(spec|rules|metadata/labels|metadata/annotations)(/.*)?", re.DOTALL)
_OPERANDS = {"add": "value", "remove": None, "replace": "value", "move": "from", "copy": "from", "test": "value"}
_EXAMPLE = "{op: add, path: /spec/LIST/-, value: ITEM}"
_MOST_WORK, _CHARACTERS_A_VALUE = 500_000, 64
_MOST_PATCHES, _MOST_OPERATIONS = 100, 100


@dataclass(frozen=True)
class Patch:
    kind: str
    merge: Json
    operations: Sequence[Json]
    place: Place
    """Of the whole patch."""

    def value_for(self, path: str) -> Any:
        """What this gives the field at a dotted path, or None."""
        pointer = "/" + path.replace(".", "/")
        given = (each.get("value") for each in self.operations if f"{each['path']}/".startswith(f"{pointer}/"))
        return value_at(self.merge, path) or next(given, None)

    def content_at(self, at: At) -> At:
        whole = at.move_to(self.place)
        content: At = whole.json if self.operations else whole.merge
        return content


@dataclass(frozen=True)
class Step:
    patch: Patch
    result: Json
    fault: str | None = None
    """Why the patch could not be applied, in which case `result` is without it."""


@dataclass(frozen=True)
class Patched:
    """One object as gpufleet rendered it, and after each patch in turn."""

    ours: Json
    steps: Sequence[Step]

    @property
    def final(self) -> Json:
        return self.steps[-1].result if self.steps else self.ours


def resolve_patches(args: Sequence[PatchArgs], at: At) -> tuple[Patch, ...]:
    if len(args) > _MOST_PATCHES:
        at.error(Rule.LIMIT, f"a list holds at most {_MOST_PATCHES} patches; join those of one kind")
        return ()
    return tuple(_resolve_patch(each, at[index]) for index, each in enumerate(args))


class Budget:
    """How many more values one cluster's patches may touch. They multiply with its pools, even in a small file."""

    def __init__(self) -> None:
        self._left = _MOST_WORK

    def spend_on(self, tree: Json) -> None:
        level: list[Any] = [tree]
        for _ in range(2 * MAX_DEPTH):
            if self._left < 0 or not level:
                break
            maps = (
                each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)
            )
            level = list(itertools.islice(itertools.chain.from_iterable(maps), self._left + 1))
            self._left -= len(level) + sum(len(each) // _CHARACTERS_A_VALUE for each in level if isinstance(each, str))
        if level or self._left < 0:
            raise _UnusableError(
                "the patches are too large or too deep, over all the objects that they change; use fewer"
            )


def apply_patches(body: Json, patches: Iterable[Patch], budget: Budget) -> Patched:
    steps: list[Step] = []
    for patch in (each for each in patches if each.kind == body["kind"]):
        before = steps[-1].result if steps else body
        try:
            steps.append(Step(patch, _applied(patch, before, budget)))
        except _UnusableError as fault:
            return Patched(body, [*steps, Step(patch, before, str(fault))])
    return Patched(body, steps)


class _UnusableError(Exception):
    """A patch does not fit the object that it meets."""


def _applied(patch: Patch, body: Json, budget: Budget) -> Json:
    budget.spend_on({"object": body, "merge": patch.merge, "operations": list(patch.operations)})
    if not patch.operations:
        return dict(merged(body, patch.merge))
    # The library is imported here because few stacks need it, and `check` has a time budget.
    jsonpatch = importlib.import_module("jsonpatch")
    result = _copied(body)
    for operation in patch.operations:
        try:
            jsonpatch.apply_patch(result, [_copied(operation)], in_place=True)
        # Its own messages quote the whole object, which may hold a secret.
        except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError, LookupError, ValueError):
            raise _UnusableError(
                f"`{operation['op']}` fails at {quoted(operation['path'])} of the {body['kind']}; "
                "`gpufleet render` shows what is there. To start a list, use `merge`"
            ) from None
        # A few copies of an object into itself would fill any memory.
        if operation["op"] in ("copy", "move"):
            budget.spend_on(result)
    for path in "spec", *(f"metadata.{key}" for key in _METADATA_KEYS):
        if isinstance(value_at(body, path), dict) and not isinstance(value_at(result, path), dict):
            raise _UnusableError(f"{path} must stay a map; change what is inside it")
    return result


def _copied(tree: Json) -> Json:
    """A deep copy that shares its leaves, since an Output cannot be copied."""
    return dict(map_leaves(tree, lambda leaf: leaf))


def _resolve_patch(args: PatchArgs, at: At) -> Patch:
    if ("merge" in args) == ("json" in args):
        at.merge.error(Rule.REQUIRED, "a patch has either `merge` or `json`; give one, or write two patches")
    merge = dict(args.get("merge", {}))
    for key in list(merge):
        if problem := _why_not_merged(key, merge[key]):
            at.merge[key].error(Rule.PATCH, problem)
            del merge[key]
    operations = []
    for index, operation in enumerate(args.get("json", [])[:_MOST_OPERATIONS]):
        if problem := _why_not_an_operation(operation):
            at.json[index].error(Rule.PATCH, problem)
        else:
            operations.append(operation)
    if len(args.get("json", [])) > _MOST_OPERATIONS:
        at.json.error(Rule.LIMIT, f"a patch has at most {_MOST_OPERATIONS} operations; split it")
    written = map_leaves({"merge": merge, "json": operations}, lambda leaf: "" if leaf == AS_LIVE else leaf)
    warn_of_plain_secrets(written, at, "have the node fetch it, or name a Secret with `contentFrom`")
    if args.get("jinja") and args["kind"] not in cloud_init.KINDS:
        at.jinja.error(Rule.PATCH, "only a kubeadm configuration is a Jinja template; remove this")
    if args["kind"] in cloud_init.KINDS and not args.get("jinja"):
        merge |= {"spec": cloud_init.jinja_literal(merge["spec"])} if "spec" in merge else {}
        operations = [cloud_init.jinja_literal(op) if op["path"].startswith("/spec") else op for op in operations]
    return Patch(args["kind"], merge, operations, at.place)


def _why_not_merged(key: str, value: Any) -> str | None:
    if key == "rules":
        return None if isinstance(value, list) else "expected a list"
    if key in ("op", "path"):
        return f"this is a JSON operation; write it as `json: [{_EXAMPLE}]`"
    if key not in ("spec", "metadata"):
        return "a patch starts at the object's top level; put this under spec or metadata"
    if not isinstance(value, dict):
        return "expected a map"
    if key == "metadata" and not all(
        name in _METADATA_KEYS and isinstance(entries, dict) for name, entries in value.items()
    ):
        return f"a patch may only add to {listing(_METADATA_KEYS, 'and')}, each a map"
    return None


def _why_not_an_operation(operation: Mapping[str, Any]) -> str | None:
    if not isinstance(name := operation.get("op"), str):
        return f"an operation is written like {_EXAMPLE}"
    if name not in _OPERANDS:
        return f"{quoted(name)} is not an operation; {suggestion(name, _OPERANDS)}"
    keys = list(filter(None, ["op", "path", _OPERANDS[name]]))
    if operation.keys() != set(keys):
        return f"`{name}` takes exactly {listing(keys, 'and')}"
    pointers = [operation[key] for key in ("path", "from") if key in operation]
    if not all(isinstance(each, str) and _POINTER.fullmatch(each) for each in pointers):
        return "a path is in /spec, /metadata/labels or /metadata/annotations, with / between keys and ~1 for a key's /"
    return None
