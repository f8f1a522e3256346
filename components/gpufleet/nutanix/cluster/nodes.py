"""The control plane and the pools of a cluster."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gpufleet.capi.labels import in_domain
from gpufleet.capi.pool import Capacity, Pool, resolve_pool
from gpufleet.capi.scaling import resolve_rollout, resolve_size
from gpufleet.capi.settings import ClusterSettings
from gpufleet.inputs.names import check_name
from gpufleet.inputs.problems import At
from gpufleet.inputs.wording import quoted
from gpufleet.nutanix.args import NutanixMachineArgs
from gpufleet.nutanix.cluster.args import NutanixPoolArgs
from gpufleet.nutanix.image_versions import check_image_name
from gpufleet.nutanix.machine import Machine, is_uuid, resolve_machine

# A node is named <cluster>-<pool>-<5>-<5>-<5> and cut at 63. We tell a pool's nodes and VMs by that name.
LONGEST_CLUSTER_AND_POOL = 44
_NFD_DOMAINS = ("feature.node.kubernetes.io", "profile.node.kubernetes.io")
_MOST_TAINTS = 32


@dataclass(frozen=True)
class NutanixPool:
    pool: Pool
    machine: Machine
    node_names: str
    """A regular expression."""

    @property
    def capacity(self) -> Capacity:
        return Capacity(self.machine.vcpus, self.machine.memory_gib * 1024, self.machine.disk_gib)


def with_own_image(args: Any, own: Mapping[str, Any]) -> Any:
    """An `image` overrides an inherited `imageRef`, and the reverse."""
    keys = {"image", "image_ref"}
    overridden = keys - own.keys() if keys & own.keys() else set()
    return {key: value for key, value in args.items() if key not in overridden}


def resolve_node_machine(args: NutanixMachineArgs, settings: ClusterSettings, at: At, *, held: bool = False) -> Machine:
    machine = resolve_machine(args, at, missing_at=settings.at.machine_defaults)
    # CAREN admits a smaller machine, and CAPX then fails it for good.
    if machine.memory_gib < 2:
        at.memory_gib.error("machine-size", f"a node cannot start with {machine.memory_gib} GiB; use 2 or more")
    if machine.disk_gib < 20:
        at.boot_disk.size_gib.error("machine-size", f"a node cannot start with {machine.disk_gib} GiB; use 20 or more")
    if machine.gpu and "'" in (machine.gpu.name or ""):
        at.gpu.name.error("gpu", "CAPX cannot search for a name with a quote in it; use `deviceId`")
    version = settings.version
    if version is None or held:
        return machine
    if machine.own_image:
        built_for = machine.own_image.kubernetes_version
        if not built_for or built_for.bare != version.bare:
            at.image_ref.error(
                "image-version",
                f"this image is for {built_for or 'no Kubernetes version'}, not {version}; use one whose "
                "`kubernetesVersion` matches, or set `holdUpgrade` on a pool that should wait",
            )
    elif "image" in args:
        at.image.checked(machine.image, lambda name, at: None if is_uuid(name) else check_image_name(name, version, at))
    return machine


def resolve_nutanix_pool(name: str, args: NutanixPoolArgs, settings: ClusterSettings, at: At) -> NutanixPool:
    longest = max(1, LONGEST_CLUSTER_AND_POOL - len(settings.name))
    check_name(name, at, longest=longest, why=", so that its nodes' names are not cut", letter_first=False)
    machine = resolve_node_machine(args, settings, at, held=args.get("hold_upgrade", False))
    pool = resolve_pool(
        name,
        args,
        at,
        size=resolve_size(args, at),
        # With every card in use, a rollout that adds a node first would wait for ever.
        rollout=resolve_rollout(args.get("rollout", {}), at.rollout, delete_first=bool(machine.gpu)),
        cards=machine.gpu.cards if machine.gpu else None,
        gpu_taint=False,
    )
    if len(pool.taints) > _MOST_TAINTS:
        at.taints.error("taint", f"CAREN takes at most {_MOST_TAINTS} taints; remove some")
    for key in pool.unsynced_labels:
        if "/" not in key or (in_domain(key, "kubernetes.io") and not in_domain(key, *_NFD_DOMAINS)):
            example = f"example.com/{key.rpartition('/')[2]}"
            at.labels[key].error(
                "label",
                f"nothing on Nutanix can put {quoted(key)} on a Node; give it a domain of your own, like {example}",
            )
    return NutanixPool(pool, machine, rf"{settings.name}-{name}(-[a-z0-9]{{5}}){{3}}")
