"""A set of identical VMs, as live checks see it."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpufleet.capi.scaling import Rollout
from gpufleet.capi.settings import ClusterSettings
from gpufleet.checks.report import At
from gpufleet.machines.sizes import Size
from gpufleet.machines.vm_names import VmNames
from gpufleet.nutanix.endpoint import PrismEndpoint
from gpufleet.nutanix.machine import Machine


@dataclass(frozen=True)
class Demand:
    name: str
    prism: PrismEndpoint
    machine: Machine
    size: Size
    vm_names: VmNames
    at: At
    rollout: Rollout | None = None
    cluster: ClusterSettings | None = None
    storage_container: str | None = None
    held: bool = False
    is_new_control_plane: bool = False
    """Whether these are the first machines of a cluster that the management cluster does not have."""
    location_at: At | None = None
    """Where its Prism Element and subnets were written, if that is not beside its other keys."""
    builds_image: Sequence[str] = ()
    """For a builder, the names of its image. If Prism has one of them, no builder is needed."""
