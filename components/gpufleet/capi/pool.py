"""What a pool is on any provider, apart from its machines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpufleet.capi.args import PoolArgs, TaintEffect
from gpufleet.capi.bindings import Binding, is_bare
from gpufleet.capi.health_checks import HealthCheck, resolve_health_check, with_pool_conditions
from gpufleet.capi.kubelet import Kubelet
from gpufleet.capi.labels import POOL_LABEL, Taint, is_synced, joined, resolve_labels, resolve_taints
from gpufleet.capi.patches import Patch, resolve_patches
from gpufleet.capi.scaling import MAX_SIZE, MIN_SIZE, Rollout
from gpufleet.checks.names import check_name
from gpufleet.checks.report import At, Place
from gpufleet.checks.rules import Rule
from gpufleet.checks.waivers import Waivers
from gpufleet.machines.sizes import Size
from gpufleet.nvidia.offer import Offer
from gpufleet.nvidia.pool_drivers import DRIVER_LABEL, driver_label_for
from gpufleet.nvidia.sharing import GPU_RESOURCE, PLUGIN_CONFIG_LABEL, MachineGpus, NodeGpus, resolve_sharing
from gpufleet.steward.names import WAITS_FOR_JOBS

HINT = "capacity.cluster-autoscaler.kubernetes.io"


@dataclass(frozen=True)
class Capacity:
    vcpus: int
    memory_mib: int
    disk_gib: int


@dataclass(frozen=True)
class Pool:
    name: str
    first_name: str
    """What its objects and nodes are named after. It differs from `name` once the pool has been renamed."""
    size: Size
    priority: int | None
    health_check: HealthCheck
    rollout: Rollout
    gpus: NodeGpus | None
    driver_version: str | None
    """That of its own driver, if it has one."""
    labels: Mapping[str, str]
    taints: tuple[Taint, ...]
    held: bool
    """Whether `holdUpgrade` is set."""
    renew: str | None
    written: Mapping[str, object]
    """Its keys as the file has them, with those of `machineDefaults`."""
    kubelet: Kubelet
    patches: tuple[Patch, ...]
    binding: Binding | None
    """For an adopted pool."""
    waivers: Waivers
    place: Place
    startup_taints: tuple[Taint, ...] = ()
    """Those that a node has only until it is ready for Pods."""

    @property
    def repels_pods(self) -> bool:
        """Whether its taints keep out a Pod that tolerates none."""
        return any(taint.effect != TaintEffect.PREFER_NO_SCHEDULE for taint in self.taints)

    @property
    def synced_labels(self) -> dict[str, str]:
        return {key: value for key, value in self.labels.items() if is_synced(key)}

    @property
    def is_stewarded(self) -> bool:
        """Whether the node steward gives its running nodes their labels and taints. It knows a pool by our label."""
        return POOL_LABEL in self.labels

    @property
    def machine_labels(self) -> dict[str, str]:
        """The labels of its Machines. Cluster API changes them in place."""
        return self.synced_labels | ({WAITS_FOR_JOBS: "true"} if self.rollout.waits_for_jobs else {})

    @property
    def unsynced_labels(self) -> dict[str, str]:
        """The labels that Cluster API does not copy to a Node, and that each cloud must deliver in its own way."""
        return {key: value for key, value in self.labels.items() if not is_synced(key)}

    def autoscaler_annotations(
        self,
        size: Size,
        capacity: Capacity | None,
        offer: Offer | None,
        cloud_labels: Mapping[str, str],
        *,
        for_ours: bool,
    ) -> dict[str, str]:
        """The pool's bounds, and a description of its nodes, which the autoscaler needs in order to grow from zero."""
        if not size.autoscaled:
            return {}
        bounds = {MIN_SIZE: str(size.min), MAX_SIZE: str(size.max)}
        if is_bare(self.binding) and not for_ours:
            return bounds
        hints = {"labels": joined({**self.labels, **cloud_labels, **(offer.labels if offer else {})})}
        if self.taints:
            hints["taints"] = ",".join(map(str, self.taints))
        if capacity:
            hints["cpu"] = str(capacity.vcpus)
            hints["memory"] = f"{capacity.memory_mib}Mi"
            hints["ephemeral-disk"] = f"{capacity.disk_gib}Gi"
        if self.kubelet.max_pods:
            hints["maxPods"] = str(self.kubelet.max_pods)
        if offer:
            hints["gpu-count"] = str(offer.count)
            hints["gpu-type"] = offer.resource
        return bounds | {f"{HINT}/{name}": value for name, value in hints.items()}


def resolve_pool(
    name: str,
    args: PoolArgs,
    at: At,
    *,
    size: Size,
    rollout: Rollout,
    cards: MachineGpus | None,
    gpu_taint: bool,
    own_sharing_config: bool,
    has_gpu_health: bool,
    kubelet: Kubelet,
    waivers: Waivers,
    is_spot: bool = False,
    binding: Binding | None = None,
) -> Pool:
    first_name = args.get("renamed_from", name)
    names_a_config = PLUGIN_CONFIG_LABEL in args.get("labels", {}) and not args.get("sharing", {}).get("time_slices")
    # The prefix keeps it apart from the shared configs, and is short enough for any pool's name to fit a label.
    config = f"for-{first_name}" if own_sharing_config and not names_a_config else None
    gpus = resolve_sharing(cards, args.get("sharing", {}), at.sharing, config) if cards else None
    if args.get("sharing") and not cards:
        at.sharing.error(Rule.SHARING, "this pool has no GPU to share; add `gpu`, or remove this")
    our_labels = {POOL_LABEL: name, **(gpus.labels if gpus else {})}
    if is_bare(binding):
        our_labels, gpu_taint = gpus.labels if gpus and args.get("sharing") else {}, False
    driver_version = args["driver"]["version"] if "driver" in args else None
    if driver_version is not None and not gpus:
        at.driver.error(Rule.DRIVER, "this pool has no GPU to drive; add `gpu`, or remove this")
    elif driver_version is not None:
        our_labels[DRIVER_LABEL] = driver_label_for(driver_version)
    our_taints = [Taint(GPU_RESOURCE, "present")] if gpus and args.get("gpu_taint", gpu_taint) else []
    if "priority" in args and not size.autoscaled:
        at.priority.error(Rule.PRIORITY, "only the autoscaler reads this; set `autoscaling`, or remove it")
    health_check = resolve_health_check(
        args.get("health_check"),
        size,
        at.health_check,
        by_default=not binding,
        is_spot=is_spot and (not binding or "health_check" in args),
        has_mig=bool(gpus and gpus.mig_profile),
    )
    health_check = with_pool_conditions(
        health_check, args.get("health_check", {}), size, at.health_check, has_detector=bool(gpus and has_gpu_health)
    )
    return Pool(
        name=name,
        first_name=first_name,
        size=size,
        priority=args.get("priority") if size.autoscaled else None,
        health_check=health_check,
        rollout=rollout,
        gpus=gpus,
        driver_version=driver_version if gpus else None,
        labels=resolve_labels(args.get("labels", {}), our_labels, at.labels),
        taints=resolve_taints(args.get("taints", []), our_taints, at.taints),
        held=args.get("hold_upgrade", False),
        renew=args.get("renew"),
        written=args,
        kubelet=kubelet,
        patches=resolve_patches(args.get("patches", []), at.patches),
        binding=binding,
        waivers=waivers,
        place=at.place,
    )


def check_pool_names(name: str, args: PoolArgs, at: At, *, longest: int, why: str) -> None:
    check_name(name, at, longest=longest, why=why, letter_first=False)
    if "renamed_from" in args:
        check_name(args["renamed_from"], at.renamed_from, longest=longest, why=why, letter_first=False)


def check_first_names(pools: Sequence[Pool], at: At) -> None:
    owners = {pool.name: pool for pool in pools if pool.name == pool.first_name}
    for pool in pools:
        if (owner := owners.setdefault(pool.first_name, pool)) is not pool:
            at.move_to(pool.place).renamed_from.error(
                Rule.RENAME, f"pool {owner.name} has the objects of that name; give one of the two another name"
            )
