"""Arguments of `GcpCluster`."""

from enum import StrEnum
from typing import NotRequired, TypedDict

from gpufleet.capi.args import (
    AddonsArgs,
    ApiServerArgs,
    BindingArgs,
    ChartArgs,
    ClusterArgs,
    ControlPlaneArgs,
    PatchArgs,
    PoolArgs,
)
from gpufleet.capi.args import ImageAddonArgs as ImageAddonArgs
from gpufleet.checks.credentials import CredentialsArgs
from gpufleet.gcp.access.args import AccessRef
from gpufleet.gcp.args import GcpMachineArgs
from gpufleet.values.outputs import TextInput


class Egress(StrEnum):
    """How nodes reach the API load balancer and image registries."""

    NEW_NAT = "new-nat"
    EXISTING_NAT = "existing-nat"
    PUBLIC_IP = "public-ip"


class EndpointAccess(StrEnum):
    """Who can reach the Kubernetes API."""

    PUBLIC = "public"
    INTERNAL = "internal"


class VolumeType(StrEnum):
    """A type of disk, and the name of its storage class."""

    PD_BALANCED = "pd-balanced"
    PD_SSD = "pd-ssd"
    HYPERDISK_BALANCED = "hyperdisk-balanced"


class StorageArgs(TypedDict):
    """The persistent disk CSI driver, with a storage class for each type of disk."""

    enabled: NotRequired[bool]
    """Default: true."""
    default_class: NotRequired[VolumeType]
    """For claims that name none. Default: the first that the most pools can attach."""
    repository: NotRequired[str]
    """A private mirror of `registry.k8s.io`, for its images. Default: that registry."""


class GcpNetworkArgs(TypedDict):
    """The VPC network of a cluster."""

    name: NotRequired[TextInput]
    """Default: a new network named after the cluster, which is deleted with it."""
    subnet: NotRequired[TextInput]
    """A subnet of an existing network, or the name of a new one's. Default: the automatic one."""
    host_project: NotRequired[str]
    """The project that shares the network, for a Shared VPC. Default: the one in `name`, if that is a link."""
    subnet_cidr: NotRequired[str]
    """Gives a new network one subnet, of this range. Default: automatic subnets, in `10.128.0.0/9`."""
    mtu: NotRequired[int]
    """A new network's MTU, up to 8896, which Calico follows. Default: 1460."""
    egress: NotRequired[Egress]
    """`existing-nat` or `public-ip` for an existing network; `new-nat` (default) for a new one."""
    api_from: NotRequired[list[str]]
    """IPv4 ranges that may reach an `internal` endpoint. The management cluster's must be among them. Default: none."""
    ssh_from: NotRequired[list[str]]
    """IPv4 ranges that may reach port 22 of every node, such as IAP's `35.235.240.0/20`. Default: none."""


class GcpControlPlaneArgs(GcpMachineArgs, ControlPlaneArgs):
    """The control plane. It inherits `machineDefaults`, apart from `gpu` and `zones`."""

    endpoint_access: NotRequired[EndpointAccess]
    """Default: `public`."""
    api_server: NotRequired[ApiServerArgs]
    """The API server's logins, certificate and flags."""
    patches: NotRequired[list[PatchArgs]]
    """Changes to the control plane's objects alone, such as its GCPMachineTemplate. Default: none."""


class GcpPoolArgs(GcpMachineArgs, PoolArgs):
    """A pool of nodes, with one MachineDeployment in each zone. `gpuTaint` defaults to true."""

    zone_sizes: NotRequired[dict[str, int]]
    """Each zone's share of `replicas`, or of `autoscaling.max`. Default: an even split."""


class MetadataGuardArgs(TypedDict):
    """A proxy on every node, which keeps Pods from the VM's user data."""

    enabled: NotRequired[bool]
    """Turning it off or on replaces every node. Default: true."""
    image: NotRequired[str]
    """Any image with nginx and chroot. Default: Docker's own of nginx."""


class GcpAddonsArgs(AddonsArgs):
    """What makes a node usable."""

    cloud_controller: NotRequired[ImageAddonArgs]
    """Google's cloud controller manager."""
    cni: NotRequired[ChartArgs]
    """Calico, from the `tigera-operator` chart."""
    metadata_guard: NotRequired[MetadataGuardArgs]
    """Keeps Pods from the logins and keys in a VM's metadata."""
    storage: NotRequired[StorageArgs]
    """Volumes on persistent disks; `true` takes its defaults. Default: none, so that claims stay Pending."""


class GcpPoolBindingArgs(BindingArgs):
    """What binds a pool to a MachineDeployment that exists."""

    name: NotRequired[str]
    """The MachineDeployment's name. Default: ours, for each zone."""
    zone: NotRequired[str]
    """Which of the pool's zones has that name. Default: none, and the pool needs no `zones`."""
    machine_template: NotRequired[str]
    """As `NAME@HASH`. The GCPMachineTemplate keeps that name until an edit changes its hash. Default: our name."""
    bootstrap_template: NotRequired[str]
    """The same for the KubeadmConfigTemplate. Default: our name."""
    accelerator: NotRequired[str]
    """The GPU's type as that template spells it, in which an edit replaces the last part. Default: a zonal link."""
    held_version: NotRequired[str]
    """The pool's Kubernetes version, for as long as it has `holdUpgrade`. Default: the cluster's."""


class GcpAdoptArgs(BindingArgs):
    """What binds an entry to a cluster that exists. Our add-ons are then off until `addons` names them."""

    infrastructure: NotRequired[str]
    """The GCPCluster's name. Default: the cluster's."""
    control_plane: NotRequired[str]
    """The KubeadmControlPlane's name. Default: the cluster's, and `-control-plane`."""
    machine_template: NotRequired[str]
    """The control plane's GCPMachineTemplate, as `NAME@HASH`. Default: our name."""
    pools: NotRequired[dict[str, GcpPoolBindingArgs]]
    """The adopted pools, by their first names. Any other is an ordinary pool. Default: none."""


class GcpClusterArgs(ClusterArgs):
    """A GPU cluster on Google Cloud. `serviceCidr` defaults to `10.96.0.0/12`."""

    project: str
    """The project's id."""
    region: str
    """The region that holds every zone of the cluster."""
    network: NotRequired[GcpNetworkArgs]
    """Default: a new network with Cloud NAT."""
    package_mirror: NotRequired[str]
    """A mirror of `https://pkgs.k8s.io`, for machines with no `image`. Default: that site."""
    package_signing_key: NotRequired[str]
    """The public key that signs `packageMirror`, as `gpg --export --armor` prints it. Default: Kubernetes' own."""
    access_ref: NotRequired[AccessRef]
    """A `gcpAccess` entry of this stack, whose accounts and key are then the defaults. In Python, the component."""
    credentials: NotRequired[CredentialsArgs]
    """Credentials with a `serviceAccountKey` for CAPG. Default: the controller's own identity."""
    service_account: NotRequired[TextInput]
    """The email of the identity of machines that name none. Default: the project's default service account."""
    machine_defaults: NotRequired[GcpMachineArgs]
    """Machine keys for the control plane and every pool, each of which may override them."""
    control_plane: NotRequired[GcpControlPlaneArgs]
    """The control plane."""
    pools: NotRequired[dict[str, GcpPoolArgs]]
    """Pools by name. Default: none."""
    addons: NotRequired[GcpAddonsArgs]
    """Your own add-ons, and mirrors, versions and off switches for ours."""
    adopt: NotRequired[GcpAdoptArgs]
    """Takes over a running cluster, as `gpufleet import` writes it. Default: a cluster of our own making."""
    live_checks: NotRequired[bool]
    """Asks Google about machine types, images and quota at preview.
    Default: true wherever there is a Google login."""
