"""Gives running Nodes their pool's labels and taints, and opens a new GPU node once its GPUs are split."""

import json
from collections.abc import Iterator

from gpufleet.steward import names
from gpufleet.steward.objects import Json, annotations_of, labels_of
from gpufleet.steward.workers import Step, Worker


def apply_settings(worker: Worker) -> Iterator[Step]:
    """Applies each new version of a Machine's settings once. A label that the settings do not name is left alone."""
    annotations = annotations_of(worker.machine)
    text = annotations.get(names.NODE_SETTINGS)
    if not text or not worker.node or text == annotations.get(names.APPLIED_SETTINGS):
        return
    settings = json.loads(text)
    patch = {
        "metadata": {"labels": settings.get("labels", {})},
        "spec": {"taints": _with_taints(worker.node, settings.get("taints", {}))},
    }
    yield worker.patch_node(patch, "it gets its pool's labels and taints")
    yield worker.annotate(names.APPLIED_SETTINGS, text, "its Node has its settings")


def lift_sharing_taint(worker: Worker) -> Iterator[Step]:
    """Removes the start-up taint once NVIDIA's programs say that the layout which it names is in place."""
    labels = labels_of(worker.node)
    ready_layouts = set()
    if labels.get("nvidia.com/mig.config.state") == "success":
        ready_layouts.add(labels.get("nvidia.com/mig.config"))
    if labels.get("nvidia.com/mps.capable") == "true":
        ready_layouts.add(labels.get("nvidia.com/device-plugin.config"))
    taints = worker.node.get("spec", {}).get("taints", [])
    lifted = [taint for taint in taints if taint["key"] == names.SHARING_TAINT and taint.get("value") in ready_layouts]
    if lifted:
        left = [taint for taint in taints if taint not in lifted]
        yield worker.patch_node({"spec": {"taints": left}}, "its GPUs are split")


def _with_taints(node: Json, changes: dict[str, str | None]) -> list[Json]:
    """Returns a Node's taints with these changed. Each change is keyed by `KEY:EFFECT`."""
    taints = [taint for taint in node["spec"].get("taints", []) if f"{taint['key']}:{taint['effect']}" not in changes]
    for name, value in changes.items():
        key, _, effect = name.rpartition(":")
        if value is not None:
            taints.append({"key": key, "value": value, "effect": effect})
    return taints
