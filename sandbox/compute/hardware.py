"""The few machine types that the simulator sells, and what Google refuses for them, in Google's words."""

from dataclasses import dataclass
from typing import Any

PERSISTENT = ("pd-standard", "pd-balanced", "pd-ssd")
REGION = "us-central1"
ZONES = [f"{REGION}-{letter}" for letter in "abc"]


@dataclass(frozen=True)
class MachineType:
    vcpus: int
    boot_disks: tuple[str, ...] = PERSISTENT
    bundled: tuple[str, int] | None = None
    zones: str = "abc"


MACHINE_TYPES = {
    **{
        f"{series}-standard-{vcpus}": MachineType(vcpus) for series in ("e2", "n1", "n2") for vcpus in (2, 4, 8, 16, 32)
    },
    **{
        f"g2-standard-{vcpus}": MachineType(vcpus, PERSISTENT[1:], ("nvidia-l4", count))
        for vcpus, count in {4: 1, 8: 1, 24: 2, 48: 4, 96: 8}.items()
    },
    **{f"a2-highgpu-{n}g": MachineType(12 * n, PERSISTENT, ("nvidia-tesla-a100", n)) for n in (1, 2, 4, 8)},
    "a2-ultragpu-1g": MachineType(12, PERSISTENT, ("nvidia-a100-80gb", 1), "ac"),
    **{
        f"a3-highgpu-{n}g": MachineType(26 * n, (*PERSISTENT[1:], "hyperdisk-balanced"), ("nvidia-h100-80gb", n))
        for n in (1, 8)
    },
    "a3-ultragpu-8g": MachineType(224, ("hyperdisk-balanced",), ("nvidia-h200-141gb", 8), "b"),
    "a4-highgpu-8g": MachineType(224, ("hyperdisk-balanced",), ("nvidia-b200", 8), "b"),
    "a4x-highgpu-4g": MachineType(140, ("hyperdisk-balanced",), ("nvidia-gb200", 4), "a"),
    "g4-standard-48": MachineType(48, ("hyperdisk-balanced",), ("nvidia-rtx-pro-6000", 1), "b"),
}
# For each GPU that N1 takes, the most vCPUs at each count.
ATTACHABLE = {
    "nvidia-tesla-t4": {1: 48, 2: 48, 4: 96},
    "nvidia-tesla-v100": {1: 12, 2: 24, 4: 48, 8: 96},
}


def last_part(link: str) -> str:
    return link.rpartition("/")[2]


def sold_in(machine_type: str, zone: str) -> bool:
    return zone in ZONES and machine_type in MACHINE_TYPES and zone[-1] in MACHINE_TYPES[machine_type].zones


def gpus_of(vm: dict[str, Any]) -> tuple[str, int] | None:
    for accelerator in vm.get("guestAccelerators", []):
        return last_part(accelerator["acceleratorType"]), accelerator["acceleratorCount"]
    return MACHINE_TYPES[last_part(vm["machineType"])].bundled


def instance_fault(vm: dict[str, Any], zone: str) -> str | None:
    name = last_part(vm["machineType"])
    if not sold_in(name, zone):
        return f"Machine type with name '{name}' does not exist in zone '{zone}'."
    for accelerator in vm.get("guestAccelerators", []):
        if f"zones/{zone}/acceleratorTypes/" not in accelerator["acceleratorType"]:
            return (
                f"Invalid value for field 'acceleratorType': '{accelerator['acceleratorType']}'. The URL is malformed."
            )
    boot = next(disk for disk in vm["disks"] if disk.get("boot"))
    disk_type = last_part(boot["initializeParams"].get("diskType", "pd-standard"))
    if disk_type not in MACHINE_TYPES[name].boot_disks:
        return f"{disk_type} disk type cannot be used by {name} machine type."
    gpus = gpus_of(vm)
    if gpus and vm.get("scheduling", {}).get("onHostMaintenance") != "TERMINATE":
        return "Instances with guest accelerators do not support live migration."
    return _gpu_fault(name, *gpus) if gpus else None


def template_fault(properties: dict[str, Any]) -> str | None:
    """Google checks little here. The rest surfaces when a VM is made."""
    scheduling = properties.get("scheduling", {})
    for accelerator in properties.get("guestAccelerators", []):
        if "/" in accelerator["acceleratorType"]:
            return f"Accelerator type '{accelerator['acceleratorType']}' must be a valid resource name (not an url)."
    if scheduling.get("preemptible") and scheduling.get("automaticRestart", True):
        return "Scheduling must have preemptible be false when AutomaticRestart is true."
    if scheduling.get("preemptible") and scheduling.get("onHostMaintenance") == "MIGRATE":
        return "Scheduling must have onHostMaintenance be one of the following valid types: [TERMINATE]."
    if scheduling.get("maxRunDuration") and not scheduling.get("instanceTerminationAction"):
        return "max-run-duration for given provisioning model is not supported without an instance termination action"
    return None


def group_fault(properties: dict[str, Any], zones: list[str]) -> str | None:
    """Includes what would stop the group's first VM, which Google reports only later."""
    scheduling = properties.get("scheduling", {})
    if (scheduling.get("provisioningModel"), scheduling.get("instanceTerminationAction")) == ("SPOT", "DELETE"):
        return (
            "Spot virtual machines with termination action set to DELETE cannot be used with Managed Instance Groups."
        )
    if scheduling.get("maxRunDuration") and scheduling.get("instanceTerminationAction") != "DELETE":
        return "A managed instance group supports a run duration only with the termination action DELETE."
    for zone in zones:
        accelerators = [
            {**each, "acceleratorType": f"zones/{zone}/acceleratorTypes/{each['acceleratorType']}"}
            for each in properties.get("guestAccelerators", [])
        ]
        if fault := instance_fault({**properties, "guestAccelerators": accelerators}, zone):
            return fault
    return None


def _gpu_fault(name: str, gpu: str, count: int) -> str | None:
    machine = MACHINE_TYPES[name]
    if machine.bundled:
        return (
            None if machine.bundled == (gpu, count) else "Invalid accelerator specs for accelerator optimized instances"
        )
    if not name.startswith("n1-") or gpu not in ATTACHABLE:
        return f"[{name}, {gpu}] features are not compatible for creating instance."
    if count not in ATTACHABLE[gpu]:
        return f"Number of accelerator cards attached to an instance must be one of {list(ATTACHABLE[gpu])}."
    if machine.vcpus > ATTACHABLE[gpu][count]:
        return (
            f"At most {ATTACHABLE[gpu][count]} vCPUs can be used along with {count} accelerator cards in an instance."
        )
    return None
