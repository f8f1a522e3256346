"""Our features that an adopted cluster goes without."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from gpufleet.capi.bindings import Binding, is_bare
from gpufleet.capi.control_plane_settings import ControlPlaneSettings
from gpufleet.capi.pool import Pool
from gpufleet.nvidia.sharing import GPU_RESOURCE
from gpufleet.values.trees import value_at
from gpufleet.values.wording import camel_case, listing


@dataclass(frozen=True)
class Lack:
    feature: str
    key: str
    pools: Sequence[str] = ()

    def __str__(self) -> str:
        subject = f"pool{'s' * (len(self.pools) > 1)} {listing(self.pools, 'and')}" if self.pools else "the cluster"
        return f"{subject}: no {self.feature}; `{self.key}` turns that on"


_ADDONS: Mapping[str, tuple[str, Callable[[Pool], object] | None]] = {
    "cni": ("CNI", None),
    "cloud_controller": ("cloud controller", None),
    "gpu_operator": ("GPU Operator", lambda pool: pool.gpus),
    "gpu_health": ("detector of GPU faults", lambda pool: pool.gpus),
    "metadata_guard": ("guard that keeps Pods from a VM's user data", None),
    "autoscaler": ("autoscaler", lambda pool: pool.size.autoscaled),
}
_OF_POOLS: Mapping[Lack, Callable[[Pool], object]] = {
    Lack("labels or other defaults of ours", "adopt.pools.NAME.defaults: true"): lambda pool: is_bare(pool.binding),
    Lack("taint that keeps other Pods off the GPUs", "gpuTaint: true"): lambda pool: (
        pool.gpus and all(taint.key != GPU_RESOURCE for taint in pool.taints)
    ),
    Lack("health check of ours", "healthCheck: true"): lambda pool: not pool.health_check.enabled,
    Lack("wait for running Jobs before a node goes", "rollout.waitForJobs: true"): lambda pool: (
        is_bare(pool.binding) and not pool.rollout.waits_for_jobs
    ),
}


def lacks_of(
    binding: Binding,
    defaults: str | None,
    addons: Mapping[str, object],
    plane: ControlPlaneSettings,
    pools: Sequence[Pool],
) -> Iterator[Lack]:
    """`defaults` words what `adopt.defaults` would give, if it would give anything."""
    if is_bare(binding) and defaults:
        yield Lack(defaults, "adopt.defaults: true")
    if not plane.health_check.enabled:
        yield Lack("health check of ours for the control plane", "controlPlane.healthCheck: true")
    for key, (name, is_needed_by) in _ADDONS.items():
        if value_at(addons, f"{key}.enabled") is False and (not is_needed_by or any(map(is_needed_by, pools))):
            yield Lack(f"{name} of ours, which would run beside any that it has", f"addons.{camel_case(key)}: true")
    for lack, is_lacking in _OF_POOLS.items():
        if names := [pool.name for pool in pools if pool.binding and is_lacking(pool)]:
            yield Lack(lack.feature, lack.key, names)
