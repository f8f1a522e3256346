"""What one VM takes of each kind of quota."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from gpufleet.gcp.demand import Demand
from gpufleet.gcp.machine import LOCAL_SSD_GIB, Disk

GPUS, VCPUS = "GPUs", "vCPUs"
_SERIES_ON_PLAIN_CPUS = ("n1", "custom", "e2", "f1", "g1")
_DISK_METRICS = {
    "pd-standard": "DISKS_TOTAL_GB",
    "pd-balanced": "SSD_TOTAL_GB",
    "pd-ssd": "SSD_TOTAL_GB",
    "hyperdisk-balanced": "HDB_TOTAL_GB",
}


@dataclass(frozen=True)
class Charge:
    amount: int
    unit: str
    metric: str
    """The regional quota."""
    preemptible_metric: str | None = None
    """What a spot or flex-start VM spends in its place, if the project has any."""
    global_metric: str | None = None
    holds_while_stopped: bool = False
    is_certain: bool = True


def charges_of(demand: Demand) -> Iterator[Charge]:
    machine, by_metric = demand.machine, Counter[str]()
    # A reservation has spent its quota already, for everything but persistent disks.
    if not demand.reservation:
        yield from _reservable(demand)
    for disk in Disk(machine.disk_type, machine.disk_gib), *demand.extra_disks:
        if disk.type in _DISK_METRICS:
            by_metric[_DISK_METRICS[disk.type]] += disk.size_gib
    yield from (Charge(size, "GiB", metric, holds_while_stopped=True) for metric, size in by_metric.items())


def cpu_metric(machine_type: str) -> str:
    series = machine_type.partition("-")[0]
    return "CPUS" if series in _SERIES_ON_PLAIN_CPUS else f"{series.upper()}_CPUS"


def _reservable(demand: Demand) -> Iterator[Charge]:
    hardware = demand.machine.hardware
    if hardware.model:
        metric = f"NVIDIA_{hardware.model.quota}{'_VWS' if hardware.workstation else ''}_GPUS"
        yield Charge(hardware.gpu_count, GPUS, metric, f"PREEMPTIBLE_{metric}", "GPUS_ALL_REGIONS")
    if shape := hardware.shape:
        metric = cpu_metric(hardware.machine_type)
        if not shape.gpu_count:
            yield Charge(shape.vcpus, VCPUS, metric, "PREEMPTIBLE_CPUS", "CPUS_ALL_REGIONS")
        elif not demand.machine.interruptible:
            # Google's docs say that a type with bundled GPUs needs no CPU quota, yet the API still reports A2's.
            yield Charge(shape.vcpus, VCPUS, metric, is_certain=False)
    if count := demand.machine.local_ssds:
        yield Charge(count * LOCAL_SSD_GIB, "GiB", "LOCAL_SSD_TOTAL_GB", "PREEMPTIBLE_LOCAL_SSD_GB")
