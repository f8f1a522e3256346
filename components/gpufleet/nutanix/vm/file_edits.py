"""What an edit between two stack files does to a VM, for `gpufleet diff`."""

from collections.abc import Iterator

from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.machines.differences import Hidden
from gpufleet.machines.sets import EVERYWHERE, Action, MachineSet
from gpufleet.machines.sizes import ONE
from gpufleet.nutanix.machine import is_uuid
from gpufleet.nutanix.vm.edits import EDITS, SET_AT_CREATION, Outcome, Standing, refusals, sizes_of
from gpufleet.nutanix.vm.plan import VmPlan
from gpufleet.nutanix.vm.render import RenderedVm
from gpufleet.sections.section import Entry
from gpufleet.values.trees import Json

_NOT_APPLIED = "not applied to a VM that exists"
_OTHER_EFFECTS = {
    "overrides": "some of these need the VM off, and `pulumi up` refuses those while it is on",
    "Prism Central": "the VM is not moved, so this must be another address of the same Prism Central",
}


def _settings(plan: VmPlan, vm: RenderedVm) -> Json:
    """By the keys of `EDITS`."""
    machine, gpu = plan.machine, plan.machine.gpu
    return {
        **sizes_of(machine),
        "subnets": list(machine.subnets),
        "bootDisk.sizeGib": machine.disk_gib,
        "dataDisks": list(plan.data_disks_gib),
        "categories": dict(machine.categories),
        "gpu": gpu and f"{gpu.cards.name}{' (vGPU)' if gpu.virtual else ''}",
        "image": vm.image,
        "prismElement": machine.prism_element,
        "bootType": machine.boot_type.value,
        "project": machine.project,
        "userData": Hidden(plan.user_data),
    }


def machine_sets(plan: VmPlan, vm: RenderedVm) -> Iterator[MachineSet]:
    effects = {
        key: f"{key}: {_NOT_APPLIED if edit.outcome is Outcome.REFUSED else edit.outcome}"
        for key, edit in EDITS.items()
    }
    for key in sizes_of(plan.machine):
        effects[key] += ", and `pulumi up` refuses to cut its power, so shut its guest down first"
    effects["dataDisks"] += ", and a disk that is no longer listed is deleted with its data"
    effects["gpu"] = "gpu: cards can be added and removed, and another model is not applied"
    effects["subnets"] += "; an interface is known by its place, so add and remove only at the end"
    overrides = {key: Hidden(each) if key == "guest_customizations" else each for key, each in plan.overrides.items()}
    yield MachineSet(
        name=plan.name,
        size=ONE,
        specs={EVERYWHERE: _settings(plan, vm) | {"overrides": overrides, "Prism Central": plan.prism.url}},
        cards=plan.machine.gpu.cards if plan.machine.gpu else None,
        settings={**plan.prism.settings, "deletionProtection": plan.protected},
        side_effects=effects | _OTHER_EFFECTS,
        on_change=Action.UPDATE,
        on_removal="its disks are lost",
        protected=plan.protected,
    )


def check_edit(before: Entry[VmPlan, RenderedVm], after: Entry[VmPlan, RenderedVm], at: At) -> None:
    old, new = (_settings(each.plan, each.rendered) for each in (before, after))
    old["overrides"], new["overrides"] = _set_at_creation(before.plan), _set_at_creation(after.plan)
    fixed = [
        key
        for key, edit in EDITS.items()
        if edit.outcome is Outcome.REFUSED and _is_comparable(key, old[key], new[key])
    ]
    if before.plan.machine.own_image or after.plan.machine.own_image:
        # The id of an image of this stack is a placeholder, which no other spelling can equal.
        fixed.append("image")
    was, wanted = (
        Standing({key: each[key] for key in [*fixed, "overrides"]}, [each["bootDisk.sizeGib"], *each["dataDisks"]])
        for each in (old, new)
    )
    refused = list(refusals(was, wanted, at))
    if old["categories"] and not new["categories"]:
        refused.append((at.categories, "the provider cannot remove a VM's last category; keep one"))
    if Rule.VM_EDIT not in after.plan.waivers.rules:
        for where, message in refused:
            where.error(Rule.VM_EDIT, message)
    if before.plan.protected and len(new["dataDisks"]) < len(old["dataDisks"]):
        message = "the last disk would be deleted; put it back, or first set `deletionProtection: false` and run `up`"
        at.data_disks.error(Rule.PROTECTED, message)


def _set_at_creation(plan: VmPlan) -> Json:
    return {key: value for key, value in plan.overrides.items() if key in SET_AT_CREATION}


def _is_comparable(key: str, old: object, new: object) -> bool:
    """A name and an id may well be one thing, which only Prism can tell. And a VM can gain or lose its cards."""
    if key == "gpu":
        return bool(old and new) and str(old).startswith("device ") == str(new).startswith("device ")
    return not (isinstance(old, str) and isinstance(new, str)) or is_uuid(old) == is_uuid(new)
