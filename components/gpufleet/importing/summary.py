"""Says where each part of an imported cluster went."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from gpufleet.capi.inline_secrets import AS_LIVE, FREE_TEXT
from gpufleet.importing.clusters import Imported
from gpufleet.management.client.snapshot import subject
from gpufleet.management.preflight.keepers import keeper_of
from gpufleet.values.trees import Json, leaves, map_at, name_of
from gpufleet.values.wording import counted, listing

_MOST_NAMED = 30
# A patch is summed up by the first key below these.
_WRAPPERS = (
    "spec",
    "template",
    "metadata",
    "kubeadmConfigSpec",
    "machineTemplate",
    "topology",
    "addons",
    "nutanix",
    "controlPlane",
    "machineDetails",
    "network",
    "clusterNetwork",
    "clusterConfiguration",
)


def summary_of(imported: Imported) -> Iterator[str]:
    entry = imported.entry
    yield f"adopts: {_some(map(subject, imported.objects))}"
    scopes = {
        "the cluster": {key: value for key, value in entry.items() if key not in ("pools", "controlPlane", "adopt")},
        "the control plane": map_at(entry, "controlPlane"),
        **{f"pool {name}": pool for name, pool in map_at(entry, "pools").items()},
    }
    for scope, keys in scopes.items():
        if names := [name for key, value in keys.items() if key != "patches" for name in _key_names(key, value)]:
            yield f"keys of {scope}: {', '.join(names)}"
        for patch in keys.get("patches", []):
            yield f"patch of {scope}, in its {patch['kind']}: {_some(_fields_of(patch))}"
    for problem in imported.demoted:
        yield f"a patch, since a rule refuses the key: {problem.summary}"
    if hidden := sum(leaf == AS_LIVE for leaf in leaves(entry)):
        yield f"not printed: {counted(hidden, 'value')} that may be secret. Each {AS_LIVE} keeps what is live"
    if any(f"'{key}'" in str(entry) for key in FREE_TEXT):
        yield "scripts and files are copied unless they look secret; read them before you commit this"
    if secrets := list(_secrets_named(entry)):
        yield f"Secrets that stay where they are: {_some(secrets)}"
    if domains := map_at(entry, "adopt.failureDomains"):
        yield f"NutanixFailureDomains that stay as they are: {_some(domains)}"
    for part in (f"pool {pool}" if pool else "the cluster" for pool in imported.inexact):
        yield f"warning: {part} could not be written exactly; a preview shows the difference"
    for name in dict.fromkeys(keeper.name for keeper in map(keeper_of, imported.objects) if keeper):
        yield f"warning: {name} manages it; a preview refuses, and gives the step that frees it"


def left_alone(objects: Sequence[Json]) -> Iterator[str]:
    by_kind: dict[str, list[str]] = {}
    for item in objects:
        by_kind.setdefault(item["kind"], []).append(item["metadata"]["name"])
    for kind, names in sorted(by_kind.items()):
        yield f"left alone: {kind} {_some(names)}"


def _key_names(key: str, value: object) -> list[str]:
    return [f"{key}.{each}" for each in value] if key == "machineDefaults" and isinstance(value, dict) else [key]


def _fields_of(patch: Json) -> Iterator[str]:
    def below(tree: Json) -> Iterator[str]:
        for key, value in tree.items():
            yield from below(value) if key in _WRAPPERS and isinstance(value, dict) else [key]

    yield from below(map_at(patch, "merge"))
    yield from (f"{each['path'].split('/')[-2]} {name_of(each['value'])}" for each in patch.get("json", []))


def _secrets_named(tree: Any, key: str = "") -> Iterator[str]:
    if key == "secrets" and isinstance(tree, dict):
        yield from map(str, tree.values())
    elif key in ("secretRef", "credentialsRef", "secret") and (name := name_of(tree)):
        yield name
    elif isinstance(tree, dict | list):
        for child_key, child in tree.items() if isinstance(tree, dict) else ((key, each) for each in tree):
            yield from _secrets_named(child, child_key)


def _some(names: Iterable[str]) -> str:
    unique = list(dict.fromkeys(names))
    more = [f"{len(unique) - _MOST_NAMED} more"] if len(unique) > _MOST_NAMED else []
    return listing([*unique[:_MOST_NAMED], *more], "and")
