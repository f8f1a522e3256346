"""`gpufleet:gcpGroups`, as the rest of gpufleet sees it."""

from collections.abc import Iterator, Mapping

from gpufleet.checks.report import At
from gpufleet.gcp.costs import unknown_machines, vm_lines
from gpufleet.gcp.demand import Demand
from gpufleet.gcp.group.args import GcpInstanceGroupArgs
from gpufleet.gcp.group.compatibility import check_compatible
from gpufleet.gcp.group.disks import disk_digests, refuse_if_disks_are_lost
from gpufleet.gcp.group.plan import GroupPlan, check_with_provider, plan_group
from gpufleet.gcp.group.render import IN_PLACE, RenderedGroup, render_group
from gpufleet.gcp.live import ask_google
from gpufleet.gcp.login import has_login
from gpufleet.gcp.overrides import check_overridden
from gpufleet.gcp.prerequisites import through_provider
from gpufleet.gcp.template.render import render_template
from gpufleet.gcp.vm_requests import of_template
from gpufleet.machines.sets import EVERYWHERE, Action, Harmless, MachineSet
from gpufleet.machines.sizes import EXTERNAL, Size
from gpufleet.machines.vm_names import VmNames
from gpufleet.sections.costs import CostLine
from gpufleet.sections.prerequisites import Prerequisite
from gpufleet.sections.section import Entry, LiveCheck, Section
from gpufleet.values.trees import value_at

_IN_EVERY_VM = ("versions", "all_instances_config")
_CHOOSE_THE_MACHINE = ("versions", "instance_flexibility_policy")
_REPLACE_THE_GROUP = ("name", "base_instance_name")


def _cost(plan: GroupPlan, group: RenderedGroup) -> Iterator[CostLine]:
    size, manager, ours = plan.size, group.manager.inputs, group.manager.before_overrides or group.manager.inputs
    if (stated := manager.get("target_size")) != ours.get("target_size"):
        size = Size(max(stated, size.min), max(stated, size.max)) if isinstance(stated, int) else EXTERNAL
    if plan.template and all(manager.get(key) is ours.get(key) for key in _CHOOSE_THE_MACHINE):
        request = of_template(render_template(plan.template, {}).inputs, is_regional=False)
        yield from vm_lines(plan.name, request, plan.template.machine.hardware, plan.region, size)
    else:
        yield unknown_machines(plan.name, "another stack's template", size, list(map(manager.get, _CHOOSE_THE_MACHINE)))


def _check_rendered(plan: GroupPlan, group: RenderedGroup, at: At) -> None:
    check_overridden(group.manager, plan.waivers, at.overrides)
    template = render_template(plan.template, {}).inputs if plan.template else None
    check_compatible(plan, group.manager.inputs, template, at)


def _machine_sets(plan: GroupPlan, group: RenderedGroup) -> Iterator[MachineSet]:
    template, manager = plan.template, group.manager.inputs
    machine = render_template(template, {}).inputs if template else {}
    in_place = {key: machine.get(key) for key in IN_PLACE} if group.template else {}
    side_effects = {
        "resource_policies": "Google changes a workload policy only in an empty group; resize it to 0 first"
    }
    side_effects["batch"] = Harmless("a resize request asks for the VMs that the group lacks")
    if plan.flex_start and not plan.resize_request:
        side_effects["resizeRequest"] = "a batch that is still queued stays so; `replicas: 0` would cancel it first"
    yield MachineSet(
        name=plan.name,
        size=plan.size,
        specs={
            EVERYWHERE: machine
            | dict.fromkeys(["project", *in_place])
            | {key: manager.get(key) for key in _IN_EVERY_VM}
        },
        settings={
            **manager,
            **in_place,
            "autoscaler": group.autoscaler and group.autoscaler.inputs,
            "healthCheck": plan.health_check and vars(plan.health_check),
            "resizeRequest": plan.resize_request,
            "batch": plan.batch,
            "keepDisks": plan.keeps_disks,
            "deletionProtection": plan.protected,
        },
        safeguards=list(_safeguards(plan)),
        location={
            "zones": list(plan.zones),
            "project": manager.get("project"),
            **{key: manager.get(key, "") for key in _REPLACE_THE_GROUP},
        },
        cards=template.machine.hardware.cards if template else None,
        surge={EVERYWHERE: plan.update.max_surge},
        on_change=Action.ROLL if value_at(manager, "update_policy.type") == "PROACTIVE" else Action.NEW_VMS_ONLY,
        protected=plan.protected,
        ordered_as_batch=plan.resize_request,
        side_effects=side_effects,
    )


def _check_edit(before: Entry[GroupPlan, RenderedGroup], after: Entry[GroupPlan, RenderedGroup], at: At) -> None:
    (old,), (new,) = before.machine_sets(), after.machine_sets()
    # Once updates are automatic again, Google recreates every VM that an earlier edit passed by.
    if old.specs != new.specs or not before.plan.update.automatic:
        refuse_if_disks_are_lost(after.plan, _disks_of(before.plan), _disks_of(after.plan), at)


def _disks_of(plan: GroupPlan) -> dict[str, str]:
    return disk_digests(render_template(plan.template, {}).inputs) if plan.template else {}


def _safeguards(plan: GroupPlan) -> Iterator[str]:
    for number, _ in enumerate(_disks_of(plan) if plan.keeps_disks else (), 1):
        yield f"an edit can now erase the data on extra disk {number}"
        if plan.can_be_stateful:
            yield f"a VM that Google repairs now loses the data on extra disk {number}"


def _demands(plan: GroupPlan, group: RenderedGroup, at: At) -> Iterator[Demand]:
    if template := plan.template:
        yield Demand(
            name=plan.name,
            machine=template.machine,
            image=template.image,
            size=plan.size,
            project=plan.project,
            region=plan.region,
            zones=plan.zones,
            vm_names=VmNames.suffixed(plan.name, length=4),
            reservation=template.scheduling.reservation,
            extra_disks=template.extra_disks,
            at=at,
        )


def _prerequisites(plan: GroupPlan, settings: Mapping[str, object]) -> Iterator[Prerequisite]:
    roles = {
        f"compute.instanceGroupManagers.{verb}": "compute.instanceAdmin.v1" for verb in ("get", "create", "delete")
    }
    return through_provider(plan.project or settings.get("project"), "compute", roles)


SECTION = Section(
    key="gcpGroups",
    args_type=GcpInstanceGroupArgs,
    plan=plan_group,
    render=render_group,
    check_rendered=_check_rendered,
    check_edit=_check_edit,
    check_with_provider=check_with_provider,
    component="gpufleet.gcp.group.component:GcpInstanceGroup",
    cost=_cost,
    machine_sets=_machine_sets,
    claims=None,
    provider="gcp",
    prerequisites=_prerequisites,
    live_check=LiveCheck(_demands, ask_google, has_login=lambda plan: has_login(None)),
)
