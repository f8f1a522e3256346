"""How many nodes a pool has, and how they are replaced."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gpufleet.capi.args import RolloutArgs
from gpufleet.inputs.problems import At
from gpufleet.inputs.trees import Json

# The most nodes that Kubernetes supports in one cluster.
MOST_NODES = 5000
MIN_SIZE = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size"
MAX_SIZE = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size"


@dataclass(frozen=True)
class Size:
    min: int
    max: int
    autoscaled: bool = False

    @property
    def replicas(self) -> int | None:
        """None when the autoscaler owns the count: two writers would fight over it."""
        return None if self.autoscaled else self.min

    def __str__(self) -> str:
        return f"{self.min} to {self.max}" if self.autoscaled else str(self.min)


@dataclass(frozen=True)
class Rollout:
    max_surge: int
    max_unavailable: int
    drain_timeout_seconds: int

    @property
    def strategy(self) -> Json:
        limits = {"maxSurge": self.max_surge, "maxUnavailable": self.max_unavailable}
        return {"strategy": {"type": "RollingUpdate", "rollingUpdate": limits}}

    @property
    def deletion(self) -> Json:
        return {
            "nodeDrainTimeoutSeconds": self.drain_timeout_seconds,
            "nodeVolumeDetachTimeoutSeconds": self.drain_timeout_seconds,
        }


def resolve_size(args: Mapping[str, Any], at: At, default: int = 1) -> Size:
    if "autoscaling" not in args:
        replicas = at.replicas.within(args.get("replicas", default), 0, MOST_NODES, "scaling")
        return Size(replicas, replicas)
    if "replicas" in args:
        at.replicas.error("scaling", "a size is fixed or autoscaled, never both; remove this or `autoscaling`")
    most = at.autoscaling.max.within(args["autoscaling"]["max"], 1, MOST_NODES, "scaling")
    fewest = args["autoscaling"]["min"]
    if fewest > args["autoscaling"]["max"] > 0:
        at.autoscaling.min.error("scaling", f"{fewest} is above the maximum of {most}; lower it, or raise `max`")
    return Size(min(fewest, most), most, autoscaled=True)


def resolve_rollout(args: RolloutArgs, at: At, *, delete_first: bool = False, spot: bool = False) -> Rollout:
    surge = args.get("max_surge", 0 if delete_first and args.get("max_unavailable") != 0 else 1)
    unavailable = args.get("max_unavailable", 0 if surge else 1)
    if surge == unavailable == 0:
        at.error("rollout", "with `maxSurge` and `maxUnavailable` both 0, no node can be replaced; raise one")
    drain = args.get("drain_timeout_seconds", 120 if spot else 1800)
    if spot and drain == 0:
        at.drain_timeout_seconds.error("rollout", "a preempted node never finishes draining; set a limit above 0")
    return Rollout(surge, unavailable, drain)


def split_over_zones(size: Size, zones: Sequence[str], explicit: Mapping[str, int], at: At) -> dict[str, Size]:
    """Counts are totals, so that a second zone does not double the bill."""
    zones = sorted(zones)
    if explicit:
        maxima = [explicit.get(zone, 0) for zone in zones]
        if set(explicit) != set(zones):
            at.zone_sizes.error("scaling", f"give one size for each of the pool's zones: {', '.join(zones)}")
        elif sum(maxima) != size.max:
            total = "`autoscaling.max`" if size.autoscaled else "`replicas`"
            at.zone_sizes.error("scaling", f"these add up to {sum(maxima)}, but {total} is {size.max}; match them")
        elif size.autoscaled and 0 in maxima:
            at.zone_sizes.error("scaling", "the autoscaler ignores a zone whose maximum is 0; remove that zone")
    else:
        maxima = _spread(size.max, [size.max] * len(zones))
        if size.autoscaled and size.max < len(zones):
            at.autoscaling.max.error(
                "scaling", f"{size.max} cannot be split over {len(zones)} zones; raise it, or use fewer zones"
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
