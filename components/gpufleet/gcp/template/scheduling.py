"""A VM's time limit, termination action and reservation, which must suit its provisioning model."""

import re
from dataclasses import dataclass

from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.gcp.args import Provisioning
from gpufleet.gcp.template.args import GcpInstanceTemplateArgs, TerminationAction
from gpufleet.values.wording import quoted

_DAY = 24 * 3600
RESERVABLE = (Provisioning.STANDARD, Provisioning.RESERVATION_BOUND)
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
        at.max_run_seconds.error(Rule.SCHEDULING, "a preemptible VM takes no time limit; use `provisioning: spot`")
    elif limit is not None:
        at.max_run_seconds.within(limit, *((600, 7 * _DAY) if flex else (30, 120 * _DAY)), Rule.SCHEDULING)
    default_action = None
    if model in _DELETED_BY_DEFAULT:
        default_action = TerminationAction.DELETE
    elif model is Provisioning.SPOT or (model is Provisioning.STANDARD and limit):
        default_action = TerminationAction.STOP
    elif "termination_action" in args:
        at.termination_action.error(
            Rule.SCHEDULING, f"Google refuses this on a {model} VM; use spot, or standard with `maxRunSeconds`"
        )
    action = args.get("termination_action", default_action)
    return Scheduling(limit, action, _reservation(args.get("reservation"), model, at.reservation))


def _reservation(name: str | None, model: Provisioning, at: At) -> str | None:
    if name is None and model is Provisioning.RESERVATION_BOUND:
        at.error(Rule.RESERVATION, "a reservation-bound VM needs its reservation; name it")
    elif name and model not in RESERVABLE:
        at.error(Rule.RESERVATION, f"a {model} VM cannot use a reservation; remove this, or use standard")
    elif name and not re.fullmatch(r"(projects/[^/\s]+/reservations/)?[a-z][-a-z0-9]{0,62}(/[-\w/]+)?", name):
        at.error(Rule.RESERVATION, f"{quoted(name)} is not a reservation; write NAME or projects/P/reservations/NAME")
    return name
