"""Reads `pins.toml`, which holds the versions that gpufleet uses where a stack names none."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import cache
from pathlib import Path


@dataclass(frozen=True)
class KubernetesRelease:
    """One minor version of Kubernetes."""

    newest_patch: int
    end_of_life: date


@dataclass(frozen=True)
class ClusterApiRelease:
    """One minor version of Cluster API, and the minor versions of Kubernetes that it can run."""

    version: str
    oldest_kubernetes: int
    newest_kubernetes: int

    def runs(self, kubernetes_minor: int) -> bool:
        return self.oldest_kubernetes <= kubernetes_minor <= self.newest_kubernetes


@dataclass(frozen=True)
class Pins:
    """The content of `pins.toml`, whose comments explain each value."""

    as_of: date
    gpu_operator_chart: str
    calico_chart: str
    driver_version: str
    gpu_health_image: str
    metadata_guard_image: str
    node_steward_image: str
    vm_image: str
    vm_image_with_driver: str
    driver_installer: str
    driver_installer_for_old_workstations: str
    kubernetes_version: str
    cloud_controller_tags: Mapping[str, str]
    autoscaler_tags: Mapping[str, str]
    disk_driver_tags: Mapping[str, str]
    kubernetes_releases: Mapping[int, KubernetesRelease]
    cluster_api_releases: Mapping[int, ClusterApiRelease]


@cache
def pins() -> Pins:
    """Returns the pinned versions."""
    data = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    for table, record in ("kubernetes_releases", KubernetesRelease), ("cluster_api_releases", ClusterApiRelease):
        data[table] = {int(minor): record(**row) for minor, row in data[table].items()}
    return Pins(**data)
