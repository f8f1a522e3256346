"""When Cluster API replaces dead nodes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gpufleet.capi.args import GpuFaults, HealthCheckArgs, NodeConditionArgs, PoolHealthCheckArgs
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.machines.sizes import Size
from gpufleet.steward.names import GPU_FAULT
from gpufleet.values.trees import Json
from gpufleet.values.wording import quoted, suggestion

_STARTUP_SECONDS = 1200
# A new Node is NotReady until its CNI has been pulled, and a node may reboot to enter MIG mode. Both get this long.
_PATIENT_SECONDS = 600
# A preempted VM is never restarted, so a silent one is replaced soon.
_PREEMPTED_SECONDS = 120
# Cluster API takes no shorter start-up time.
_SHORTEST_SECONDS, _LONGEST_SECONDS = 30, 7 * 24 * 3600
_HASTY_SECONDS = 300
# A fault that will hit every node of a pool has this long to show that, and the steward to notice.
_GPU_FAULT_SECONDS = 60
_MOST_CONDITIONS = 50
_STATUSES = ("True", "False", "Unknown")


@dataclass(frozen=True)
class HealthCheck:
    enabled: bool | None
    """None leaves it to the provider: a ClusterClass has a check of its own."""
    startup_seconds: int
    not_ready_seconds: int
    silent_seconds: int
    most_unhealthy: int | str
    conditions: Sequence[Json] = ()
    """Those besides `Ready`, as a MachineHealthCheck lists them."""

    @property
    def manifest(self) -> Json:
        conditions = [
            {"type": "Ready", "status": "False", "timeoutSeconds": self.not_ready_seconds},
            {"type": "Ready", "status": "Unknown", "timeoutSeconds": self.silent_seconds},
            *self.conditions,
        ]
        return {
            "checks": {"nodeStartupTimeoutSeconds": self.startup_seconds, "unhealthyNodeConditions": conditions},
            "remediation": {"triggerIf": {"unhealthyLessThanOrEqualTo": self.most_unhealthy}},
        }

    @property
    def in_a_topology(self) -> Json:
        """The `healthCheck` of a topology's pool or control plane."""
        return self.manifest if self.enabled else {"enabled": self.enabled}


def resolve_health_check(
    written: HealthCheckArgs | None,
    size: Size,
    at: At,
    *,
    by_default: bool,
    is_spot: bool = False,
    has_mig: bool = False,
    startup_seconds: int = _STARTUP_SECONDS,
) -> HealthCheck:
    args = written or {}
    enabled = (by_default or is_spot or None) if written is None else args.get("enabled", True)
    if enabled is False:
        for key in sorted(args.keys() - {"enabled"}):
            getattr(at, key).error(
                Rule.HEALTH_CHECK, "this has no effect while the check is off; remove one of the two"
            )
        if is_spot:
            at.warn(Rule.HEALTH_CHECK, "nothing would replace a preempted node; remove this")

    def seconds(given: int | None, default: int, at: At, *, is_hasty_below: int = _HASTY_SECONDS) -> int:
        value = at.within(default if given is None else given, _SHORTEST_SECONDS, _LONGEST_SECONDS)
        if value < is_hasty_below:
            at.warn(
                Rule.HEALTH_CHECK,
                f"a healthy node can take longer, and would be replaced; use {is_hasty_below} or more",
            )
        return value

    if args.get("max_unhealthy") == 0:
        at.max_unhealthy.error(Rule.HEALTH_CHECK, "with 0, no node is ever replaced; raise it, or set `enabled: false`")
    return HealthCheck(
        enabled=enabled,
        startup_seconds=seconds(args.get("startup_seconds"), startup_seconds, at.startup_seconds),
        not_ready_seconds=seconds(args.get("not_ready_seconds"), _PATIENT_SECONDS, at.not_ready_seconds),
        silent_seconds=seconds(
            args.get("silent_seconds"),
            _PREEMPTED_SECONDS if is_spot and not has_mig else _PATIENT_SECONDS,
            at.silent_seconds,
            is_hasty_below=_HASTY_SECONDS if has_mig else 0,
        ),
        most_unhealthy=args.get("max_unhealthy") or ("100%" if is_spot else max(2, size.max * 2 // 5)),
    )


def with_pool_conditions(
    check: HealthCheck, args: PoolHealthCheckArgs, size: Size, at: At, *, has_detector: bool
) -> HealthCheck:
    """Adds what only a pool's check has. `has_detector` is true if our detector runs on the pool's nodes."""
    conditions = _own_conditions(args.get("conditions", []), at.conditions)
    if "gpu_faults" in args and not has_detector:
        at.gpu_faults.error(
            Rule.HEALTH_CHECK, "this has no effect, since the pool has no GPU or `addons.gpuHealth` is off; remove it"
        )
    if not has_detector or args.get("gpu_faults") is GpuFaults.REPORT:
        return replace(check, conditions=conditions)
    if all(condition["type"] != GPU_FAULT for condition in conditions):
        conditions.insert(0, {"type": GPU_FAULT, "status": "True", "timeoutSeconds": _GPU_FAULT_SECONDS})
    most = check.most_unhealthy
    if isinstance(most, int) and "max_unhealthy" not in args:
        most = max(1, min(most, size.max - 1))
    return replace(check, conditions=conditions, most_unhealthy=most)


def _own_conditions(written: Sequence[NodeConditionArgs], at: At) -> list[Json]:
    if len(written) > _MOST_CONDITIONS:
        at.error(Rule.LIMIT, f"a health check takes at most {_MOST_CONDITIONS} conditions; remove some")
        return []
    conditions = []
    for index, args in enumerate(written):
        name, status = args["type"], args.get("status", "True").capitalize()
        if name == "Ready":
            at[index].type.error(Rule.HEALTH_CHECK, "every check has this; set `notReadySeconds` or `silentSeconds`")
        elif not re.fullmatch(r"[A-Za-z0-9][\w./-]{0,315}", name, re.ASCII):
            at[index].type.error(Rule.HEALTH_CHECK, f"{quoted(name)} is no condition's name; write it like GpuMemWatch")
        if status not in _STATUSES:
            at[index].status.error(Rule.CHOICE, f"{quoted(status)} is no status; {suggestion(status, _STATUSES)}")
        seconds = at[index].seconds.within(args.get("seconds", 300), 0, _LONGEST_SECONDS)
        conditions.append({"type": name, "status": status, "timeoutSeconds": seconds})
    return conditions
