"""The control plane and the pools of a cluster."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpufleet.capi.labels import in_domain, joined
from gpufleet.capi.pool import Capacity, Pool, resolve_pool
from gpufleet.capi.scaling import Size, resolve_rollout, resolve_size, split_over_zones
from gpufleet.capi.settings import ClusterSettings
from gpufleet.gcp.args import GcpMachineArgs, Provisioning
from gpufleet.gcp.cluster.args import EndpointAccess, GcpControlPlaneArgs, GcpPoolArgs
from gpufleet.gcp.images import image_path
from gpufleet.gcp.machine import Machine, resolve_machine
from gpufleet.gcp.places import resolve_zones
from gpufleet.gcp.waivers import Waivers
from gpufleet.inputs.later import Text
from gpufleet.inputs.names import Version, check_name
from gpufleet.inputs.problems import At

_IMAGE_VERSION = re.compile(r"(?:^|-)(?:v|(?:k8s|kube|kubernetes)-?v?)1-([2-9][0-9])(?:-([0-9]{1,2}))?(?:-|$)")
# The only labels under kubernetes.io and k8s.io that kubelet will start with.
_KUBELET_DOMAINS = ("kubelet.kubernetes.io", "node.kubernetes.io")
_KUBELET_LABELS = {
    *(f"kubernetes.io/{name}" for name in ("hostname", "os", "arch")),
    *(f"topology.kubernetes.io/{name}" for name in ("zone", "region")),
}
_LONGEST_KUBELET_FLAG = 1024


@dataclass(frozen=True)
class Placement:
    settings: ClusterSettings
    project: str
    region: str


@dataclass(frozen=True)
class ControlPlane:
    machine: Machine
    image: Text
    replicas: int
    zones: Sequence[str]
    internal: bool


@dataclass(frozen=True)
class GcpPool:
    pool: Pool
    machine: Machine
    image: Text
    sizes: Mapping[str, Size]

    @property
    def capacity(self) -> Capacity | None:
        shape = self.machine.hardware.shape
        return Capacity(shape.vcpus, shape.memory_mib, self.machine.disk_gib) if shape else None


def deployment_name(cluster: str, pool: str, zone: str) -> str:
    return f"{cluster}-{pool}-{zone.rpartition('-')[2]}"


def resolve_control_plane(args: GcpControlPlaneArgs, placement: Placement, at: At) -> ControlPlane:
    machine, image = _node_machine(args, placement, at)
    shape = machine.hardware.shape
    if machine.interruptible:
        at.provisioning.error(
            "control-plane", "losing a control-plane VM can lose etcd; set `controlPlane.provisioning` to standard"
        )
    if machine.hardware.gpu_count:
        at.machine_type.error(
            "control-plane", "the control plane would pay for idle GPUs; set a `controlPlane.machineType` with none"
        )
    if shape and (shape.vcpus < 2 or shape.memory_mib < 1700):
        at.machine_type.error("control-plane", f"kubeadm needs 2 vCPUs and 1700 MiB; use more than {shape.name}")
    zones = resolve_zones(args.get("zones", []), placement.region, at.zones)
    internal = args.get("endpoint_access") is EndpointAccess.INTERNAL
    return ControlPlane(machine, image, args["replicas"], list(zones), internal)


def resolve_gcp_pool(name: str, args: GcpPoolArgs, placement: Placement, at: At) -> GcpPool:
    machine, image = _node_machine(args, placement, at, held=args.get("hold_upgrade", False))
    explicit = {zone.strip().lower(): size for zone, size in args.get("zone_sizes", {}).items()}
    zones_at = at.zones if "zones" in args or not explicit else at.zone_sizes
    if not (written := args.get("zones", list(explicit))):
        zones_at.error("required", f"a pool needs zones, such as [{placement.region or 'us-central1'}-a]; add them")
    zones = resolve_zones(written, placement.region, zones_at)
    machine.check_zones(zones)
    suffix = max((deployment_name(placement.settings.name, "", zone) for zone in zones), key=len, default="")
    check_name(name, at, longest=63 - len(suffix), why=", to fit cluster, pool and zone in 63", letter_first=False)
    size = resolve_size(args, at, default=sum(explicit.values()) if explicit else 1)
    pool = resolve_pool(
        name,
        args,
        at,
        size=size,
        rollout=resolve_rollout(args.get("rollout", {}), at.rollout, spot=machine.interruptible),
        cards=machine.hardware.cards,
        gpu_taint=True,
    )
    _check_kubelet_labels(pool)
    sizes = split_over_zones(size, list(zones), explicit, at) if zones else {}
    if size.autoscaled and not machine.hardware.shape and any(share.min == 0 for share in sizes.values()):
        at.autoscaling.min.error("scaling", "the autoscaler cannot grow from 0 without a node's shape; add `capacity`")
    return GcpPool(pool, machine, image, sizes)


def _node_machine(args: GcpMachineArgs, placement: Placement, at: At, *, held: bool = False) -> tuple[Machine, Text]:
    if args.get("provisioning") in (Provisioning.FLEX_START, Provisioning.RESERVATION_BOUND):
        at.provisioning.reject(
            "provisioning",
            f"Cluster API's GCP provider cannot ask for {args['provisioning']}; use standard, spot or preemptible, "
            "or an instance template and group",
        )
    machine = resolve_machine(args, at)
    if "image" not in args:
        placement.settings.at.machine_defaults.image.error(
            "required", "nodes need an image that holds kubeadm, from Kubernetes image-builder; add one"
        )
        return machine, ""

    def node_image(text: str, at: At) -> str:
        path = image_path(text, placement.project, machine.hardware, at)
        if placement.settings.version and not held:
            _check_image_version(path, placement.settings.version, machine.waivers, at)
        return path

    return machine, at.image.checked(args["image"], node_image)


def _check_image_version(path: str, version: Version, waivers: Waivers, at: At) -> None:
    name = path.rpartition("/")[2]
    if not (stated := _IMAGE_VERSION.search(name)):
        return
    fix = f"use an image of {version}, or set `holdUpgrade` on a pool that should wait"
    if int(stated[1]) != version.minor:
        waivers.refuse(at, "image-version", f"{name} holds Kubernetes 1.{stated[1]}, not {version}; {fix}")
    elif stated[2] and int(stated[2]) != version.patch:
        at.warn("image-version", f"{name} holds Kubernetes 1.{stated[1]}.{stated[2]}, not {version}; {fix}")


def _check_kubelet_labels(pool: Pool) -> None:
    for key in pool.unsynced_labels:
        reserved = in_domain(key, "kubernetes.io", "k8s.io")
        if reserved and key not in _KUBELET_LABELS and not in_domain(key, *_KUBELET_DOMAINS):
            pool.at.labels[key].error(
                "label",
                "kubelet will not start with this label, and Cluster API does not copy it; use your own domain, "
                "node-role.kubernetes.io or node-restriction.kubernetes.io",
            )
    if (length := len(joined(pool.unsynced_labels))) > _LONGEST_KUBELET_FLAG:
        pool.at.labels.error(
            "label", f"these take {length} characters, and kubelet's flag holds {_LONGEST_KUBELET_FLAG}; drop some"
        )
