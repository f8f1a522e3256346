"""Says once what several machines share, and puts an entry's keys in the order of the reference."""

import typing
from collections import Counter
from typing import Any

from gpufleet.capi.inline_secrets import has_marker
from gpufleet.checks.fields import fields_of
from gpufleet.values.trees import Json, digest, map_at
from gpufleet.values.wording import camel_case

# The control plane does not inherit these, and a new pool should not.
_NEVER_SHARED = ("gpu", "zones", "allow")
_FIRST = (
    "clusterName",
    "namespace",
    "project",
    "region",
    "prism",
    "kubernetesVersion",
    "machineType",
    "gpu",
)
_LAST = ("machineDefaults", "controlPlane", "pools", "addons", "patches", "adopt")


def tidied(entry: Json, args_type: Any) -> Json:
    pools = list(map_at(entry, "pools").values())
    machines = [entry["controlPlane"], *pools]
    for key in map(camel_case, fields_of(fields_of(args_type)["machine_defaults"].hint)):
        if key not in _NEVER_SHARED and all(key in each and not has_marker(each[key]) for each in machines):
            _share(key, machines, entry)
    if len(pools) > 1 and not any("without" in each for each in entry["adopt"]["pools"].values()):
        _share_bootstrap_patches(pools, entry)
    if not entry["controlPlane"]:
        del entry["controlPlane"]
    return dict(_in_order(entry, args_type))


def _share(key: str, machines: list[Json], entry: Json) -> None:
    """A machine can override a single value or a list. Maps would merge, and a machine type is a choice of its own."""
    content, count = Counter(digest(each[key]) for each in machines).most_common(1)[0]
    can_differ = key != "machineType" and not isinstance(machines[0][key], dict)
    if count > 1 and (can_differ or count == len(machines)):
        for machine in (each for each in machines if digest(each[key]) == content):
            entry.setdefault("machineDefaults", {})[key] = machine.pop(key)


def _share_bootstrap_patches(pools: list[Json], entry: Json) -> None:
    """What every node runs at boot is probably something that a new pool's need too."""
    for patch in list(pools[0].get("patches", [])):
        is_shared = all(patch in each.get("patches", []) for each in pools)
        if patch["kind"] == "KubeadmConfigTemplate" and is_shared and not has_marker(patch):
            entry.setdefault("patches", []).append(patch)
            for pool in pools:
                pool["patches"].remove(patch)
                if not pool["patches"]:
                    del pool["patches"]


def _in_order(value: Any, hint: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if typing.get_origin(hint) is dict:
        return {key: _in_order(value[key], typing.get_args(hint)[1]) for key in sorted(value)}
    if not typing.is_typeddict(hint):
        return value
    hints = {camel_case(name): field.hint for name, field in fields_of(hint).items()}
    keys = [*_FIRST, *(key for key in hints if key not in _LAST), *_LAST]
    return {key: _in_order(value[key], hints[key]) for key in dict.fromkeys(keys) if key in value and key in hints}
