"""How a pool's nodes are spread over zones, and how they are replaced."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from gpufleet.capi.args import RolloutArgs
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.machines.sizes import Size
from gpufleet.values.trees import Json

MIN_SIZE = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size"
MAX_SIZE = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size"
SKIPPED_CHECKS = "machineset.cluster.x-k8s.io/skip-preflight-checks"
"""Names the checks that Cluster API leaves out before it adds or repairs a machine."""
_DRAIN_SECONDS, _SPOT_DRAIN_SECONDS = 1800, 120


@dataclass(frozen=True)
class Rollout:
    max_surge: int
    max_unavailable: int
    waits_for_jobs: bool
    drain_timeout_seconds: int
    """0 is no limit."""

    @property
    def strategy(self) -> Json:
        limits = {"maxSurge": self.max_surge, "maxUnavailable": self.max_unavailable}
        return {"strategy": {"type": "RollingUpdate", "rollingUpdate": limits}}

    @property
    def deletion(self) -> Json:
        return {
            "nodeDrainTimeoutSeconds": self.drain_timeout_seconds,
            # Once the Pods have gone, a volume that will not detach is no reason to keep the node.
            "nodeVolumeDetachTimeoutSeconds": self.drain_timeout_seconds or _DRAIN_SECONDS,
        }


def resolve_rollout(
    args: RolloutArgs, at: At, *, delete_first: bool = False, spot: bool = False, is_bare: bool = False
) -> Rollout:
    """Checks the keys. `is_bare` is true for an adopted pool that goes without our defaults."""
    surge = args.get("max_surge", 0 if delete_first and args.get("max_unavailable") != 0 else 1)
    unavailable = args.get("max_unavailable", 0 if surge else 1)
    if surge == unavailable == 0:
        at.error(Rule.ROLLOUT, "with `maxSurge` and `maxUnavailable` both 0, no node can be replaced; raise one")
    waits = args.get("wait_for_jobs", not spot and not is_bare)
    limit = _SPOT_DRAIN_SECONDS if spot else _DRAIN_SECONDS
    drain = args.get("drain_timeout_seconds", 0 if waits else limit)
    # The steward ends the drain of a dead node only in a pool that waits.
    if spot and drain == 0 and not waits:
        at.drain_timeout_seconds.error(Rule.ROLLOUT, "a preempted node never finishes draining; set a limit above 0")
    return Rollout(surge, unavailable, waits, drain)


def split_over_zones(size: Size, zones: Sequence[str], explicit: Mapping[str, int], at: At) -> dict[str, Size]:
    """Counts are totals, so that a second zone does not double the bill."""
    zones = sorted(zones)
    if explicit:
        maxima = [explicit.get(zone, 0) for zone in zones]
        if set(explicit) != set(zones):
            at.zone_sizes.error(Rule.SCALING, f"give one size for each of the pool's zones: {', '.join(zones)}")
        elif sum(maxima) != size.max:
            total = "`autoscaling.max`" if size.autoscaled else "`replicas`"
            at.zone_sizes.error(Rule.SCALING, f"these add up to {sum(maxima)}, but {total} is {size.max}; match them")
        elif size.autoscaled and 0 in maxima:
            at.zone_sizes.error(Rule.SCALING, "the autoscaler ignores a zone whose maximum is 0; remove that zone")
    else:
        maxima = _spread(size.max, [size.max] * len(zones))
        if size.autoscaled and size.max < len(zones):
            at.autoscaling.max.error(
                Rule.SCALING, f"{size.max} cannot be split over {len(zones)} zones; raise it, or use fewer zones"
            )
    minima = _spread(size.min, maxima)
    bounds = zip(zones, minima, maxima, strict=True)
    return {zone: Size(fewest, most, size.autoscaled) for zone, fewest, most in bounds}


def _spread(total: int, limits: Sequence[int]) -> list[int]:
    """Shares that are as even as the limits allow. The earlier ones take the remainder."""
    shares = [0] * len(limits)
    tightest_first = sorted(range(len(limits)), key=lambda index: (limits[index], -index))
    for done, index in enumerate(tightest_first):
        shares[index] = min(limits[index], total // (len(limits) - done))
        total -= shares[index]
    return shares


def size_of(spec: Json, annotations: Mapping[str, object]) -> Size:
    """The size that a MachineDeployment, a control plane or a pool of a topology states."""
    bounds = [str(annotations.get(key)) for key in (MIN_SIZE, MAX_SIZE)]
    # The autoscaler reads a bound as a 64-bit number.
    if all(re.fullmatch(r"\+?[0-9]{1,19}", bound) for bound in bounds):
        return Size(int(bounds[0]), int(bounds[1]), autoscaled=True)
    replicas = count if isinstance(count := spec.get("replicas"), int) else 1
    return Size(replicas, replicas)


def declared_size(spec: Json, annotations: Mapping[str, object]) -> Size:
    """A count that is declared beside the autoscaler's bounds is applied, even if it is above them."""
    size = size_of(spec, annotations)
    return replace(size, max=max(size.max, count)) if isinstance(count := spec.get("replicas"), int) else size
