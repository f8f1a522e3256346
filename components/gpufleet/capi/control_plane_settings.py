"""What a control plane is on any provider, apart from its machines."""

from collections.abc import Mapping
from dataclasses import dataclass

from gpufleet.capi.args import ControlPlaneArgs
from gpufleet.capi.health_checks import HealthCheck, resolve_health_check
from gpufleet.checks.report import At, Place
from gpufleet.checks.rules import Rule
from gpufleet.machines.sizes import Size

# kubeadm's certificates last 365 days. Cluster API replaces a machine this many days before they expire.
RENEW_CERTIFICATES_DAYS_BEFORE = 60
# The first machine may wait 20 minutes for its load balancer, after it has installed Kubernetes.
_STARTUP_SECONDS = 1800


@dataclass(frozen=True)
class ControlPlaneSettings:
    """The keys of `controlPlane` that every provider takes, with their defaults filled in."""

    replicas: int
    health_check: HealthCheck
    renew: str | None
    written: Mapping[str, object]
    """Its keys as the file has them, with those of `machineDefaults`."""
    place: Place

    @property
    def size(self) -> Size:
        return Size(self.replicas, self.replicas)


def resolve_control_plane_settings(args: ControlPlaneArgs, at: At, *, is_adopted: bool) -> ControlPlaneSettings:
    """Checks the keys. An adopted control plane gets neither more machines nor a health check unless it asks."""
    replicas = args.get("replicas", 1 if is_adopted else 3)
    if replicas not in (1, 3, 5, 7, 9):
        at.replicas.error(
            Rule.CONTROL_PLANE, f"etcd needs a small, odd number of members, not {replicas}; use 1, 3, 5 or 7"
        )
    health_check = resolve_health_check(
        args.get("health_check"),
        Size(replicas, replicas),
        at.health_check,
        by_default=not is_adopted,
        startup_seconds=_STARTUP_SECONDS,
    )
    return ControlPlaneSettings(replicas, health_check, args.get("renew"), args, at.place)
