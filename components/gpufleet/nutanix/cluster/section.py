"""`gpufleet:nutanixClusters`, as the rest of gpufleet sees it."""

from collections.abc import Iterator
from dataclasses import replace

from gpufleet.checks.report import At
from gpufleet.machines.vm_names import VmNames
from gpufleet.nutanix.cluster.args import NutanixClusterArgs
from gpufleet.nutanix.cluster.capx import CAPX
from gpufleet.nutanix.cluster.failure_domains import FailureDomain
from gpufleet.nutanix.cluster.plan import ClusterPlan, check_rendered, plan_cluster
from gpufleet.nutanix.cluster.render import render_manifests
from gpufleet.nutanix.costs import cost_line
from gpufleet.nutanix.demand import Demand
from gpufleet.nutanix.live import ask_prism
from gpufleet.nutanix.prerequisites import prism_client
from gpufleet.sections.costs import CostLine
from gpufleet.sections.section import LiveCheck, Section, cluster_claims, cluster_sets


def _cost(plan: ClusterPlan) -> Iterator[CostLine]:
    yield cost_line(f"{plan.settings.entry}/control-plane", plan.control_plane, plan.control_plane_size)
    for each in plan.pools:
        yield cost_line(f"{plan.settings.entry}/{each.pool.name}", each.machine, each.pool.size)


def _demands(plan: ClusterPlan, at: At) -> Iterator[Demand]:
    settings = plan.settings
    plane = Demand(
        name=f"{settings.entry}/control-plane",
        prism=plan.prism,
        machine=plan.control_plane,
        size=plan.control_plane_size,
        vm_names=VmNames.suffixed(settings.name, times=2),
        cluster=settings,
        storage_container=plan.storage_container,
        at=at.move_to(plan.control_plane_place),
    )

    def in_domain(demand: Demand, domain: FailureDomain | None) -> Demand:
        if not domain:
            return demand
        machine = replace(demand.machine, **vars(domain.location))
        return replace(demand, machine=machine, location_at=at.move_to(domain.place))

    yield from [in_domain(plane, domain) for domain in plan.control_plane_domains] or [plane]
    for each in plan.pools:
        pool = replace(
            plane,
            name=f"{settings.entry}/{each.pool.name}",
            machine=each.machine,
            size=each.pool.size,
            vm_names=each.node_names,
            rollout=each.pool.rollout,
            held=each.pool.held,
            at=at.move_to(each.pool.place),
        )
        yield in_domain(pool, each.domain)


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
    live_check=LiveCheck(_demands, ask_prism, by_default=True),
    prerequisites=prism_client,
)
