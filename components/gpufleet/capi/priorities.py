"""Makes the autoscaler prefer some pools, and fall back to the others when those are out of stock.

A provider only retries a VM that the cloud refuses, so the autoscaler learns of a stock-out by a timeout. It then
leaves that group alone for a while, and tries the next. Two things would keep it from ever reaching the fallback:
a health check that replaces the waiting machine before the timeout, and a pause that ends before the other preferred
groups have been tried.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpufleet.capi.pool import Pool
from gpufleet.capi.system_objects import system_object
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.values.yaml_writer import to_yaml

PROVISION_TIME = "cluster.x-k8s.io/autoscaling-options-maxnodeprovisiontime"
_CONFIG_MAP = "cluster-autoscaler-priority-expander"
_MARGIN_SECONDS, _FEWEST_SECONDS_FOR_A_DRIVER = 300, 600
# The autoscaler's defaults for its longest pause, and for when it forgets a failure.
_LONGEST_PAUSE_SECONDS, _MEMORY_SECONDS = 1800, 3 * 3600

Groups = Mapping[str, Sequence[str]]
"""By a pool's name, a regular expression for the name of each of its MachineDeployments."""


@dataclass(frozen=True)
class Priorities:
    patterns: Mapping[int, Sequence[str]]
    provision_seconds: Mapping[str, int]
    """By the name of each pool that must not take the autoscaler's own."""
    pause_seconds: int

    @property
    def backoff_seconds(self) -> dict[str, int]:
        """By flag."""
        longest = max(self.pause_seconds, _LONGEST_PAUSE_SECONDS)
        return {
            "initial-node-group-backoff-duration": self.pause_seconds,
            "max-node-group-backoff-duration": longest,
            "node-group-backoff-reset-timeout": max(2 * longest, _MEMORY_SECONDS),
        }

    @property
    def manifest(self) -> str:
        """For the workload cluster, which is where the autoscaler looks."""
        priorities = to_yaml({priority: list(patterns) for priority, patterns in self.patterns.items()})
        return to_yaml(system_object("v1", "ConfigMap", _CONFIG_MAP, data={"priorities": priorities}))


def resolve_priorities(pools: Sequence[Pool], groups: Groups, namespace: str, at: At) -> Priorities | None:
    """Every autoscaled pool is listed, since the autoscaler passes over a group that is not."""
    scaled = [pool for pool in pools if pool.size.autoscaled]
    if not (stating := [pool for pool in scaled if pool.priority is not None]):
        return None
    levels = sorted({pool.priority or 0 for pool in scaled}, reverse=True)
    if len(levels) == 1:
        at.move_to(stating[0].place).priority.warn(
            Rule.PRIORITY, "every autoscaled pool has this priority, so it decides nothing; add one to fall back to"
        )
    patterns: dict[int, list[str]] = {level: [] for level in levels}
    for pool in scaled:
        patterns[pool.priority or 0] += (f"^MachineDeployment/{namespace}/{name}$" for name in groups[pool.name])
    preferred = [pool for pool in scaled if (pool.priority or 0) > levels[-1]]
    timed = [*preferred, *(pool for pool in scaled if pool.health_check.enabled)]
    seconds = {pool.name: pool.health_check.startup_seconds * 3 // 4 for pool in timed}
    for pool in (each for each in timed if each.gpus and seconds[each.name] < _FEWEST_SECONDS_FOR_A_DRIVER):
        at.move_to(pool.place).health_check.startup_seconds.warn(
            Rule.PRIORITY, f"the autoscaler would give a node {seconds[pool.name]} s to offer its GPUs; raise this"
        )
    pause = sum(seconds[pool.name] * len(groups[pool.name]) for pool in preferred) + _MARGIN_SECONDS
    return Priorities(patterns, seconds, pause)


def refuse_priorities(pools: Sequence[Pool], fix: str, at: At) -> None:
    """For a cluster in which our autoscaler does not run."""
    for pool in (each for each in pools if each.priority is not None):
        at.move_to(pool.place).priority.error(
            Rule.PRIORITY, f"only gpufleet's autoscaler reads this; remove it, or {fix}"
        )
