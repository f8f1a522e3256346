"""What each edit does to a VM that exists, by the source of terraform-provider-nutanix 2.4.2.

No edit replaces a VM, since that loses its disks. One that the provider cannot apply is refused.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from gpufleet.checks.report import At
from gpufleet.nutanix.machine import Machine


class Outcome(StrEnum):
    RUNNING = "applied while the VM runs"
    POWER_OFF = "needs the VM off"
    POWER_OFF_TO_SHRINK = "applied while the VM runs, but needs it off to shrink"
    REFUSED = "refused"


@dataclass(frozen=True)
class Edit:
    input: str
    """The input of the provider's resource that carries it."""
    outcome: Outcome


EDITS = {
    "vcpuSockets": Edit("num_sockets", Outcome.POWER_OFF_TO_SHRINK),
    "vcpusPerSocket": Edit("num_cores_per_socket", Outcome.POWER_OFF),
    "memoryGib": Edit("memory_size_bytes", Outcome.POWER_OFF_TO_SHRINK),
    "gpu.count": Edit("gpus", Outcome.POWER_OFF),
    "subnets": Edit("nics", Outcome.RUNNING),
    "bootDisk.sizeGib": Edit("disks", Outcome.RUNNING),
    "dataDisks": Edit("disks", Outcome.RUNNING),
    "categories": Edit("categories", Outcome.RUNNING),
    "gpu": Edit("gpus", Outcome.REFUSED),
    "image": Edit("disks", Outcome.REFUSED),
    "prismElement": Edit("cluster", Outcome.REFUSED),
    "bootType": Edit("boot_config", Outcome.REFUSED),
    "project": Edit("project", Outcome.REFUSED),
    "userData": Edit("guest_customization", Outcome.REFUSED),
}
SET_AT_CREATION = (
    # The provider would replace the VM for the first. Prism fills in the next two by itself, and the provider would
    # then power the VM off to take them away again.
    "guest_customizations",
    "cd_roms",
    "guest_tools",
    "boot_configs",
    "clusters",
    "projects",
    "availability_zones",
)
"""The inputs whose changes never reach the provider."""

POWERED_OFF_FOR = (
    "enabled_cpu_features",
    "is_cpu_hotplug_enabled",
    "is_cpu_passthrough_enabled",
    "is_vcpu_hard_pinning_enabled",
    "num_numa_nodes",
    "num_threads_per_core",
    "serial_ports",
)
"""The inputs that only `overrides` sets, and for whose change the provider cuts the power."""

_WAYS_ON = "undo the edit, or give the entry a new name, which makes a new VM and deletes this one with its disks"


@dataclass(frozen=True)
class Standing:
    """As much of a VM as limits its edits, from a file or from Prism."""

    fixed: Mapping[str, object]
    """By our key, what cannot change. Only the keys that both sides have are compared."""
    disks_gib: Sequence[int]
    """The boot disk first."""


def refusals(before: Standing, after: Standing, at: At) -> Iterator[tuple[At, str]]:
    for key in sorted(before.fixed.keys() & after.fixed.keys()):
        if before.fixed[key] != after.fixed[key]:
            yield at[key], f"the VM has another, and this cannot change on one that exists; {_WAYS_ON}"
    lost = len(before.disks_gib) - len(after.disks_gib)
    for index, (old, new) in enumerate(zip(before.disks_gib, after.disks_gib, strict=False)):
        disk_at = at.data_disks[index - 1].size_gib if index else at.boot_disk.size_gib
        if index and new != old and lost > 0:
            yield disk_at, "a disk is known by its place, so only the last can go; keep the others as they are"
        elif new < old:
            yield disk_at, f"this disk has {old} GiB, and Prism cannot shrink it; use at least that"


def sizes_of(machine: Machine) -> dict[str, int]:
    """Returns those of a VM's settings that can need it off, by their keys."""
    return {
        "vcpuSockets": machine.vcpu_sockets,
        "vcpusPerSocket": machine.vcpus_per_socket,
        "memoryGib": machine.memory_gib,
        "gpu.count": machine.gpu.count if machine.gpu else 0,
    }


def needing_power_off(before: Mapping[str, int], after: Mapping[str, int]) -> list[str]:
    """Returns the keys for whose edit the provider would cut the VM's power, with no shutdown of its guest."""
    keys = []
    for key, old in before.items():
        always = EDITS[key].outcome is Outcome.POWER_OFF
        if after[key] < old or (always and after[key] != old):
            keys.append(key)
    return keys
