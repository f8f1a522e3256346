"""Sets, from one provisioning model, every scheduling field that must agree with the others."""

import re
from dataclasses import dataclass

from gpufleet.gcp.args import Provisioning
from gpufleet.gcp.machine import Machine
from gpufleet.gcp.template.args import GcpInstanceTemplateArgs, TerminationAction
from gpufleet.inputs.problems import At
from gpufleet.inputs.trees import Json
from gpufleet.inputs.wording import quoted

_DAY = 24 * 3600
_API_MODELS = {
    Provisioning.STANDARD: "STANDARD",
    Provisioning.SPOT: "SPOT",
    Provisioning.FLEX_START: "FLEX_START",
    Provisioning.RESERVATION_BOUND: "RESERVATION_BOUND",
}
_RESERVABLE = (Provisioning.STANDARD, Provisioning.RESERVATION_BOUND)
_DELETED_BY_DEFAULT = (Provisioning.FLEX_START, Provisioning.RESERVATION_BOUND)


@dataclass(frozen=True)
class Scheduling:
    max_run_seconds: int | None
    action: TerminationAction | None
    reservation: str | None


def resolve_scheduling(args: GcpInstanceTemplateArgs, model: Provisioning, at: At) -> Scheduling:
    flex = model is Provisioning.FLEX_START
    limit = args.get("max_run_seconds", 7 * _DAY if flex else None)
    if limit is not None and model is Provisioning.PREEMPTIBLE:
        at.max_run_seconds.error("scheduling", "a preemptible VM takes no time limit; use `provisioning: spot`")
    elif limit is not None:
        at.max_run_seconds.within(limit, *((600, 7 * _DAY) if flex else (30, 120 * _DAY)), "scheduling")
    default_action = None
    if model in _DELETED_BY_DEFAULT:
        default_action = TerminationAction.DELETE
    elif model is Provisioning.SPOT or (model is Provisioning.STANDARD and limit):
        default_action = TerminationAction.STOP
    elif "termination_action" in args:
        at.termination_action.error(
            "scheduling", f"Google refuses this on a {model} VM; use spot, or standard with `maxRunSeconds`"
        )
    action = args.get("termination_action", default_action)
    return Scheduling(limit, action, _reservation(args.get("reservation"), model, at.reservation))


def scheduling_inputs(scheduling: Scheduling, machine: Machine) -> Json:
    model = machine.provisioning
    has_local_ssd = machine.local_ssds or (machine.hardware.shape and machine.hardware.shape.local_ssd_gib)
    stops_on_time = scheduling.max_run_seconds and scheduling.action is TerminationAction.STOP
    affinity: Json | None = {"type": "NO_RESERVATION"} if model is Provisioning.FLEX_START else None
    if scheduling.reservation:
        specific = {"key": "compute.googleapis.com/reservation-name", "values": [scheduling.reservation]}
        affinity = {"type": "SPECIFIC_RESERVATION", "specific_reservation": specific}
    return {
        "scheduling": {
            "provisioning_model": _API_MODELS.get(model),
            "preemptible": machine.interruptible,
            "automatic_restart": model in _RESERVABLE,
            "on_host_maintenance": "TERMINATE" if machine.terminates_on_maintenance else "MIGRATE",
            "instance_termination_action": scheduling.action and scheduling.action.upper(),
            "max_run_duration": {"seconds": scheduling.max_run_seconds},
            "on_instance_stop_action": {"discard_local_ssd": True} if stops_on_time and has_local_ssd else None,
        },
        "reservation_affinity": affinity,
    }


def _reservation(name: str | None, model: Provisioning, at: At) -> str | None:
    if name is None and model is Provisioning.RESERVATION_BOUND:
        at.error("reservation", "a reservation-bound VM needs its reservation; name it")
    elif name and model not in _RESERVABLE:
        at.error("reservation", f"a {model} VM cannot use a reservation; remove this, or use standard")
    elif name and not re.fullmatch(r"(projects/[^/\s]+/reservations/)?[a-z][-a-z0-9]{0,62}(/[-\w/]+)?", name):
        at.error("reservation", f"{quoted(name)} is not a reservation; write NAME or projects/P/reservations/NAME")
    return name
