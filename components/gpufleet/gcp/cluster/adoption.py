"""What `adopt` means on Google Cloud."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar, cast

from gpufleet.capi.bindings import (
    ON_ANY_PROVIDER,
    WITH_KUBEADM,
    Binding,
    Pin,
    Unasked,
    is_bare,
    resolve_binding,
    resolve_object_name,
    resolve_pin,
)
from gpufleet.capi.control_plane import ROLE
from gpufleet.capi.deployments import BoundDeployment
from gpufleet.checks.names import parse_version
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.gcp.args import GcpMachineArgs
from gpufleet.gcp.cluster.args import GcpAdoptArgs, GcpPoolArgs, GcpPoolBindingArgs
from gpufleet.machines.sets import EVERYWHERE
from gpufleet.values.trees import with_defaults

Machine = TypeVar("Machine", bound=GcpMachineArgs)
ADDONS = ("cni", "cloud_controller", "gpu_operator", "gpu_health", "metadata_guard", "autoscaler")
DEFAULTS = "defaults of ours in the control plane, such as the renewal of its certificates"
ACCELERATORS = "spec.guestAccelerators"
UNASKED = (
    *ON_ANY_PROVIDER,
    *WITH_KUBEADM,
    Unasked(["clusterNetwork.services"], ["service_cidr"], is_fixed=True),
    Unasked(["clusterNetwork.serviceDomain"], ["service_domain"], is_fixed=True),
    Unasked(["spec.rootDeviceType"], ["boot_disk.type"]),
    Unasked(["spec.rootDeviceSize"], ["boot_disk.size_gib"]),
    Unasked(["clusterNetwork.apiServerPort"], convention="api-port"),
    Unasked(["network.name"], convention="network-name"),
    Unasked(["spec.onHostMaintenance"], convention="terminate"),
    Unasked([ACCELERATORS], ["gpu"], "bundled-gpus"),
    Unasked(["shieldedInstanceConfig.secureBoot"], ["shielded_vm.secure_boot"], "secure-boot"),
    Unasked(["shieldedInstanceConfig.virtualizedTrustedPlatformModule"], ["shielded_vm.vtpm"], "vtpm"),
    Unasked(["shieldedInstanceConfig.integrityMonitoring"], ["shielded_vm.integrity_monitoring"], "integrity"),
)
# The defaults of CAPG's CRDs, and values that mean the same as none.
FILLED: Mapping[str, Mapping[str, object]] = {
    "GCPCluster": {
        "internalLoadBalancer.internalAccess": "Regional",
        "firewall.defaultRulesManagement": "Managed",
        "firewallRules.direction": "Ingress",
        "firewallRules.priority": 1000,
        "network.minPortsPerVm": 64,
        "network.mtu": 1460,
        "subnets.purpose": "PRIVATE_RFC_1918",
        "subnets.stackType": "IPV4_ONLY",
    },
    "GCPMachineTemplate": {
        "spec.ipForwarding": "Enabled",
        "spec.preemptible": False,
        "spec.provisioningModel": "Standard",
    },
}
_CAPGS_BOOT_DISK = {"type": "pd-standard", "size_gib": 30}


@dataclass(frozen=True)
class AdoptedControlPlane:
    binding: Binding
    infrastructure: str
    name: str
    machine_template: Pin | None


@dataclass(frozen=True)
class AdoptedPool:
    binding: Binding
    deployment: BoundDeployment | None
    accelerator: str | None
    held_version: str | None

    def in_zone(self, zone: str | None) -> BoundDeployment | None:
        return self.deployment if self.deployment and self.deployment.zone == zone else None


def adopt_control_plane(args: GcpAdoptArgs, written: Mapping[str, object], cluster: str, at: At) -> AdoptedControlPlane:
    return AdoptedControlPlane(
        resolve_binding(args, written, UNASKED, at),
        resolve_object_name(args.get("infrastructure"), cluster, at.infrastructure),
        resolve_object_name(args.get("control_plane"), f"{cluster}-{ROLE}", at.control_plane),
        resolve_pin(args.get("machine_template"), at.machine_template),
    )


def adopt_pool(args: GcpPoolBindingArgs, written: GcpPoolArgs, at: At) -> AdoptedPool:
    deployment = None
    if "name" in args:
        deployment = BoundDeployment(
            resolve_object_name(args["name"], "", at.name),
            args.get("zone", EVERYWHERE),
            resolve_pin(args.get("machine_template"), at.machine_template),
            resolve_pin(args.get("bootstrap_template"), at.bootstrap_template),
        )
    elif args.keys() & {"zone", "machine_template", "bootstrap_template", "accelerator"}:
        at.name.error(Rule.ADOPT, "the other keys describe one MachineDeployment; add its name")
    held = parse_version(args["held_version"], at.held_version) if "held_version" in args else None
    return AdoptedPool(
        resolve_binding(args, written, UNASKED, at),
        deployment,
        args.get("accelerator"),
        str(held) if held and written.get("hold_upgrade") else None,
    )


def with_capgs_defaults(args: Machine, binding: Binding | None) -> Machine:
    """So that rules and prices judge the disk that the machine really has."""
    return cast(Machine, with_defaults({"boot_disk": _CAPGS_BOOT_DISK}, args)) if is_bare(binding) else args
