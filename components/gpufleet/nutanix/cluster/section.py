"""`gpufleet:nutanixClusters`, as the rest of gpufleet sees it."""

import math
from collections.abc import Iterator
from dataclasses import replace

from gpufleet.capi.diff.machine_sets import machine_sets_of
from gpufleet.capi.objects import Manifests
from gpufleet.checks.report import At
from gpufleet.machines.sets import EVERYWHERE
from gpufleet.machines.vm_names import VmNames
from gpufleet.nutanix.cluster.args import NutanixClusterArgs
from gpufleet.nutanix.cluster.capx import CAPX
from gpufleet.nutanix.cluster.failure_domains import FailureDomain
from gpufleet.nutanix.cluster.plan import ClusterPlan, check_rendered, plan_cluster
from gpufleet.nutanix.cluster.render import render_manifests
from gpufleet.nutanix.costs import owned_line
from gpufleet.nutanix.demand import Demand
from gpufleet.nutanix.live import ask_prism
from gpufleet.nutanix.machine import Machine
from gpufleet.nutanix.prerequisites import prism_client
from gpufleet.nvidia.sharing import MachineGpus
from gpufleet.sections.costs import CostLine
from gpufleet.sections.section import LiveCheck, Section, cluster_claims, cluster_sets
from gpufleet.values.trees import list_at, map_at, value_at


def _cost(plan: ClusterPlan, manifests: Manifests) -> Iterator[CostLine]:
    for machines in machine_sets_of(manifests):
        details = map_at(machines.specs[EVERYWHERE], "nutanix.machineDetails")
        counts = [details.get(key) for key in ("vcpuSockets", "vcpusPerSocket")]
        vcpus = math.prod(each for each in counts if isinstance(each, int))
        description = f"{vcpus} vCPUs, {str(details.get('memorySize')).replace('Gi', ' GiB')}"
        cards = None
        if gpus := list_at(details, "gpus"):
            name = str(value_at(gpus[0], "name") or f"device {value_at(gpus[0], 'deviceID')}")
            cards = MachineGpus(name, len(gpus))
        yield owned_line(machines.name, description, cards, machines.size)


def _demands(plan: ClusterPlan, cluster: Manifests, at: At) -> Iterator[Demand]:
    settings = plan.settings
    plane = Demand(
        name=f"{settings.entry}/control-plane",
        prism=plan.prism,
        machine=plan.control_plane,
        size=plan.control_plane_settings.size,
        vm_names=VmNames.suffixed(settings.name, times=2),
        cluster=settings,
        storage_container=plan.storage_container,
        at=at.move_to(plan.control_plane_settings.place),
        is_new_control_plane=cluster.is_new and not settings.is_adopted,
    )

    def in_domain(demand: Demand, domain: FailureDomain | None) -> Demand:
        if not domain:
            return demand
        machine = replace(demand.machine, **vars(domain.location))
        return replace(demand, machine=machine, location_at=at.move_to(domain.place))

    yield from [in_domain(plane, domain) for domain in plan.control_plane_domains] or [plane]
    specs = {machines.key: machines.specs[EVERYWHERE] for machines in machine_sets_of(cluster)}
    for each in plan.pools:
        pool = replace(
            plane,
            name=f"{settings.entry}/{each.pool.name}",
            machine=_as_it_will_run(each.machine, specs.get(f"pool {each.pool.first_name}")),
            is_new_control_plane=False,
            size=each.pool.size,
            vm_names=each.node_names,
            rollout=each.pool.rollout,
            held=each.pool.held,
            at=at.move_to(each.pool.place),
        )
        yield in_domain(pool, each.domain)


def _as_it_will_run(machine: Machine, spec: object) -> Machine:
    """A pool may keep a smaller disk than the file's default, and its image must fit that."""
    gib = str(value_at(spec, "nutanix.machineDetails.systemDiskSize")).removesuffix("Gi")
    return replace(machine, disk_gib=int(gib)) if gib.isdecimal() else machine


SECTION = Section(
    key="nutanixClusters",
    args_type=NutanixClusterArgs,
    plan=plan_cluster,
    render=render_manifests,
    check_rendered=check_rendered,
    component="gpufleet.nutanix.cluster.component:NutanixCluster",
    cost=_cost,
    machine_sets=cluster_sets,
    claims=cluster_claims,
    provider="kubernetes",
    infrastructure=CAPX,
    live_check=LiveCheck(_demands, ask_prism),
    prerequisites=prism_client,
)
