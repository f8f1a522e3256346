"""When Cluster API replaces dead nodes."""

from dataclasses import dataclass

from gpufleet.capi.args import HealthCheckArgs
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.machines.sizes import Size
from gpufleet.values.trees import Json

_STARTUP_SECONDS = 1200
# A new Node is NotReady until its CNI has been pulled, and a node may reboot to enter MIG mode. Both get this long.
_PATIENT_SECONDS = 600
# A preempted VM is never restarted, so a silent one is replaced soon.
_PREEMPTED_SECONDS = 120
# Cluster API takes no shorter start-up time.
_SHORTEST_SECONDS, _LONGEST_SECONDS = 30, 7 * 24 * 3600
_HASTY_SECONDS = 300


@dataclass(frozen=True)
class HealthCheck:
    enabled: bool | None
    """None leaves it to the provider: a ClusterClass has a check of its own."""
    startup_seconds: int
    not_ready_seconds: int
    silent_seconds: int
    most_unhealthy: int | str

    @property
    def manifest(self) -> Json:
        conditions = [
            {"type": "Ready", "status": "False", "timeoutSeconds": self.not_ready_seconds},
            {"type": "Ready", "status": "Unknown", "timeoutSeconds": self.silent_seconds},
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
