"""Compute Engine's GPUs, machine types and series, read from the dated files in `data/`."""

import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

DATA = Path(__file__).parent / "data"
WORKSTATION_SUFFIX = "-vws"


@dataclass(frozen=True)
class GpuModel:
    name: str
    short: Sequence[str]
    memory_gib: int
    quota: str
    machines: Mapping[int, str]
    attach: Mapping[int, Sequence[int]] = field(default_factory=dict)
    workstation: bool = False
    ends: date | None = None
    successors: Sequence[str] = ()
    local_ssd_only_in: Sequence[str] = ()
    local_ssd_not_in: Sequence[str] = ()

    @property
    def retired(self) -> bool:
        """Whether it is past its end of support by the catalog's date. By the clock, a stack could fail tomorrow."""
        return self.ends is not None and self.ends <= catalog_date()


@dataclass(frozen=True)
class Series:
    name: str
    names: str
    boot_disks: Sequence[str]
    exact: bool = True
    takes_gpus: bool = False
    arch: str = "amd64"
    nic: str | None = None
    provisioning: Sequence[str] = ("standard", "spot", "preemptible")
    doubtful: Mapping[str, str] = field(default_factory=dict)
    local_ssds: Mapping[int, Sequence[int]] = field(default_factory=dict)
    rdma: bool = False
    workload_policy: str | None = None
    custom_memory_gib: Mapping[int, Sequence[int]] = field(default_factory=dict)
    gpu_fraction: Mapping[int, float] = field(default_factory=dict)

    def local_ssd_counts(self, vcpus: int) -> Sequence[int]:
        return self.local_ssds.get(max((fewest for fewest in self.local_ssds if fewest <= vcpus), default=0), [])


@dataclass(frozen=True)
class MachineType:
    name: str
    vcpus: int
    memory_mib: int
    gpu: str | None = None
    gpu_count: int = 0
    local_ssd_gib: int = 0


@cache
def read_json(name: str) -> Any:
    return json.loads((DATA / name).read_bytes())


@cache
def catalog_date() -> date:
    return date.fromisoformat(read_json("machine_types.json")["as_of"])


@cache
def machine_types() -> dict[str, MachineType]:
    return {name: MachineType(name, *facts) for name, facts in read_json("machine_types.json")["types"].items()}


@cache
def gpu_models() -> dict[str, GpuModel]:
    return {name: GpuModel(name, **_with_counts(facts)) for name, facts in read_toml("gpus.toml").items()}


@cache
def gpu_spellings() -> dict[str, str]:
    """Google's name for each way to write a GPU type."""
    spellings: dict[str, str] = {}
    for model in gpu_models().values():
        for suffix in ["", WORKSTATION_SUFFIX] if model.workstation else [""]:
            spellings |= {spelling + suffix: model.name + suffix for spelling in (*model.short, model.name)}
    return spellings


def standard_zones_beside_ai_zones(region: str) -> list[str]:
    """Empty for a region that has no AI zone."""
    return [f"{region}-{letter}" for letter in read_toml("ai_regions.toml").get(region, [])]


def gpu_model(name: str) -> GpuModel | None:
    return gpu_models().get(name.removesuffix(WORKSTATION_SUFFIX))


@cache
def series_of(machine_type: str) -> Series:
    return next(series for series in _all_series() if re.match(series.names, machine_type))


@cache
def _all_series() -> list[Series]:
    return [Series(**_with_counts(facts)) for facts in read_toml("series.toml")["series"]]


def read_toml(name: str) -> dict[str, Any]:
    return tomllib.loads((DATA / name).read_text(encoding="utf-8"))


def _with_counts(facts: Mapping[str, Any]) -> dict[str, Any]:
    """TOML keys are text, but some of these tables are keyed by a count."""
    return {
        name: {int(key) if key.isdigit() else key: entry for key, entry in value.items()}
        if isinstance(value, dict)
        else value
        for name, value in facts.items()
    }
