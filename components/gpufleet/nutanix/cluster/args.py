"""Arguments of `NutanixCluster`."""

from typing import NotRequired, TypedDict

from gpufleet.capi.args import AddonsArgs, ApiServerArgs, BindingArgs, ClusterArgs, ControlPlaneArgs, PoolArgs
from gpufleet.capi.args import RegistryArgs as RegistryArgs
from gpufleet.checks.credentials import CredentialsArgs
from gpufleet.nutanix.args import LocationArgs, NutanixMachineArgs, PrismArgs


class ControlPlaneEndpointArgs(TypedDict):
    """The Kubernetes API's address, which kube-vip holds."""

    host: str
    """A free IPv4 address in the nodes' subnet, outside its DHCP range."""
    port: NotRequired[int]
    """Default: 6443, which the API server listens on. Another needs a forwarder, and a patch for kube-vip."""


class NutanixControlPlaneArgs(NutanixMachineArgs, ControlPlaneArgs):
    """The control plane. It inherits `machineDefaults`, apart from `gpu`."""

    api_server: NotRequired[ApiServerArgs]
    """The API server. CAREN can carry only its `certNames`."""


class NutanixPoolArgs(NutanixMachineArgs, PoolArgs):
    """A pool of nodes. `gpuTaint` defaults to false and, with a GPU, `rollout.maxSurge` to 0."""

    failure_domain: NotRequired[str]
    """One of the cluster's `failureDomains`, in place of `prismElement` and `subnets`. Default: none."""


class LoadBalancerArgs(TypedDict):
    """MetalLB, for Services of type LoadBalancer."""

    addresses: list[str]
    """Free addresses in the nodes' subnet, each item like `10.0.0.60-10.0.0.69`, `10.0.0.64/28` or `10.0.0.60`."""


class NutanixAddonsArgs(AddonsArgs):
    """The add-ons that gpufleet installs beside CAREN's."""

    load_balancer: NotRequired[LoadBalancerArgs]
    """CAREN applies this at creation and with each Kubernetes upgrade. Default: none."""


class NutanixPoolBindingArgs(BindingArgs):
    """What binds a pool to one that a topology has."""

    inherits: NotRequired[str]
    """As `worker-config@HASH`. The pool takes the cluster's variable until an edit changes its hash. Default: none."""


class NutanixAdoptArgs(BindingArgs):
    """What binds an entry to a cluster that exists. Our add-ons are then off until `addons` names them."""

    secrets: NotRequired[dict[str, str]]
    """Secrets that exist and are left alone, by their use, such as `pc-creds`. Default: ours."""
    failure_domains: NotRequired[dict[str, str]]
    """NutanixFailureDomains that exist and are left alone, as `NAME@HASH`. Default: ours."""
    pools: NotRequired[dict[str, NutanixPoolBindingArgs]]
    """The adopted pools, by their first names. Any other is an ordinary pool. Default: none."""


class ClusterPrismArgs(PrismArgs):
    """The Prism Central of a cluster."""

    addon_credentials: NotRequired[CredentialsArgs]
    """A second login, which is copied into the cluster for its cloud controller and CSI. It needs no right to make
    or delete VMs. A new cluster must have one. Default: `credentials`."""


class NutanixClusterArgs(ClusterArgs):
    """A GPU cluster on Nutanix. `serviceCidr` defaults to `10.128.0.0/12`."""

    prism: ClusterPrismArgs
    """The Prism Central that runs the machines."""
    control_plane_endpoint: ControlPlaneEndpointArgs
    """The Kubernetes API's address."""
    cluster_class: NotRequired[str]
    """CAREN's ClusterClass, in the cluster's namespace. Default: `nutanix-quick-start`."""
    storage_container: NotRequired[str]
    """Turns on the CSI add-on, with the default storage class `nutanix-volume` here. Default: no CSI."""
    failure_domains: NotRequired[dict[str, LocationArgs]]
    """Places by name. The control plane spreads over them all, unless it has a `prismElement` of its own.
    Default: none."""
    ntp_servers: NotRequired[list[str]]
    """Time servers for every node. A change rolls them all. Default: the image's."""
    machine_defaults: NotRequired[NutanixMachineArgs]
    """Machine keys for the control plane and every pool, each of which may override them."""
    control_plane: NotRequired[NutanixControlPlaneArgs]
    """The control plane."""
    pools: NotRequired[dict[str, NutanixPoolArgs]]
    """Pools by name. Default: none."""
    addons: NotRequired[NutanixAddonsArgs]
    """Your own add-ons, and mirrors, versions and off switches for ours."""
    adopt: NotRequired[NutanixAdoptArgs]
    """Takes over a running cluster, as `gpufleet import` writes it. Default: a cluster of our own making."""
    live_checks: NotRequired[bool]
    """Asks Prism about names and free GPUs at preview. Default: true."""
