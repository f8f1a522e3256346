"""Holds a VM's entry to the VM as Prism has it, in a preview."""

from typing import Any

import pulumi

from gpufleet.checks.cloud_errors import CloudError
from gpufleet.checks.report import At, Place
from gpufleet.checks.rules import Rule
from gpufleet.nutanix.machine import GIB
from gpufleet.nutanix.prism.client import NotFoundError
from gpufleet.nutanix.vm.edits import Standing, refusals
from gpufleet.nutanix.vm.plan import VmPlan
from gpufleet.nutanix.vm.safeguards import read_vm
from gpufleet.pulumi_internals import value_of
from gpufleet.values.outputs import Text
from gpufleet.values.trees import Json


def check_against_live_vm(
    plan: VmPlan, vm_id: pulumi.Output[str], image: Text, placement: pulumi.Output[Json], place: Place
) -> None:
    """A VM that is about to be made, or made again, has no id yet, and so is not checked."""

    def check(known: list[Any], at: At) -> None:
        uuid, wanted, endpoint = known
        try:
            live = _live(read_vm(endpoint, uuid))
        except NotFoundError:
            # The provider fails on such a VM, in a refresh too.
            at.warn(
                Rule.DRIFT, "Prism no longer has this VM; drop it with `pulumi state delete`, and `up` makes it again"
            )
            return
        except CloudError as error:
            at.warn(Rule.LIVE_CHECK, f"the edit was not checked against the VM: {error}")
            return
        # An edit that an earlier release dropped looks the same from here, and that stack may be running well.
        for where, message in refusals(live, wanted, at):
            plan.waivers.doubt(where, Rule.VM_EDIT, message)

    place.checked(pulumi.Output.all(vm_id, _wanted(plan, image, placement), plan.prism.fields), check)


async def _wanted(plan: VmPlan, image: Text, placement: pulumi.Output[Json]) -> Standing:
    """The ids are unknown while the image is yet to be made, and that is just when it differs from the VM's."""
    fixed: dict[str, object] = {"bootType": plan.machine.boot_type.value}
    if not isinstance(await value_of(pulumi.Output.from_input(image)), str):
        fixed["image"] = "a new one"
    elif isinstance(ids := await value_of(placement), dict):
        fixed |= {"prismElement": ids["element"], "image": ids["image"]}
        if ids["gpus"]:
            fixed["gpu"] = ids["gpus"][0]["device_id"], ids["gpus"][0]["mode"]
        if ids["project"]:
            fixed["project"] = ids["project"]
    return Standing(fixed, [plan.machine.disk_gib, *plan.data_disks_gib])


def _live(vm: Any) -> Standing:
    on_scsi = sorted(
        (each for each in vm.disks or [] if each.disk_address.bus_type == "SCSI"),
        key=lambda each: each.disk_address.index,
    )
    disks = [each.backing_info for each in on_scsi if hasattr(each.backing_info, "disk_size_bytes")]
    fixed = {"prismElement": vm.cluster.ext_id, "project": vm.project.ext_id if vm.project else vm.project_ext_id}
    if vm.boot_config:
        fixed["bootType"] = "uefi" if type(vm.boot_config).__name__ == "UefiBoot" else "legacy"
    if vm.gpus:
        fixed["gpu"] = vm.gpus[0].device_id, vm.gpus[0].mode
    if disks and disks[0].data_source and (image := getattr(disks[0].data_source.reference, "image_ext_id", None)):
        fixed["image"] = image
    return Standing(fixed, [each.disk_size_bytes // GIB for each in disks])
