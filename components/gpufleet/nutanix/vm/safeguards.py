"""Stops an update that would delete a disk which the file never had, or cut a running VM's power.

The provider does both without a word. So the VM's inputs wait for this check, in a preview and in an `up`.
"""

from collections.abc import Sequence
from typing import Any

import pulumi

from gpufleet.checks.cloud_errors import CloudError
from gpufleet.checks.report import At, Place
from gpufleet.checks.rules import Rule
from gpufleet.nutanix.endpoint import PrismEndpoint
from gpufleet.nutanix.machine import GIB
from gpufleet.nutanix.prism.client import NotFoundError, Prism
from gpufleet.nutanix.vm.edits import EDITS, POWERED_OFF_FOR, needing_power_off, sizes_of
from gpufleet.nutanix.vm.plan import VmPlan
from gpufleet.values.outputs import when_known
from gpufleet.values.trees import Json, digest
from gpufleet.values.wording import listing

STORED_DISKS = "diskCount"
"""The output of a VM's component that says how many disks the last run declared."""
STORED_OVERRIDES = "powerOffOverrides"
"""The one that holds the last run's `digest_of_overrides`."""


def digest_of_overrides(plan: VmPlan) -> object:
    """Returns a digest of the overrides that cannot change while the VM is on."""
    return when_known([plan.overrides.get(name) for name in POWERED_OFF_FOR], digest)


def checked_before_update(plan: VmPlan, stored: Json, disks: int, place: Place) -> "pulumi.Output[Sequence[str]]":
    """Returns, once the VM is known to be safe, the keys whose edit needs it off.

    `stored` holds the last run's outputs, and `disks` is the number of disks that this run declares.
    """
    uuid, most_disks = stored["uuid"], max(disks, int(stored.get(STORED_DISKS, 0)))

    def check(known: list[Any], at: At) -> Sequence[str]:
        endpoint, overrides = known
        try:
            vm = read_vm(endpoint, uuid)
        except NotFoundError:
            return []
        except CloudError as error:
            report = at.warn if pulumi.runtime.is_dry_run() else at.error
            report(Rule.LIVE_CHECK, f"the VM could not be read, so its disks and its power were not checked: {error}")
            return []
        if unlisted := [_address_of(disk) for disk in vm.disks or [] if not _is_declared(disk, most_disks)]:
            at.data_disks.error(
                Rule.DISK_LOSS,
                f"the VM has {listing(unlisted, 'and')}, which this does not list, and which the provider would "
                "delete; add each to the list, with its size, or detach it in Prism",
            )
        keys = needing_power_off(_sizes_of_live(vm), sizes_of(plan.machine))
        keys = [key for key in keys if not any(name.startswith(EDITS[key].input) for name in plan.overrides)]
        if stored.get(STORED_OVERRIDES, overrides) != overrides:
            keys.append("overrides")
        if keys and vm.power_state == "ON":
            message = (
                f"the VM is on, and the provider would cut its power to change {listing(keys, 'and')}; "
                "shut its guest down first, or write what it has now"
            )
            plan.waivers.doubt(at, Rule.POWER_CUT, message)
        return keys

    return place.checked(pulumi.Output.all(plan.prism.fields, digest_of_overrides(plan)), check)


def warn_if_left_off(
    plan: VmPlan, uuid: pulumi.Output[str], keys: "pulumi.Output[Sequence[str]]", place: Place
) -> None:
    """The provider drops the error of starting a VM again, as when its cards were taken while it was off."""

    def check(known: list[Any], at: At) -> None:
        vm_id, edited, endpoint = known
        try:
            if edited and read_vm(endpoint, vm_id).power_state != "ON":
                at.warn(Rule.DRIFT, "the VM is off after this edit, and no run starts it; do that in Prism")
        except CloudError as error:
            at.warn(Rule.LIVE_CHECK, f"whether the VM is on again could not be read: {error}")

    place.checked(pulumi.Output.all(uuid, keys, plan.prism.fields), check)


def read_vm(endpoint: Json, uuid: str) -> Any:
    """Returns a VM as Nutanix's client has it."""
    with Prism(PrismEndpoint(**endpoint)) as prism:
        return prism.call(prism.api("vmm", "VmApi").get_vm_by_id, uuid).data


def _is_declared(disk: Any, count: int) -> bool:
    return bool(disk.disk_address.bus_type == "SCSI" and disk.disk_address.index < count)


def _address_of(disk: Any) -> str:
    size = getattr(disk.backing_info, "disk_size_bytes", None)
    return f"{disk.disk_address.bus_type} disk {disk.disk_address.index}" + (f" of {size // GIB} GiB" if size else "")


def _sizes_of_live(vm: Any) -> dict[str, int]:
    return {
        "vcpuSockets": vm.num_sockets,
        "vcpusPerSocket": vm.num_cores_per_socket,
        "memoryGib": vm.memory_size_bytes // GIB,
        "gpu.count": len(vm.gpus or []),
    }
