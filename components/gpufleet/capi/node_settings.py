"""The labels and taints that reach a running node, and so are no reason to replace it.

A new node registers with them. The steward gives them to nodes that run, from an annotation of their Machines.
"""

import json
from collections.abc import Mapping
from typing import Any

from gpufleet.capi.args import TaintEffect
from gpufleet.capi.labels import POOL_LABEL, in_domain, joined, label_fault, split_labels
from gpufleet.nvidia.pool_drivers import DRIVER_LABEL
from gpufleet.nvidia.sharing import ACCELERATOR_LABEL
from gpufleet.steward.names import NODE_SETTINGS, SHARING_TAINT
from gpufleet.values.trees import Json, item_at, map_at, name_of, pruned, value_at, with_item

_REGISTRATION = ("template", "spec", "joinConfiguration", "nodeRegistration")
_FLAGS, _TAINTS = (*_REGISTRATION, "kubeletExtraArgs"), (*_REGISTRATION, "taints")
_LABELS = "node-labels"
_ANNOTATION = ("metadata", "annotations", NODE_SETTINGS)


def is_stewarded(machine: Json) -> bool:
    """Whether the steward gives these Machines their settings. An adopted pool without our defaults rolls instead.

    `machine` is a MachineDeployment's template, or a pool of a topology.
    """
    return POOL_LABEL in map_at(machine, "metadata.labels")


def follows_machine(label: str) -> bool:
    """Whether a node keeps the value that it was made with. NVIDIA's programs act at once on a change of theirs."""
    return label in (ACCELERATOR_LABEL, DRIVER_LABEL) or in_domain(label, "nvidia.com")


def changes_in_place(taint: Any) -> bool:
    """Whether a taint can be put on a running node. One of `NoExecute` would evict its Pods at once."""
    parts = [value_at(taint, "key"), value_at(taint, "value", ""), value_at(taint, "effect")]
    return (
        all(isinstance(part, str) for part in parts)
        and parts[0] != SHARING_TAINT
        and parts[2] != TaintEffect.NO_EXECUTE
    )


def settings_of(machine: Json) -> Json:
    """Returns the settings in the annotation of a MachineDeployment's template, or of a topology's pool."""
    text = item_at(machine, _ANNOTATION)
    return dict(json.loads(text)) if isinstance(text, str) else {}


def with_settings(machine: Json, settings: Json) -> Json:
    """Returns a MachineDeployment's template, or a topology's pool, with these settings in its annotation."""
    stated = {part: values for part, values in settings.items() if values}
    return dict(with_item(machine, _ANNOTATION, json.dumps(stated, sort_keys=True) if stated else None))


def with_removals(settings: Json, earlier: Json) -> Json:
    """Adds a null for each label and taint that the earlier settings named, and these do not."""
    return {part: dict.fromkeys(earlier.get(part, {})) | settings.get(part, {}) for part in ("labels", "taints")}


def for_comparison(machine: Json) -> tuple[Json, Json]:
    """Returns a template or a pool without the annotation, and the settings as `diff` shows them."""
    settings = settings_of(machine)
    shown = {"nodeLabels": pruned(settings.get("labels", {})), "taints": pruned(settings.get("taints", {}))}
    bare = with_settings(machine, {})
    return {**bare, "metadata": pruned(map_at(bare, "metadata"))}, shown


def taint_settings(taints: Any) -> dict[str, str]:
    """Returns those of a list of taints that change in place, each by `KEY:EFFECT`."""
    found = filter(changes_in_place, taints if isinstance(taints, list) else [])
    return {f"{taint['key']}:{taint['effect']}": taint.get("value", "") for taint in found}


def rolling_taints(taints: Any) -> Any:
    """Returns a list of taints without those that change in place, or None if that leaves none."""
    if not isinstance(taints, list):
        return taints
    return [taint for taint in taints if not changes_in_place(taint)] or None


def with_taints_of(source: Any, taints: Any) -> Any:
    """Returns a list of taints whose in-place ones are those of another list, in that list's order."""
    if not all(isinstance(side, list | None) for side in (source, taints)):
        return taints
    rolling = rolling_taints(taints) or []
    shared = [taint for taint in source or [] if changes_in_place(taint) or taint in rolling]
    return [*shared, *(taint for taint in rolling if taint not in shared)] or None


def labels_in(bootstrap: Json) -> dict[str, str] | None:
    """Returns the labels that the spec of a KubeadmConfigTemplate gives, or None if a patch made them unreadable."""
    text = item_at(bootstrap, (*_FLAGS, _LABELS, "value")) or ""
    if not isinstance(text, str):
        return None
    labels = split_labels(text)
    return None if any(label_fault(key, value) for key, value in labels.items()) else labels


def settings_in(bootstrap: Json) -> Json:
    """Returns the settings that the spec of a KubeadmConfigTemplate gives, so that a patch's labels count too."""
    labels = {key: value for key, value in (labels_in(bootstrap) or {}).items() if not follows_machine(key)}
    return {"labels": labels, "taints": taint_settings(item_at(bootstrap, _TAINTS))}


def rolling_part(bootstrap: Json) -> Json:
    """Returns the spec of a KubeadmConfigTemplate with only what its nodes must be replaced for."""
    spec = with_item(bootstrap, _TAINTS, rolling_taints(item_at(bootstrap, _TAINTS)))
    if (labels := labels_in(spec)) is None:
        return dict(spec)
    return with_labels(spec, {key: value for key, value in labels.items() if _rolls(key)})


def with_in_place_part(bootstrap: Json, source: Json) -> Json:
    """Returns the spec of a KubeadmConfigTemplate with all that `rolling_part` leaves out taken from another."""
    spec = with_item(bootstrap, _TAINTS, with_taints_of(item_at(source, _TAINTS), item_at(bootstrap, _TAINTS)))
    own, given = labels_in(spec), labels_in(source)
    if own is None or given is None:
        return dict(spec)
    labels = {key: value for key, value in own.items() if _rolls(key)}
    labels |= {key: value for key, value in given.items() if not _rolls(key)}
    return with_labels(spec, labels)


def with_labels(bootstrap: Json, labels: Mapping[str, str]) -> Json:
    """Returns the spec of a KubeadmConfigTemplate whose kubelet registers with these labels."""
    if labels == labels_in(bootstrap):
        return bootstrap
    flags = [flag for flag in item_at(bootstrap, _FLAGS) or [] if name_of(flag) != _LABELS]
    if labels:
        flags.insert(1, {"name": _LABELS, "value": joined(labels)})
    return dict(with_item(bootstrap, _FLAGS, flags or None))


def _rolls(label: str) -> bool:
    """A new driver reaches only new nodes, so its label neither replaces a node nor is put on one."""
    return follows_machine(label) and label != DRIVER_LABEL
