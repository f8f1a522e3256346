"""`gpufleet:gcpClusters`, as the rest of gpufleet sees it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from gpufleet.capi import control_plane
from gpufleet.capi.diff.machine_sets import machine_sets_of
from gpufleet.capi.objects import Manifests
from gpufleet.checks.credentials import Encrypted
from gpufleet.checks.report import At, Place
from gpufleet.gcp.access.roles import role_named
from gpufleet.gcp.cluster.args import GcpClusterArgs
from gpufleet.gcp.cluster.capg import CAPG
from gpufleet.gcp.cluster.costs import cluster_lines
from gpufleet.gcp.cluster.nodes import ControlPlane, GcpPool
from gpufleet.gcp.cluster.plan import ClusterPlan, check_rendered, plan_cluster
from gpufleet.gcp.cluster.render import render_manifests
from gpufleet.gcp.costs import hardware_of
from gpufleet.gcp.demand import ClusterNeeds, Demand
from gpufleet.gcp.live import ask_google
from gpufleet.gcp.login import EXTRA, has_login
from gpufleet.gcp.machine import Machine
from gpufleet.gcp.prerequisites import EnabledByRun, ProjectAccess
from gpufleet.gcp.vm_requests import of_capg_machine
from gpufleet.machines.vm_names import VmNames
from gpufleet.sections.prerequisites import Area, Prerequisite, Unseen
from gpufleet.sections.section import LiveCheck, Section, cluster_claims, cluster_sets
from gpufleet.values.trees import Json


def _demands(plan: ClusterPlan, cluster: Manifests, at: At) -> Iterator[Demand]:
    settings, plane, vpc = plan.settings, plan.control_plane, plan.vpc
    effective = {machines.key: machines for machines in machine_sets_of(cluster)}

    def demand(name: str, key: str | None, nodes: ControlPlane | GcpPool, vms: VmNames, place: Place) -> Demand:
        machines = effective[key]
        spec = next(iter(machines.specs.values()))
        return Demand(
            name=f"{settings.entry}/{name}",
            machine=_as_it_will_run(nodes.machine, spec),
            image=spec.get("image") or spec.get("imageFamily"),
            size=machines.size,
            project=plan.project,
            region=plan.region,
            zones=list(filter(None, nodes.sizes)) if isinstance(nodes, GcpPool) else nodes.zones,
            vm_names=vms,
            credentials=plan.credentials,
            at=at.move_to(place),
        )

    vms = VmNames.suffixed(plane.adopted.name if plane.adopted else f"{settings.name}-{control_plane.ROLE}")
    needs = ClusterNeeds(
        settings,
        vpc.name,
        vpc.subnet,
        vpc.is_new,
        plane.zones or plane.default_zones,
        vpc.host_project,
        vpc.mtu,
        fetches_packages_by_nat=bool(plan.packages and plan.packages.are_public and not (plan.proxy or vpc.public_ips)),
        is_new=cluster.is_new and not settings.is_adopted,
    )
    yield replace(demand(control_plane.ROLE, None, plane, vms, plane.settings.place), cluster=needs)
    for each in plan.pools:
        vms = VmNames.any_of(VmNames.suffixed(name, times=2) for name in each.deployments.values())
        yield demand(each.pool.name, f"pool {each.pool.first_name}", each, vms, each.pool.place)


def _as_it_will_run(planned: Machine, spec: Json) -> Machine:
    """Returns the machine that a template's spec asks for, which a hold or a patch can make differ from the plan."""
    request = of_capg_machine(spec)
    if not (hardware := hardware_of(request, planned.hardware)):
        return planned
    return replace(
        planned,
        hardware=hardware,
        provisioning=request.provisioning or planned.provisioning,
        disk_type=request.boot_disk.type or planned.disk_type,
        disk_gib=request.boot_disk.gib or planned.disk_gib,
        local_ssds=request.local_ssds or 0,
    )


def _has_login(plan: ClusterPlan) -> bool:
    return has_login(plan.credentials and plan.credentials["service_account_key"])


def _prerequisites(plan: ClusterPlan, settings: Mapping[str, object]) -> Iterator[Prerequisite]:
    """CAPG's permissions can be asked about only with its key."""
    yield EXTRA
    if (key := plan.capg_key({})) is None:
        yield Unseen(
            Area.MANAGEMENT,
            "a cluster with no key needs CAPG to have an identity of its own: workload identity, or a key in "
            "GCP_B64ENCODED_CREDENTIALS at `clusterctl init`. Otherwise set `credentials`, or `capgKey`",
        )
    if plan.access:
        yield EnabledByRun(plan.project, "compute")
        return
    if not isinstance(key, str) or isinstance(key, Encrypted):
        yield ProjectAccess(plan.project, "compute", ())
    else:
        roles = tuple((name, "compute.admin") for name in role_named("capg").permissions)
        yield ProjectAccess(plan.project, "compute", roles, key)


SECTION = Section(
    key="gcpClusters",
    args_type=GcpClusterArgs,
    plan=plan_cluster,
    render=render_manifests,
    check_rendered=check_rendered,
    component="gpufleet.gcp.cluster.component:GcpCluster",
    cost=cluster_lines,
    machine_sets=cluster_sets,
    claims=cluster_claims,
    provider="kubernetes",
    infrastructure=CAPG,
    prerequisites=_prerequisites,
    live_check=LiveCheck(_demands, ask_google, has_login=_has_login),
)
