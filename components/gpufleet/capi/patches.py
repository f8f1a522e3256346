"""The escape hatch: users' merges into rendered objects."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, cast

from gpufleet.capi.args import PatchArgs
from gpufleet.inputs.later import when_known
from gpufleet.inputs.problems import At
from gpufleet.inputs.trees import Json, map_leaves, merged
from gpufleet.inputs.wording import listing, quoted, suggestion

# Cluster API turns these into cloud-init data, and marks all of it as a Jinja template.
_CLOUD_INIT_KINDS = ("KubeadmConfigTemplate", "KubeadmControlPlane")
_METADATA_KEYS = ("labels", "annotations")
# The rules, costs and diffs all rest on these.
_MACHINE_KINDS = ("MachineDeployment", "KubeadmControlPlane", "GCPMachineTemplate")
_MODELLED = {
    "spec.replicas": "replicas",
    "spec.version": "kubernetesVersion",
    "spec.template.spec.version": "kubernetesVersion",
    "spec.template.spec.instanceType": "machineType",
    "spec.template.spec.guestAccelerators": "gpu",
}


@dataclass(frozen=True)
class Patch:
    kind: str
    merge: Json
    at: At


def resolve_patches(args: Iterable[PatchArgs], at: At) -> tuple[Patch, ...]:
    patches = []
    for index, entry in enumerate(args):
        merge = dict(entry["merge"])
        for key in list(merge):
            if problem := _why_not(key, merge[key]):
                at[index].merge[key].error("patch", problem)
                del merge[key]
        for path, ours in _MODELLED.items() if entry["kind"] in _MACHINE_KINDS else ():
            if _reaches(merge, path.split(".")):
                at[index].merge.error("patch", f"{path} would go unchecked and unpriced; set `{ours}` instead")
        if entry["kind"] in _CLOUD_INIT_KINDS and "spec" in merge:
            merge["spec"] = map_leaves(merge["spec"], lambda leaf: when_known(leaf, _jinja_literal))
        patches.append(Patch(entry["kind"], merge, at[index]))
    return tuple(patches)


def patched(body: Json, patches: Iterable[Patch]) -> Json:
    for patch in patches:
        if patch.kind == body["kind"]:
            body = cast(Json, merged(body, patch.merge))
    return body


def check_kinds(patches: Iterable[Patch], kinds: Collection[str]) -> None:
    for patch in patches:
        if patch.kind not in kinds:
            fix = suggestion(patch.kind, sorted(kinds))
            patch.at.kind.error("patch", f"no object here has the kind {quoted(patch.kind)}; {fix}")


def _reaches(tree: Any, path: list[str]) -> bool:
    return not path or (isinstance(tree, dict) and path[0] in tree and _reaches(tree[path[0]], path[1:]))


def _why_not(key: str, value: Any) -> str | None:
    if key == "rules":
        return None if isinstance(value, list) else "expected a list"
    if key not in ("spec", "metadata"):
        return "a patch starts at the object's top level; put this under spec or metadata"
    if not isinstance(value, dict):
        return "expected a map"
    if key == "metadata" and not all(
        name in _METADATA_KEYS and isinstance(entries, dict) for name, entries in value.items()
    ):
        return f"a patch may only add to {listing(_METADATA_KEYS, 'and')}, each a map"
    return None


def _jinja_literal(leaf: Any) -> Any:
    """`{{`, `{%` and `{#` as text. This form has no quotes for YAML to escape on the way."""
    return re.sub(r"\{(?=[{%#])", "{% raw %}{{% endraw %}", leaf) if isinstance(leaf, str) else leaf
