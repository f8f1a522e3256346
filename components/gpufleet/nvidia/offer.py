"""What a node really offers to Pods, under the chart's final values and the node's labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gpufleet.config.yaml_reader import read_map
from gpufleet.nvidia.operator import env_of
from gpufleet.nvidia.sharing import GPU_RESOURCE, MIG_CONFIG_LABEL, PLUGIN_CONFIG_LABEL, NodeGpus
from gpufleet.values.outputs import is_output
from gpufleet.values.trees import Json, leaves, list_at, map_at, value_at
from gpufleet.values.wording import quoted

MIG_READY = {"nvidia.com/mig.config.state": "success"}
_NEEDED_FOR_ANY_GPU = ("clusterPolicy.deployCR", "devicePlugin.enabled")
_NEEDED_FOR_MIG = ("migManager.enabled", "gfd.enabled")
_OPT_OUT_LABELS = tuple(f"nvidia.com/gpu.deploy.{part}" for part in ("operands", "device-plugin"))
_TOLERATIONS = ("daemonsets.tolerations", "node-feature-discovery.worker.tolerations")
_CHARTS_TOLERATIONS = [{"key": GPU_RESOURCE, "operator": "Exists", "effect": "NoSchedule"}]
_READ_HERE = ("clusterPolicy", "daemonsets", "devicePlugin", "gfd", "mig", "migManager", "sandboxWorkloads")


class UnknownOfferError(Exception):
    """Says why a node offers nothing, or why we cannot tell what it offers."""


@dataclass(frozen=True)
class Offer:
    resource: str
    count: int
    labels: Mapping[str, str] = field(default_factory=dict)
    """What the operator adds to a node once it offers this."""

    def __str__(self) -> str:
        return f"{self.count} x {self.resource}"


def declared_offer(gpus: NodeGpus) -> Offer:
    """What the pool's own keys ask for."""
    return Offer(GPU_RESOURCE, gpus.advertised, MIG_READY if gpus.mig_profile else {})


def offer_under(values: Json, gpus: NodeGpus, labels: Mapping[str, str], taints: Sequence[Json]) -> Offer:
    """Follows the device plugin: MIG decides what the devices are, and sharing then multiplies and renames them."""
    if any(is_output(leaf) for key in _READ_HERE for leaf in leaves(values.get(key))):
        raise UnknownOfferError("a chart value that decides it is not known until `up`")
    _require_device_plugin(values, labels)
    _require_tolerations(values, taints)
    config = _plugin_config(values, labels)
    return _shared(_devices(values, config, gpus, labels), config)


def _require_tolerations(values: Json, taints: Sequence[Json]) -> None:
    def tolerates(toleration: Any, taint: Json) -> bool:
        key, effect = value_at(toleration, "key") or taint["key"], value_at(toleration, "effect") or taint["effect"]
        takes_value = value_at(toleration, "operator") == "Exists" or value_at(toleration, "value") == taint.get(
            "value"
        )
        return bool((key, effect) == (taint["key"], taint["effect"]) and takes_value)

    for path in _TOLERATIONS if value_at(values, "nfd.enabled", True) else _TOLERATIONS[:1]:
        tolerations = value_at(values, path, _CHARTS_TOLERATIONS)
        for taint in taints if isinstance(tolerations, list) else ():
            if taint["effect"] != "PreferNoSchedule" and not any(tolerates(each, taint) for each in tolerations):
                raise UnknownOfferError(f"the chart value {path} does not tolerate the taint {taint['key']}")


def _require_device_plugin(values: Json, labels: Mapping[str, str]) -> None:
    for switch in _NEEDED_FOR_ANY_GPU:
        if not value_at(values, switch, True):
            raise UnknownOfferError(f"the chart value {switch} is false, so the operator runs no device plugin")
    resources = map_at(values, "driver.nvidiaDriverCRD")
    if resources.get("enabled") and resources.get("deployDefaultCR") is False:
        raise UnknownOfferError("with deployDefaultCR false, the driver depends on an NVIDIADriver of your own")
    for label in _OPT_OUT_LABELS:
        if labels.get(label) == "false":
            raise UnknownOfferError(f"the label {label} keeps the device plugin off these nodes")
    default_workload = value_at(values, "sandboxWorkloads.defaultWorkload", "container")
    workload = labels.get("nvidia.com/gpu.workload.config", default_workload)
    if value_at(values, "sandboxWorkloads.enabled") and workload != "container":
        raise UnknownOfferError("sandboxWorkloads gives these GPUs to virtual machines, and not to Pods")


def _plugin_config(values: Json, labels: Mapping[str, str]) -> Any:
    settings = value_at(values, "devicePlugin.config")
    name = labels.get(PLUGIN_CONFIG_LABEL, value_at(settings, "default"))
    if not value_at(settings, "name") or not name:
        return {}
    if not value_at(settings, "create"):
        raise UnknownOfferError("the device plugin reads a ConfigMap that the chart does not make")
    if not isinstance(text := map_at(settings, "data").get(str(name)), str):
        raise UnknownOfferError(f"devicePlugin.config.data has no text for {quoted(name)}, so the device plugin fails")
    if (config := read_map(text)) is None:
        raise UnknownOfferError(f"the device plugin's config {quoted(name)} is not a YAML map")
    return config


def _devices(values: Json, config: Any, gpus: NodeGpus, labels: Mapping[str, str]) -> Offer:
    layout = labels.get(MIG_CONFIG_LABEL, "all-disabled")
    if layout == "all-disabled" or not all(value_at(values, switch, True) for switch in _NEEDED_FOR_MIG):
        return Offer(GPU_RESOURCE, gpus.cards.count)
    if value_at(values, "migManager.config.name") or layout != f"all-{gpus.mig_profile}":
        raise UnknownOfferError(f"the MIG layout {quoted(layout)} does not come from `sharing.migProfile` alone")
    strategy = value_at(values, "mig.strategy", "single")
    others = env_of(values, "devicePlugin").get("MIG_STRATEGY"), value_at(config, "flags.migStrategy")
    if any(other not in (None, strategy) for other in others):
        raise UnknownOfferError("the device plugin is given a MIG strategy that differs from mig.strategy")
    if strategy not in ("single", "mixed"):
        raise UnknownOfferError(f"with mig.strategy {quoted(strategy)}, the device plugin offers no MIG instance")
    resource = GPU_RESOURCE if strategy == "single" else f"nvidia.com/mig-{gpus.mig_profile}"
    return Offer(resource, gpus.cards.count * gpus.mig_instances, MIG_READY)


def _shared(devices: Offer, config: Any) -> Offer:
    for method in "mps", "timeSlicing":
        for rule in list_at(config, f"sharing.{method}.resources"):
            if value_at(rule, "name") not in (devices.resource, devices.resource.removeprefix("nvidia.com/")):
                continue
            if not isinstance(replicas := value_at(rule, "replicas"), int) or replicas < 2:
                raise UnknownOfferError("the device plugin refuses a config that shares a GPU fewer than two ways")
            suffix = ".shared" if value_at(config, f"sharing.{method}.renameByDefault") else ""
            return Offer(devices.resource + suffix, devices.count * replicas, devices.labels)
    return devices
