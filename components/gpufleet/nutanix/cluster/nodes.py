"""The control plane and the pools of a cluster."""

from collections.abc import Mapping
from dataclasses import dataclass

from gpufleet.capi.args import KubeletArgs
from gpufleet.capi.bindings import Pin, is_bare, resolve_binding, resolve_pin
from gpufleet.capi.kubelet import Kubelet, resolve_kubelet
from gpufleet.capi.labels import in_domain
from gpufleet.capi.pool import Capacity, Pool, check_pool_names, resolve_pool
from gpufleet.capi.scaling import resolve_rollout
from gpufleet.capi.settings import ClusterSettings
from gpufleet.checks.report import At
from gpufleet.checks.rules import Lifted, Rule
from gpufleet.checks.waivers import Waivers, allowed_rules
from gpufleet.machines.sizes import resolve_size
from gpufleet.machines.vm_names import VmNames
from gpufleet.nutanix.args import BootType, NutanixMachineArgs
from gpufleet.nutanix.cluster.adoption import UNASKED
from gpufleet.nutanix.cluster.args import NutanixPoolArgs, NutanixPoolBindingArgs
from gpufleet.nutanix.cluster.failure_domains import FailureDomain
from gpufleet.nutanix.image_versions import check_image_name
from gpufleet.nutanix.machine import Machine, check_built_in_driver, is_uuid, resolve_machine
from gpufleet.nvidia.support import GpuNode
from gpufleet.nvidia.systems import NodeSystem, resolve_system
from gpufleet.values.trees import Json, with_defaults
from gpufleet.values.wording import quoted

# A node is named <cluster>-<pool>-<5>-<5>-<5> and cut at 63. We tell a pool's nodes and VMs by that name.
LONGEST_CLUSTER_AND_POOL = 44
_NFD_DOMAINS = ("feature.node.kubernetes.io", "profile.node.kubernetes.io")
_MOST_TAINTS = 32
# CAREN's examples boot with UEFI, and image-builder makes its Rocky image that way.
_NODE_DEFAULTS: Json = {"boot_type": BootType.UEFI}
# A driver build can run out of memory in 4 GiB, and CUDA images fill a disk of 40 GiB.
_GPU_NODE_DEFAULTS: Json = {"vcpu_sockets": 4, "memory_gib": 16, "boot_disk": {"size_gib": 100}}


@dataclass(frozen=True)
class NodeMachine:
    machine: Machine
    system: NodeSystem
    kubelet: Kubelet
    waivers: Waivers


@dataclass(frozen=True)
class NutanixPool:
    pool: Pool
    machine: Machine
    node_names: VmNames
    domain: FailureDomain | None
    inherits: Pin | None
    """The cluster's own workerConfig, for an adopted pool that takes it."""

    @property
    def capacity(self) -> Capacity:
        return Capacity(self.machine.vcpus, self.machine.memory_gib * 1024, self.machine.disk_gib)


def resolve_node_machine(
    args: NutanixMachineArgs,
    settings: ClusterSettings,
    domain: FailureDomain | None,
    at: At,
    *,
    held: bool = False,
    is_adopted: bool = False,
) -> NodeMachine:
    defaults = _NODE_DEFAULTS | (_GPU_NODE_DEFAULTS if "gpu" in args else {})
    machine = resolve_machine(
        with_defaults(defaults, args),
        at,
        # An adopted machine may have CAREN look its image up.
        needs_image=not is_adopted,
        # In an adopted cluster, a new default would roll the machines that have no such key.
        missing_at=at if settings.is_adopted else at.entry.machine_defaults,
        location=domain.location if domain else None,
    )
    waivers = Waivers(allowed_rules(args.get("allow", []), [Lifted.NODE, Lifted.NUTANIX_NODE], at.allow), at.place)
    check_built_in_driver(machine, waivers, Rule.KERNEL_MODULES, at)
    if machine.own_image:
        system = resolve_system(args.get("os"), machine.own_image.target.system, waivers, at, at.image_ref)
    else:
        system = resolve_system(
            args.get("os"), machine.image if isinstance(machine.image, str) else "", waivers, at, at.image
        )
    _check_machine(args, machine, settings, at, held=held)
    return NodeMachine(machine, system, _kubelet(args.get("kubelet", {}), at.kubelet), waivers)


def _kubelet(args: KubeletArgs, at: At) -> Kubelet:
    if args.get("extra_args"):
        at.extra_args.reject(
            Rule.KUBELET,
            "CAREN has no way to pass kubelet flags; it takes some settings as kubeletConfiguration, "
            "which a NutanixWorkerNodeConfig patch can set",
        )
    return resolve_kubelet(args, at, fewest_pods=50, most_pods=256)


def _check_machine(
    args: NutanixMachineArgs, machine: Machine, settings: ClusterSettings, at: At, *, held: bool
) -> None:
    # CAREN admits a smaller machine, and CAPX then fails it for good.
    if machine.memory_gib < 2:
        at.memory_gib.error(Rule.MACHINE_SIZE, f"a node cannot start with {machine.memory_gib} GiB; use 2 or more")
    if machine.disk_gib < 20:
        at.boot_disk.size_gib.error(
            Rule.MACHINE_SIZE, f"a node cannot start with {machine.disk_gib} GiB; use 20 or more"
        )
    if machine.gpu and "'" in (machine.gpu.name or ""):
        at.gpu.name.error(Rule.GPU, "CAPX cannot search for a name with a quote in it; use `deviceId`")
    version = settings.version
    if version is None or held:
        return
    if machine.own_image:
        built_for = machine.own_image.target.kubernetes_version
        if not built_for or built_for.bare != version.bare:
            at.image_ref.error(
                Rule.IMAGE_VERSION,
                f"this image is for {built_for or 'no Kubernetes version'}, not {version}; use one whose "
                "`kubernetesVersion` matches, or set `holdUpgrade` on a pool that should wait",
            )
    elif "image" in args:
        at.image.checked(machine.image, lambda name, at: None if is_uuid(name) else check_image_name(name, version, at))


def resolve_nutanix_pool(
    name: str,
    args: NutanixPoolArgs,
    settings: ClusterSettings,
    domain: FailureDomain | None,
    at: At,
    *,
    own_sharing_config: bool,
    has_gpu_health: bool,
    bound: Mapping[str, NutanixPoolBindingArgs],
) -> tuple[NutanixPool, GpuNode | None]:
    """The pool and, if it has GPUs, what the driver's rules need to know of its nodes."""
    longest = max(1, LONGEST_CLUSTER_AND_POOL - len(settings.name))
    check_pool_names(name, args, at, longest=longest, why=", so that its nodes' names are not cut")
    first = args.get("renamed_from", name)
    adopt_at = at.entry.adopt.pools[first]
    binding = resolve_binding(bound[first], args, UNASKED, adopt_at) if first in bound else None
    node = resolve_node_machine(
        args, settings, domain, at, held=args.get("hold_upgrade", False), is_adopted=bool(binding)
    )
    machine = node.machine
    pool = resolve_pool(
        name,
        args,
        at,
        size=resolve_size(args, at),
        # With every card in use, a rollout that adds a node first would wait for ever.
        rollout=resolve_rollout(
            args.get("rollout", {}), at.rollout, delete_first=bool(machine.gpu), is_bare=is_bare(binding)
        ),
        cards=machine.gpu.cards if machine.gpu else None,
        gpu_taint=False,
        own_sharing_config=own_sharing_config,
        has_gpu_health=has_gpu_health,
        kubelet=node.kubelet,
        waivers=node.waivers,
        binding=binding,
    )
    is_split = pool.gpus and (pool.gpus.mig_profile or pool.gpus.mps_config)
    if len(pool.taints) + bool(is_split) > _MOST_TAINTS:
        at.taints.error(
            Rule.TAINT, f"CAREN takes at most {_MOST_TAINTS} taints, one of them ours with MIG or MPS; remove some"
        )
    for key in pool.unsynced_labels:
        if "/" not in key or (in_domain(key, "kubernetes.io") and not in_domain(key, *_NFD_DOMAINS)):
            example = f"example.com/{key.rpartition('/')[2]}"
            at.labels[key].error(
                Rule.LABEL,
                f"nothing on Nutanix can put {quoted(key)} on a Node; give it a domain of your own, like {example}",
            )
    inherits = resolve_pin(bound[first].get("inherits"), adopt_at.inherits) if binding else None
    resolved = NutanixPool(
        pool, machine, VmNames.suffixed(f"{settings.name}-{pool.first_name}", times=3), domain, inherits
    )
    if not pool.gpus:
        return resolved, None
    gpu_node = GpuNode(
        pool=name,
        gpus=pool.gpus,
        system=node.system,
        kernel_flavor="generic",
        memory_mib=machine.memory_gib * 1024,
        memory_at=at.memory_gib,
        waivers=node.waivers,
        at=at,
    )
    return resolved, gpu_node
