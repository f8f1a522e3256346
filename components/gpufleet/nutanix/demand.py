"""A set of identical VMs, as live checks see it."""

from dataclasses import dataclass

from gpufleet.capi.scaling import Rollout, Size
from gpufleet.capi.settings import ClusterSettings
from gpufleet.inputs.problems import At
from gpufleet.nutanix.endpoint import PrismEndpoint
from gpufleet.nutanix.machine import Machine

ONE = Size(1, 1)


@dataclass(frozen=True)
class Demand:
    name: str
    prism: PrismEndpoint
    machine: Machine
    size: Size
    vm_names: str
    """A regular expression for the names of these VMs."""
    live_checks: bool
    at: At
    rollout: Rollout | None = None
    cluster: ClusterSettings | None = None
    held: bool = False
    builds_image: str | None = None
    """For a builder, the image whose existence makes it unnecessary."""
