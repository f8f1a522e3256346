"""Drivers other than the cluster's: one that a pool states, and one that a held pool keeps.

Each is an NVIDIADriver that selects the nodes with its label. The operator restarts the driver of a node whose label
changes, which ends its GPU Pods. So a node gets that label only when it is made, and keeps it.
"""

import json
import re
from collections.abc import Iterable

from gpufleet.nvidia.facts import chart_needed_for
from gpufleet.values.trees import Json, digest, list_at, value_at

DRIVER_LABEL = "gpufleet/driver"

# The chart runs each of its `extraObjects` as a template. This one copies the chart's own NVIDIADriver, so that it
# follows every chart value, and merges ours into it.
_COPY_OF_THE_DEFAULT = (
    '{{ mergeOverwrite (include (print $.Template.BasePath "/nvidiadriver.yaml") $ | fromYaml) (fromJson OURS) '
    "| toYaml }}"
)


def driver_label_for(version: str) -> str:
    """Returns the label's value for a driver: its version or, if that cannot be a label, a hash of it."""
    return version if re.fullmatch(r"[0-9]([\w.-]{0,61}[A-Za-z0-9])?", version, re.ASCII) else digest(version)


def why_no_pool_drivers(chart_version: str, values: Json) -> str | None:
    """Returns what keeps this installation from running more than one driver, with its fix, or None if it can."""
    if not value_at(values, "driver.enabled", True):
        return "the GPU Operator installs no driver here; use `driver.source: operator`"
    if chart := chart_needed_for("driver_for_each_pool", chart_version):
        return f"this chart of the GPU Operator runs one driver; use {chart} or later"
    resources = value_at(values, "driver.nvidiaDriverCRD", {})
    if not value_at(resources, "enabled") or value_at(resources, "deployDefaultCR") is False:
        return "the chart's values turn its NVIDIADriver off; leave driver.nvidiaDriverCRD to gpufleet"
    return None


def with_pool_drivers(values: Json, versions: Iterable[str], kept: Iterable[str] = ()) -> Json:
    """Returns the chart's values with a driver of each version, and with the `kept` ones of earlier values."""
    ours = {*pool_drivers_in(values), *map(_driver_object, versions), *kept}
    theirs = [item for item in list_at(values, "extraObjects") if not _is_ours(item)]
    return {**values, "extraObjects": [*theirs, *sorted(ours)]} if ours else values


def pool_drivers_in(values: Json | None) -> list[str]:
    """Returns the items of a chart's `extraObjects` that are drivers of ours."""
    return list(filter(_is_ours, list_at(values, "extraObjects")))


def _is_ours(item: object) -> bool:
    return isinstance(item, str) and item.startswith(_COPY_OF_THE_DEFAULT.partition("OURS")[0])


def _driver_object(version: str) -> str:
    spec = {"default": False, "version": version, "nodeSelector": {DRIVER_LABEL: driver_label_for(version)}}
    ours = json.dumps({"metadata": {"name": f"gpufleet-{digest(version)}"}, "spec": spec})
    return _COPY_OF_THE_DEFAULT.replace("OURS", json.dumps(ours))
