"""A managed instance group, checked against its template."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpufleet.checks.names import check_name
from gpufleet.checks.references import Reference, reference_to
from gpufleet.checks.report import At
from gpufleet.checks.rules import Lifted, Rule
from gpufleet.checks.waivers import Waivers, allowed_rules
from gpufleet.gcp.args import Provisioning
from gpufleet.gcp.group.args import GcpInstanceGroupArgs, GroupRolloutArgs
from gpufleet.gcp.group.health_check import HealthCheck, resolve_health_check
from gpufleet.gcp.group.scaling import Scaling, resolve_scaling
from gpufleet.gcp.images import resolve_project
from gpufleet.gcp.kms_keys import check_key_serves
from gpufleet.gcp.links import check_link, is_bare
from gpufleet.gcp.overrides import resolve_overrides
from gpufleet.gcp.places import region_of, resolve_zones
from gpufleet.gcp.template.plan import TemplatePlan
from gpufleet.machines.sizes import Size
from gpufleet.values.outputs import Text, TextInput, when_known
from gpufleet.values.trees import Json
from gpufleet.values.wording import snake_case

# Pulumi adds eight characters, and Google stops at 63.
_LONGEST_NAME = 55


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
    reference: Reference[TemplatePlan] | None
    other_template: TextInput | None
    """The self link of a template that is not of this stack."""
    scaling: Scaling
    health_check: HealthCheck | None
    workload_policy: Text | None
    update: Update
    flex_start: bool
    resize_request: bool
    batch: str | None
    keeps_disks: bool
    """Whether the data on extra disks matters, if the template has any."""
    protected: bool
    overrides: Json
    waivers: Waivers

    @property
    def template(self) -> TemplatePlan | None:
        return self.reference.target if self.reference else None

    @property
    def size(self) -> Size:
        return self.scaling.size

    @property
    def can_be_stateful(self) -> bool:
        """Whether Google could keep a disk while it recreates the VM. That takes a fixed size, and the VM's name."""
        return self.size.replicas is not None and not self.update.max_surge and not self.flex_start

    @property
    def region(self) -> str | None:
        return region_of(self.zones[0]) if self.zones else None

    @property
    def regional(self) -> bool:
        return len(self.zones) > 1


def resource_kind(zonal_kind: str, zones: Sequence[str]) -> str:
    return f"Region{zonal_kind}" if len(zones) > 1 else zonal_kind


def plan_group(name: str, args: GcpInstanceGroupArgs, at: At) -> GroupPlan:
    check_name(name, at, longest=_LONGEST_NAME, why=", since a suffix is added and Google stops at 63")
    if ("template" in args) == ("template_ref" in args):
        at.template_ref.error(Rule.REQUIRED, "a group needs exactly one of `templateRef` and `template`")
    reference = reference_to(TemplatePlan, args.get("template_ref"))
    template = reference.target if reference else None
    zones = _zones(args, template, at)
    flex_start = (
        template.machine.provisioning is Provisioning.FLEX_START if template else args.get("resize_request", False)
    )
    scaling = resolve_scaling(args, at, flex_start=flex_start)
    if args.get("resize_request") and not flex_start:
        at.resize_request.error(
            Rule.SCHEDULING, "this is for flex-start; set the template's `provisioning`, or remove it"
        )
    project = resolve_project(args["project"], at.project) if "project" in args else None
    region = region_of(zones[0]) if zones else None
    if "template" in args:
        check_link(args["template"], "instanceTemplates", region, at.template)
    if template:
        for subnet in template.subnets:
            if isinstance(subnet, str) and "/" in subnet:
                check_link(subnet, "subnetworks", region, at.zones)
        if template.placement_policy is not None:
            check_link(template.placement_policy, "resourcePolicies", region, at.zones)
        check_key_serves(template.machine.kms_key, region, at.zones)
        if project and template.project and project != template.project:
            at.project.error(Rule.PROJECT, f"a group must be in its template's project; use {template.project}")
        project = project or template.project
    resize_request = flex_start and args.get("resize_request", not args.get("external_size"))
    if "batch" in args and not resize_request:
        at.batch.error(Rule.SCHEDULING, "this is for a flex-start group with a resize request; remove it")
    probe, policy = args.get("health_check"), args.get("workload_policy")
    return GroupPlan(
        name=name,
        project=project,
        zones=zones,
        reference=reference,
        other_template=args.get("template"),
        scaling=scaling,
        health_check=None if probe is None else resolve_health_check(probe, template, at.health_check),
        workload_policy=None if policy is None else _workload_policy(policy, project, region, at.workload_policy),
        update=_update(args.get("rollout", {}), len(zones), flex_start, at.rollout),
        flex_start=flex_start,
        resize_request=resize_request,
        batch=args.get("batch"),
        keeps_disks=args.get("keep_disks", True),
        protected=args.get("deletion_protection", True),
        waivers=Waivers(
            allowed_rules(args.get("allow", []), [Lifted.GCP_VMS, Lifted.VMS], at.allow),
        ),
        overrides=_overrides(args.get("overrides", {}), zones, at.overrides),
    )


def check_with_provider(plan: GroupPlan, settings: Mapping[str, object], at: At) -> None:
    if plan.template and any(map(is_bare, plan.template.subnets)):
        found_in = plan.template.region_of_subnets(settings)
        if found_in and plan.region and found_in != plan.region:
            plan.waivers.refuse(
                at.zones,
                Rule.SUBNET_REGION,
                f"the template's subnet is looked up in {found_in}, not {plan.region}; give the template these `zones`",
            )


def _zones(args: GcpInstanceGroupArgs, template: TemplatePlan | None, at: At) -> list[str]:
    written = args.get("zones", list(template.zones) if template else [])
    if not written:
        at.zones.error(Rule.REQUIRED, "a group needs zones, such as [us-central1-a]; add them")
    zones = resolve_zones(written, template.region if template else None, at.zones)
    if len({region_of(zone) for zone in zones}) > 1:
        at.zones.error(Rule.ZONE, "a group lives in one region; make a group for each")
    if template and "zones" in args:
        template.machine.check_zones(zones)
    return list(zones)


def _workload_policy(link: TextInput, project: str | None, region: str | None, at: At) -> Text:
    """Google takes a partial URL, and no bare name."""
    check_link(link, "resourcePolicies", region, at)
    prefix = (f"projects/{project}/" if project else "") + f"regions/{region}/resourcePolicies/"
    return when_known(link, lambda known: prefix + known if is_bare(known) else str(known))


def _overrides(written: Json, zones: Sequence[str], at: At) -> Json:
    """Two things that people try here have keys of their own."""
    for key, value in written.items():
        if snake_case(key) == "autoscaling_policy":
            at[key].reject(Rule.OVERRIDES, "overrides do not reach the autoscaler; set `autoscaling.metric`")
        elif snake_case(key) == "target_size" and value is None:
            at[key].reject(Rule.OVERRIDES, "to leave the size to others, set `externalSize: true`")
    return resolve_overrides(written, resource_kind("InstanceGroupManager", zones), at)


def _update(args: GroupRolloutArgs, zone_count: int, flex_start: bool, at: At) -> Update:
    surge = args.get("max_surge", zone_count if args.get("max_unavailable") == 0 else 0)
    unavailable = args.get("max_unavailable", 0 if surge else zone_count)
    if surge == unavailable == 0 and zone_count:
        at.error(Rule.ROLLOUT, "with `maxSurge` and `maxUnavailable` both 0, no VM can be replaced; raise one")
    for limit, limit_at in (surge, at.max_surge), (unavailable, at.max_unavailable):
        if 0 < limit < zone_count:
            limit_at.error(Rule.ROLLOUT, f"a regional group takes 0, or at least its {zone_count} zones; not {limit}")
    automatic = args.get("automatic", not flex_start)
    if automatic and flex_start:
        at.automatic.error(Rule.ROLLOUT, "a flex-start VM that is replaced gives up its capacity; remove this")
    return Update(automatic, surge, unavailable)
