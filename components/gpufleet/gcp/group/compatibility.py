"""What Google refuses of a group together with its template. Both are judged as final inputs, after overrides."""

from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.checks.waivers import allow_hint
from gpufleet.gcp.group.plan import GroupPlan
from gpufleet.gcp.hardware import Hardware
from gpufleet.machines.sizes import EXTERNAL
from gpufleet.values.trees import Json, list_at, value_at
from gpufleet.values.wording import camel_case, listing, quoted

_STATEFUL = ("stateful_disks", "stateful_internal_ips", "stateful_external_ips")


def check_compatible(plan: GroupPlan, manager: Json, template: Json | None, at: At) -> None:
    """`template` is None if it is not of this stack."""
    _check_stateful(plan, manager, at)
    if plan.flex_start and manager.get("auto_healing_policies"):
        at.health_check.error(Rule.HEALTH_CHECK, "Google does not repair flex-start VMs; remove this")
    if template and plan.template:
        _check_scheduling(template, at.template_ref)
        _check_placement(plan, manager, template, plan.template.machine.hardware, at)
        _check_stateful_disks(manager, template, at.overrides["statefulDisks"])
        _check_stateful_addresses(manager, template, at.overrides)


def _check_scheduling(template: Json, at: At) -> None:
    model = str(value_at(template, "scheduling.provisioning_model")).lower().replace("_", "-")
    is_limited = any(value_at(template, f"scheduling.{key}") for key in ("max_run_duration", "termination_time"))
    action = str(value_at(template, "scheduling.instance_termination_action", "stop")).lower()
    needed = "stop" if model == "spot" else "delete" if is_limited else action
    if is_limited and model in ("spot", "reservation-bound"):
        at.error(Rule.SCHEDULING, f"a group refuses a time limit on {model} VMs; remove the template's `maxRunSeconds`")
    elif action != needed:
        vms = "time-limited" if model == "standard" else model
        at.error(
            Rule.SCHEDULING,
            f"a group refuses {vms} VMs that {action}; set the template's `terminationAction` to {needed}",
        )


def _check_placement(plan: GroupPlan, manager: Json, template: Json, hardware: Hardware, at: At) -> None:
    def refuse(place: At, message: str) -> None:
        plan.waivers.refuse(place, Rule.PLACEMENT, message, allow_hint(Rule.PLACEMENT))

    has_workload_policy = value_at(manager, "resource_policies.workload_policy") is not None
    is_placed, need = template.get("resource_policies") is not None, hardware.series.workload_policy
    if need == "required" and value_at(template, "scheduling.provisioning_model") != "RESERVATION_BOUND":
        message = f"a group of {hardware.machine_type} must be reservation-bound; set the template's `provisioning`"
        plan.waivers.doubt(at.template_ref, Rule.PLACEMENT, message)
    if is_placed and has_workload_policy:
        refuse(at.workload_policy, "Google refuses this beside the template's `placementPolicy`; remove that")
    elif is_placed and plan.resize_request:
        refuse(at.template_ref, "a resize request takes no `placementPolicy`; remove it from the template")
    elif has_workload_policy and not need:
        refuse(at.workload_policy, f"{hardware.machine_type} takes none; use the template's `placementPolicy`")
    elif need == "required" and not has_workload_policy and (plan.size.max > 1 or plan.size == EXTERNAL):
        refuse(
            at.workload_policy,
            f"a group of more than one {hardware.machine_type} needs one; make it with `gcloud compute "
            "resource-policies create workload-policy NAME --type=high-throughput --accelerator-topology=1x72`",
        )


def _check_stateful(plan: GroupPlan, manager: Json, at: At) -> None:
    substitutes = value_at(manager, "update_policy.replacement_method") != "RECREATE"
    surges = any(value_at(manager, f"update_policy.max_surge_{unit}") for unit in ("fixed", "percent"))
    if not any(manager.get(key) for key in _STATEFUL):
        if surges and not substitutes:
            at.rollout.max_surge.error(Rule.ROLLOUT, "a VM that is recreated under its name cannot surge; use 0")
        return
    if plan.size.autoscaled:
        at.autoscaling.error(Rule.STATEFUL, "Google does not autoscale a stateful group; use `replicas`")
    if surges or substitutes:
        at.rollout.max_surge.error(
            Rule.STATEFUL, "a stateful VM is recreated under its name, with no second VM beside it; use 0"
        )


def _check_stateful_disks(manager: Json, template: Json, at: At) -> None:
    disks = enumerate(list_at(template, "disks"))
    names = [
        value_at(disk, "device_name", f"persistent-disk-{index}")
        for index, disk in disks
        if value_at(disk, "type") != "SCRATCH"
    ]
    for index, disk in enumerate(list_at(manager, "stateful_disks")):
        name = value_at(disk, "device_name")
        if all(isinstance(each, str) for each in [name, *names]) and name not in names:
            at[index].error(Rule.STATEFUL, f"the template has no disk {quoted(name)}; use {listing(names)}")


def _check_stateful_addresses(manager: Json, template: Json, at: At) -> None:
    names = [f"nic{index}" for index in range(len(list_at(template, "network_interfaces")))]
    for key in "stateful_internal_ips", "stateful_external_ips":
        for index, address in enumerate(list_at(manager, key)):
            if names and isinstance(name := value_at(address, "interface_name"), str) and name not in names:
                message = f"the template has no interface {quoted(name)}; use {listing(names)}"
                at[camel_case(key)][index].error(Rule.STATEFUL, message)
