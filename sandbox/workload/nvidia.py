"""What feature discovery's and NVIDIA's containers would do on one machine, given the Pods that the operator made.

This follows NVIDIA's gpu-driver-container, k8s-device-plugin and mig-parted, and shares no data with gpufleet.
"""

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import yaml

from sandbox.apiserver import Api
from sandbox.compute.project import Document
from sandbox.workload.machine import Machine
from sandbox.workload.pods import config_map_at, container_of, environment_of, runs

_FEATURE = "feature.node.kubernetes.io"
_WHOLE_GPU = "nvidia.com/gpu"
_MIG_STATE = "nvidia.com/mig.config.state"
_MPS_CAPABLE = "nvidia.com/mps.capable"
_CRASHING, _NO_IMAGE, _BLOCKED = "CrashLoopBackOff", "ImagePullBackOff", "PodInitializing"
# Of the branches since 570, those that NVIDIA builds an image of for each system.
_PUBLISHED = {
    "ubuntu22.04": (570, 580, 590, 595),
    "ubuntu24.04": (570, 580, 590, 595),
    "ubuntu26.04": (595,),
    "rocky9": (570, 580, 590, 595),
}


@dataclass(frozen=True)
class _Card:
    device_id: int
    has_mig: bool = True
    last_branch: int = 999
    modules: tuple[str, ...] = ("open", "proprietary")


_CARDS = {
    "nvidia-tesla-v100": _Card(0x1DB1, has_mig=False, last_branch=580, modules=("proprietary",)),
    "nvidia-tesla-t4": _Card(0x1EB8, has_mig=False),
    "nvidia-l4": _Card(0x27B8, has_mig=False),
    "nvidia-tesla-a100": _Card(0x20B0),
    "nvidia-a100-80gb": _Card(0x20B2),
    "nvidia-h100-80gb": _Card(0x2330),
    "nvidia-h200-141gb": _Card(0x2335),
    "nvidia-b200": _Card(0x2901, modules=("open",)),
    "nvidia-gb200": _Card(0x2941, modules=("open",)),
    "nvidia-rtx-pro-6000": _Card(0x2BB5, modules=("open",)),
}


@dataclass
class Effects:
    labels: dict[str, str] = field(default_factory=dict)
    resources: dict[str, int] = field(default_factory=dict)
    waiting: dict[str, str] = field(default_factory=dict)
    """Why a Pod cannot start, by its UID."""


class _ExitError(Exception):
    """A container would exit with an error."""


class NvidiaContainers:
    def __init__(self, api: Api, machine: Machine) -> None:
        self._api, self._machine = api, machine
        self._read: dict[tuple[str, str], Any] = {}
        self._mig_instances: dict[str, int] = {}
        self._is_toolkit_installed = False

    def play(self, labels: Mapping[str, str], pods: Sequence[Document]) -> Effects:
        effects = Effects()
        if any(runs(pod, "nfd-worker") for pod in pods):
            effects.labels |= self._features()
        if not self._machine.gpus:
            return effects
        has_driver = self._machine.has_driver
        for pod, container in _containers(pods, "nvidia-driver-ctr"):
            if reason := self._why_no_driver(pod, container):
                effects.waiting[pod["metadata"]["uid"]] = reason
            has_driver |= not reason
        self._is_toolkit_installed |= has_driver and bool(_containers(pods, "nvidia-container-toolkit-ctr"))
        if not (has_driver and self._is_toolkit_installed):
            validated = (pod for pod in pods if any("-validation" in each["name"] for each in _init_containers(pod)))
            effects.waiting |= {pod["metadata"]["uid"]: _BLOCKED for pod in validated}
            return effects
        for pod, _ in _containers(pods, "gpu-feature-discovery"):
            effects.labels["nvidia.com/mig.capable"] = str(self._card.has_mig).lower()
            with contextlib.suppress(_ExitError):
                effects.labels[_MPS_CAPABLE] = str("mps" in self._plugin_config(pod, labels).get("sharing", {})).lower()
        has_mps_daemon = bool(_containers(pods, "mps-control-daemon-ctr"))
        for pod, container in _containers(pods, "nvidia-mig-manager"):
            effects.labels[_MIG_STATE] = self._partition(pod, container, labels["nvidia.com/mig.config"])
        for pod, container in _containers(pods, "nvidia-device-plugin"):
            try:
                effects.resources = self._advertised(pod, container, labels, has_mps_daemon)
            except _ExitError:
                effects.waiting[pod["metadata"]["uid"]] = _CRASHING
        return effects

    @property
    def _card(self) -> _Card:
        assert self._machine.gpus
        return _CARDS[self._machine.gpus[0]]

    def _features(self) -> dict[str, str]:
        name, version = self._machine.os_release
        features = {
            "kernel-version.full": "6.8.0-1030-gcp",
            "system-os_release.ID": name,
            "system-os_release.VERSION_ID": version,
            "system-os_release.VERSION_ID.major": version.partition(".")[0],
            **({"pci-10de.present": "true"} if self._machine.gpus else {}),
        }
        return {f"{_FEATURE}/{key}": value for key, value in features.items()}

    def _why_no_driver(self, pod: Document, container: Document) -> str | None:
        tag = re.search(r":(?P<branch>\d+)\.[\d.]+(-grid)?-(?P<system>[a-z]+[\d.]+)$", container["image"])
        is_nvidias = container["image"].startswith("nvcr.io/nvidia/")
        if not tag or (is_nvidias and int(tag["branch"]) not in _PUBLISHED.get(tag["system"], ())):
            return _NO_IMAGE
        modules = environment_of(pod, container).get("KERNEL_MODULE_TYPE", "auto")
        suits_card = int(tag["branch"]) <= self._card.last_branch and modules in ("auto", *self._card.modules)
        return None if suits_card and tag["system"] == "".join(self._machine.os_release) else _CRASHING

    def _partition(self, pod: Document, container: Document, layout: str) -> str:
        """Applies the layout that the Node's label names, and returns the state to report."""
        config = self._read_once(pod, layout, config_map_at(pod, container, "/mig-parted-config"), "config.yaml")
        pci_id = f"0x{self._card.device_id:04X}10DE"
        for entry in config["mig-configs"].get(layout, []):
            if pci_id in entry.get("device-filter", pci_id):
                self._mig_instances = entry.get("mig-devices", {}) if entry["mig-enabled"] else {}
                return "success"
        return "failed"

    def _advertised(
        self, pod: Document, container: Document, labels: Mapping[str, str], has_mps_daemon: bool
    ) -> dict[str, int]:
        assert self._machine.gpus
        config, cards = self._plugin_config(pod, labels), self._machine.gpus[1]
        strategy = environment_of(pod, container).get("MIG_STRATEGY") or config.get("flags", {}).get("migStrategy")
        resources = {_WHOLE_GPU: cards}
        if self._mig_instances and strategy == "mixed":
            resources = {f"nvidia.com/mig-{profile}": cards * each for profile, each in self._mig_instances.items()}
        elif self._mig_instances and strategy == "single":
            resources = {_WHOLE_GPU: cards * sum(self._mig_instances.values())}
        sharing = config.get("sharing", {})
        if "mps" in sharing and not has_mps_daemon:
            raise _ExitError
        method = sharing.get("mps") or sharing.get("timeSlicing") or {}
        for rule in method.get("resources", []):
            if rule["replicas"] < 2:
                raise _ExitError
            if rule["name"] in resources:
                name = rule["name"] + (".shared" if method.get("renameByDefault") else "")
                resources[name] = resources.pop(rule["name"]) * rule["replicas"]
        return resources

    def _plugin_config(self, pod: Document, labels: Mapping[str, str]) -> Any:
        if not (manager := container_of(pod, "config-manager")):
            return {}
        variables = environment_of(pod, manager)
        if not (name := labels.get(variables["NODE_LABEL"], variables["DEFAULT_CONFIG"])):
            return {}
        return self._read_once(pod, name, config_map_at(pod, manager, variables["CONFIG_FILE_SRCDIR"]), name)

    def _read_once(self, pod: Document, label: str, config_map: str, key: str) -> Any:
        """These programs read their file when they start and when the Node's label changes, and at no other time."""
        occasion = pod["metadata"]["uid"], label
        if occasion not in self._read:
            files = (self._api.get(config_map) or {}).get("data", {})
            if key not in files:
                raise _ExitError
            self._read[occasion] = yaml.load(files[key], yaml.CSafeLoader)
        return self._read[occasion]


def _containers(pods: Sequence[Document], name: str) -> list[tuple[Document, Document]]:
    return [(pod, container) for pod in pods if (container := container_of(pod, name))]


def _init_containers(pod: Document) -> list[Document]:
    return list(pod["spec"].get("initContainers", []))
