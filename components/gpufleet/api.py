"""The public names. `gpufleet` itself hands them on, once one is first used."""

from gpufleet.capi.args import TaintEffect
from gpufleet.checks.credentials import CredentialsArgs
from gpufleet.checks.errors import FleetError
from gpufleet.gcp.access.args import GcpAccessArgs
from gpufleet.gcp.access.component import GcpAccess
from gpufleet.gcp.args import Provisioning
from gpufleet.gcp.cluster.args import Egress, EndpointAccess, GcpClusterArgs, GcpPoolArgs
from gpufleet.gcp.cluster.component import GcpCluster
from gpufleet.gcp.group.args import GcpInstanceGroupArgs
from gpufleet.gcp.group.component import GcpInstanceGroup
from gpufleet.gcp.template.args import GcpInstanceTemplateArgs, NicType, TerminationAction
from gpufleet.gcp.template.component import GcpInstanceTemplate
from gpufleet.nutanix.args import BootType, GpuMode, PrismArgs
from gpufleet.nutanix.cluster.args import NutanixClusterArgs, NutanixPoolArgs
from gpufleet.nutanix.cluster.component import NutanixCluster
from gpufleet.nutanix.image.args import NutanixImageArgs
from gpufleet.nutanix.image.component import NutanixImage
from gpufleet.nutanix.vm.args import NutanixVmArgs
from gpufleet.nutanix.vm.component import NutanixVm
from gpufleet.nvidia.args import DriverSource

__all__ = [
    "BootType",
    "CredentialsArgs",
    "DriverSource",
    "Egress",
    "EndpointAccess",
    "FleetError",
    "GcpAccess",
    "GcpAccessArgs",
    "GcpCluster",
    "GcpClusterArgs",
    "GcpInstanceGroup",
    "GcpInstanceGroupArgs",
    "GcpInstanceTemplate",
    "GcpInstanceTemplateArgs",
    "GcpPoolArgs",
    "GpuMode",
    "NicType",
    "NutanixCluster",
    "NutanixClusterArgs",
    "NutanixImage",
    "NutanixImageArgs",
    "NutanixPoolArgs",
    "NutanixVm",
    "NutanixVmArgs",
    "PrismArgs",
    "Provisioning",
    "TaintEffect",
    "TerminationAction",
]
