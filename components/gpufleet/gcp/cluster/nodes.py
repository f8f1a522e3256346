"""The control plane and the pools of a cluster."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from gpufleet.capi.api_server import ApiServer, resolve_api_server
from gpufleet.capi.bindings import Binding, is_bare
from gpufleet.capi.control_plane_settings import ControlPlaneSettings, resolve_control_plane_settings
from gpufleet.capi.deployments import deployment_name
from gpufleet.capi.kubeadm import check_kubelet_labels
from gpufleet.capi.kubelet import Kubelet, resolve_kubelet
from gpufleet.capi.patches import Patch, resolve_patches
from gpufleet.capi.pool import Capacity, Pool, check_pool_names, resolve_pool
from gpufleet.capi.scaling import resolve_rollout, split_over_zones
from gpufleet.capi.settings import ClusterSettings
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.gcp.access.plan import AccessPlan, Holder
from gpufleet.gcp.args import GcpMachineArgs, Provisioning
from gpufleet.gcp.catalog import standard_zones_beside_ai_zones
from gpufleet.gcp.cluster.access import resolve_account
from gpufleet.gcp.cluster.accounts import Account, control_plane_account, worker_account
from gpufleet.gcp.cluster.adoption import ACCELERATORS, AdoptedControlPlane, AdoptedPool, with_capgs_defaults
from gpufleet.gcp.cluster.args import EndpointAccess, GcpControlPlaneArgs, GcpPoolArgs
from gpufleet.gcp.cluster.local_ssds import LocalSsdMount, resolve_mount
from gpufleet.gcp.cluster.markings import Markings, resolve_markings
from gpufleet.gcp.cluster.node_image import NodeImage, resolve_node_image
from gpufleet.gcp.kms_keys import check_key_serves
from gpufleet.gcp.machine import Machine, resolve_machine
from gpufleet.gcp.places import resolve_zones
from gpufleet.gcp.service_accounts import SCOPES
from gpufleet.machines.sets import EVERYWHERE
from gpufleet.machines.sizes import Size, resolve_size
from gpufleet.nvidia.support import GpuNode
from gpufleet.nvidia.systems import NodeSystem
from gpufleet.values.outputs import Text


@dataclass(frozen=True)
class ClusterContext:
    settings: ClusterSettings
    project: str
    region: str
    service_account: Text | None
    """For machines that name none."""
    access: AccessPlan | None
    own_sharing_configs: bool
    has_gpu_health: bool
    pulls_as_itself: bool
    """Whether nodes log in to any registry with their own account."""


@dataclass(frozen=True)
class ControlPlane:
    settings: ControlPlaneSettings
    machine: Machine
    image: NodeImage
    account: Account
    markings: Markings
    mount: LocalSsdMount | None
    kubelet: Kubelet
    api_server: ApiServer
    zones: Sequence[str]
    """As the user gave them."""
    default_zones: Sequence[str]
    """Where a new cluster keeps to, if the user gave none."""
    internal: bool
    patches: Sequence[Patch]
    adopted: AdoptedControlPlane | None


@dataclass(frozen=True)
class GcpPool:
    pool: Pool
    machine: Machine
    image: NodeImage
    account: Account
    markings: Markings
    mount: LocalSsdMount | None
    sizes: Mapping[str, Size]
    deployments: Mapping[str, str]
    """By zone, the name of each MachineDeployment."""
    adopted: AdoptedPool | None

    @property
    def capacity(self) -> Capacity | None:
        shape = self.machine.hardware.shape
        disk_gib = self.mount.size_gib if self.mount and self.mount.holds_pods else self.machine.disk_gib
        return Capacity(shape.vcpus, shape.memory_mib, disk_gib) if shape else None


def resolve_control_plane(
    args: GcpControlPlaneArgs, context: ClusterContext, adopted: AdoptedControlPlane | None, at: At
) -> ControlPlane:
    patches, binding = resolve_patches(args.get("patches", []), at.patches), adopted.binding if adopted else None
    machine, image, _ = _node_machine(args, context, at, patches, binding)
    shape = machine.hardware.shape
    if machine.interruptible:
        at.provisioning.error(
            Rule.CONTROL_PLANE, "losing a control-plane VM can lose etcd; set `controlPlane.provisioning` to standard"
        )
    if machine.hardware.gpu_count:
        at.machine_type.error(
            Rule.CONTROL_PLANE, "the control plane would pay for idle GPUs; set a `controlPlane.machineType` with none"
        )
    if shape and (shape.vcpus < 2 or shape.memory_mib < 1700):
        at.machine_type.error(Rule.CONTROL_PLANE, f"kubeadm needs 2 vCPUs and 1700 MiB; use more than {shape.name}")
    zones = resolve_zones(args.get("zones", []), context.region, at.zones)
    internal = args.get("endpoint_access") is EndpointAccess.INTERNAL
    # CAPG uses every zone that it can list, and AI zones are meant for accelerators.
    avoids_ai_zones = not zones and not adopted
    settings = replace(context.settings, patches=(*context.settings.patches, *patches))
    return ControlPlane(
        machine=machine,
        image=image,
        account=control_plane_account(_email(args, context, Holder.CONTROL_PLANE, at)),
        markings=resolve_markings(args, context.settings.name, at),
        mount=resolve_mount(args, machine, at),
        kubelet=resolve_kubelet(args.get("kubelet", {}), at.kubelet),
        api_server=resolve_api_server(
            args.get("api_server", {}), settings, machine.waivers, at.api_server, is_bare=is_bare(binding)
        ),
        settings=resolve_control_plane_settings(args, at, is_adopted=bool(adopted)),
        zones=list(zones),
        default_zones=standard_zones_beside_ai_zones(context.region) if avoids_ai_zones else [],
        internal=internal,
        patches=patches,
        adopted=adopted,
    )


def resolve_gcp_pool(
    name: str, args: GcpPoolArgs, context: ClusterContext, plane: ControlPlane, adopted: AdoptedPool | None, at: At
) -> tuple[GcpPool, GpuNode | None]:
    """The pool and, if it has GPUs, what the driver's rules need to know of its nodes."""
    own_patches, binding = resolve_patches(args.get("patches", []), at.patches), adopted.binding if adopted else None
    machine, image, system = _node_machine(
        args, context, at, own_patches, binding, held=args.get("hold_upgrade", False)
    )
    explicit = {zone.strip().lower(): size for zone, size in args.get("zone_sizes", {}).items()}
    zones_at = at.zones if "zones" in args or not explicit else at.zone_sizes
    if not (written := args.get("zones", list(explicit))) and not _needs_no_zone(adopted, machine):
        zones_at.error(Rule.REQUIRED, f"a pool needs zones, such as [{context.region or 'us-central1'}-a]; add them")
    zones = resolve_zones(written, context.region, zones_at)
    machine.check_zones(zones)
    suffix = max((deployment_name(context.settings.name, "", zone) for zone in zones), key=len, default="")
    check_pool_names(name, args, at, longest=63 - len(suffix), why=", to fit cluster, pool and zone in 63")
    size = resolve_size(args, at, default=sum(explicit.values()) if explicit else 1)
    pool = resolve_pool(
        name,
        args,
        at,
        size=size,
        rollout=resolve_rollout(
            args.get("rollout", {}), at.rollout, spot=machine.interruptible, is_bare=is_bare(binding)
        ),
        cards=machine.hardware.cards,
        gpu_taint=True,
        own_sharing_config=context.own_sharing_configs,
        has_gpu_health=context.has_gpu_health,
        kubelet=resolve_kubelet(args.get("kubelet", {}), at.kubelet),
        waivers=machine.waivers,
        is_spot=machine.interruptible,
        binding=binding,
    )
    check_kubelet_labels(pool, at.labels)
    sizes = split_over_zones(size, list(zones), explicit, at) if zones else {}
    if not written and adopted and adopted.in_zone(EVERYWHERE):
        sizes = {EVERYWHERE: size}
    deployments = {
        zone: bound.name
        if (bound := adopted and adopted.in_zone(zone))
        else deployment_name(context.settings.name, pool.first_name, zone)
        for zone in sizes
    }
    if size.autoscaled and not machine.hardware.shape and any(share.min == 0 for share in sizes.values()):
        at.autoscaling.min.error(
            Rule.SCALING, "the autoscaler cannot grow from 0 without a node's shape; add `capacity`"
        )
    chosen, email = "service_account" in args, _email(args, context, Holder.WORKERS, at)
    account = (
        Account(email, SCOPES)
        if is_bare(binding)
        else worker_account(
            email,
            plane.account,
            at.service_account if chosen else at.entry.service_account,
            chosen=chosen,
            pulls=context.pulls_as_itself,
        )
    )
    markings, mount = resolve_markings(args, context.settings.name, at), resolve_mount(args, machine, at)
    return GcpPool(pool, machine, image, account, markings, mount, sizes, deployments, adopted), _gpu_node(
        pool, machine, image, system, at
    )


def _needs_no_zone(adopted: AdoptedPool | None, machine: Machine) -> bool:
    """The link of an accelerator has a zone in it, so it must be known, or left out."""
    if not adopted or not adopted.in_zone(EVERYWHERE):
        return False
    return bool(not machine.hardware.accelerator or adopted.accelerator or ACCELERATORS in adopted.binding.omitted)


def _gpu_node(pool: Pool, machine: Machine, image: NodeImage, system: NodeSystem, at: At) -> GpuNode | None:
    if not pool.gpus:
        return None
    shape = machine.hardware.shape
    return GpuNode(
        pool=pool.name,
        gpus=pool.gpus,
        system=system,
        kernel_flavor="gcp",
        memory_mib=shape.memory_mib if shape else None,
        memory_at=at.machine_type,
        waivers=machine.waivers,
        at=at,
        boots_stock_image=image.is_stock,
    )


def _email(args: GcpMachineArgs, context: ClusterContext, holder: Holder, at: At) -> Text | None:
    if "service_account" in args:
        return resolve_account(args["service_account"], context.access, at.service_account)
    if context.service_account is None and context.access:
        return context.access.email(holder)
    return context.service_account


def _node_machine(
    args: GcpMachineArgs,
    context: ClusterContext,
    at: At,
    own_patches: Sequence[Patch],
    binding: Binding | None,
    *,
    held: bool = False,
) -> tuple[Machine, NodeImage, NodeSystem]:
    if args.get("provisioning") in (Provisioning.FLEX_START, Provisioning.RESERVATION_BOUND):
        at.provisioning.reject(
            Rule.PROVISIONING,
            f"Cluster API's GCP provider cannot ask for {args['provisioning']}; use standard, spot or preemptible, "
            "or an instance template and group",
        )
    machine = resolve_machine(with_capgs_defaults(args, binding), at, is_node=True)
    check_key_serves(machine.kms_key, context.region, at.boot_disk.kms_key)
    patches = [*own_patches, *context.settings.patches]
    version = None if held else context.settings.version
    return machine, *resolve_node_image(args, machine, context.project, version, patches, at, is_adopted=bool(binding))
