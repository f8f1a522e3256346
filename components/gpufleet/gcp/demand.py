"""A set of identical VMs, as live checks see it."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpufleet.capi.settings import ClusterSettings
from gpufleet.checks.credentials import CredentialsArgs
from gpufleet.checks.report import At
from gpufleet.gcp.machine import Disk, Machine
from gpufleet.machines.sizes import Size
from gpufleet.machines.vm_names import VmNames
from gpufleet.values.outputs import Text


@dataclass(frozen=True)
class ClusterNeeds:
    """What a cluster as a whole needs of its project."""

    settings: ClusterSettings
    network: Text
    subnet: Text | None
    makes_network: bool
    control_plane_zones: Sequence[str]
    """Empty for every zone of the region."""
    host_project: str | None = None
    mtu: int | None = None
    fetches_packages_by_nat: bool = False
    """Whether nodes with no public address, no proxy and no mirror install Kubernetes at boot."""
    is_new: bool = False
    """Whether the management cluster has been read, and has no such cluster."""


@dataclass(frozen=True)
class Demand:
    name: str
    machine: Machine
    image: Text | None
    size: Size
    project: str | None
    region: str | None
    zones: Sequence[str]
    vm_names: VmNames
    at: At
    reservation: str | None = None
    extra_disks: Sequence[Disk] = ()
    credentials: CredentialsArgs | None = None
    cluster: ClusterNeeds | None = None
    """Set on a cluster's control plane."""
