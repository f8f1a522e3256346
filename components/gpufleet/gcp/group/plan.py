"""A managed instance group, checked against its template."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpufleet.capi.scaling import Size, resolve_size
from gpufleet.gcp.args import Provisioning
from gpufleet.gcp.demand import Demand
from gpufleet.gcp.group.args import GcpInstanceGroupArgs, GroupRolloutArgs
from gpufleet.gcp.images import resolve_project
from gpufleet.gcp.links import check_link
from gpufleet.gcp.overrides import resolve_overrides
from gpufleet.gcp.places import region_of, resolve_zones
from gpufleet.gcp.template.args import TerminationAction
from gpufleet.gcp.template.plan import TemplatePlan
from gpufleet.inputs.names import check_name
from gpufleet.inputs.problems import At
from gpufleet.inputs.trees import Json

# Pulumi adds eight characters, and Google stops at 63.
_LONGEST_NAME = 55
_ACTIONS_IN_A_GROUP = {Provisioning.SPOT: TerminationAction.STOP, Provisioning.FLEX_START: TerminationAction.DELETE}


@dataclass(frozen=True)
class Update:
    automatic: bool
    max_surge: int
    max_unavailable: int


@dataclass(frozen=True)
class GroupPlan:
    name: str
    project: str | None
    zones: Sequence[str]
    template: TemplatePlan | None
    template_link: object
    size: Size
    cpu_utilization: float
    update: Update
    flex_start: bool
    resize_request: bool
    live_checks: bool
    overrides: Json
    at: At

    @property
    def region(self) -> str | None:
        return region_of(self.zones[0]) if self.zones else None

    @property
    def regional(self) -> bool:
        return len(self.zones) > 1

    @property
    def demands(self) -> list[Demand]:
        if not self.template:
            return []
        demand = Demand(
            name=self.name,
            machine=self.template.machine,
            image=self.template.image,
            size=self.size,
            project=self.project,
            region=self.region,
            zones=self.zones,
            vm_names=rf"{self.name}-\w{{4}}",
            live_checks=self.live_checks,
            reservation=self.template.scheduling.reservation,
            at=self.at,
        )
        return [demand]


def prepare_group(name: str, args: GcpInstanceGroupArgs, at: At) -> GroupPlan:
    check_name(name, at, longest=_LONGEST_NAME, why=", since a suffix is added and Google stops at 63")
    if ("template" in args) == ("template_ref" in args):
        at.template_ref.error("required", "a group needs exactly one of `templateRef` and `template`")
    reference = args.get("template_ref")
    template, link = reference.as_template() if reference else (None, args.get("template"))
    zones = _zones(args, template, at)
    flex_start = (
        template.machine.provisioning is Provisioning.FLEX_START if template else args.get("resize_request", False)
    )
    size = resolve_size(args, at)
    utilization = args["autoscaling"].get("cpu_utilization", 0.6) if "autoscaling" in args else 0.6
    if not 0 < utilization <= 1:
        at.autoscaling.cpu_utilization.error("scaling", f"{utilization:g} is not a share; write 60% as 0.6")
    if size.autoscaled and flex_start:
        at.autoscaling.error("scaling", "Google does not autoscale flex-start VMs; use `replicas`")
    elif size.autoscaled and size.min == 0:
        at.autoscaling.min.warn("scaling", "CPU load cannot take a group to or from 0 VMs; expect at least 1")
    if args.get("resize_request") and not flex_start:
        at.resize_request.error("scheduling", "this is for flex-start; set the template's `provisioning`, or remove it")
    project = resolve_project(args["project"], at.project) if "project" in args else None
    region = region_of(zones[0]) if zones else None
    if "template" in args:
        check_link(args["template"], "instanceTemplates", region, at.template)
    if template:
        for nic in template.inputs.get("network_interfaces", []):
            if isinstance(nic, dict) and isinstance(subnet := nic.get("subnetwork"), str) and "/" in subnet:
                check_link(subnet, "subnetworks", region, at.zones)
        _check_termination(template, at.template_ref)
        if project and template.project and project != template.project:
            at.project.error("project", f"a group must be in its template's project; use {template.project}")
    return GroupPlan(
        name=name,
        project=project or (template.project if template else None),
        zones=zones,
        template=template,
        template_link=link,
        size=size,
        cpu_utilization=utilization,
        update=_update(args.get("rollout", {}), len(zones), flex_start, at.rollout),
        flex_start=flex_start,
        resize_request=flex_start and args.get("resize_request", True),
        live_checks=args.get("live_checks", False),
        overrides=resolve_overrides(args.get("overrides", {}), at.overrides),
        at=at,
    )


def _zones(args: GcpInstanceGroupArgs, template: TemplatePlan | None, at: At) -> list[str]:
    written = args.get("zones", list(template.zones) if template else [])
    if not written:
        at.zones.error("required", "a group needs zones, such as [us-central1-a]; add them")
    zones = resolve_zones(written, template.region if template else None, at.zones)
    if len({region_of(zone) for zone in zones}) > 1:
        at.zones.error("zone", "a group lives in one region; make a group for each")
    if template and "zones" in args:
        template.machine.check_zones(zones)
    return list(zones)


def _check_termination(template: TemplatePlan, at: At) -> None:
    model, action = template.machine.provisioning, template.scheduling.action
    if (needed := _ACTIONS_IN_A_GROUP.get(model, action)) is not action:
        at.error(
            "scheduling",
            f"a group refuses {model} VMs that {action}; set the template's `terminationAction` to {needed}",
        )


def _update(args: GroupRolloutArgs, zone_count: int, flex_start: bool, at: At) -> Update:
    surge = args.get("max_surge", zone_count if args.get("max_unavailable") == 0 else 0)
    unavailable = args.get("max_unavailable", 0 if surge else zone_count)
    if surge == unavailable == 0 and zone_count:
        at.error("rollout", "with `maxSurge` and `maxUnavailable` both 0, no VM can be replaced; raise one")
    for limit, limit_at in (surge, at.max_surge), (unavailable, at.max_unavailable):
        if 0 < limit < zone_count:
            limit_at.error("rollout", f"a regional group takes 0, or at least its {zone_count} zones; not {limit}")
    automatic = args.get("automatic", not flex_start)
    if automatic and flex_start:
        at.automatic.error("rollout", "a flex-start VM that is replaced gives up its capacity; remove this")
    return Update(automatic, surge, unavailable)
