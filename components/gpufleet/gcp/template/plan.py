"""A checked instance template, with every default filled in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpufleet.checks.names import check_name
from gpufleet.checks.plain_secrets import warn_of_plain_secrets
from gpufleet.checks.references import Reference
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.gcp.images import resolve_project
from gpufleet.gcp.kms_keys import check_key_serves
from gpufleet.gcp.links import check_link, is_bare
from gpufleet.gcp.machine import LARGEST_DISK_GIB, Disk, Machine, check_local_ssds, extra_disk_type, resolve_machine
from gpufleet.gcp.markings import check_metadata, check_metadata_size, resolve_labels, resolve_tags
from gpufleet.gcp.overrides import check_overridden, resolve_overrides
from gpufleet.gcp.places import check_sold_in, region_of, resolve_region, resolve_zones
from gpufleet.gcp.resources import ComputeResource
from gpufleet.gcp.service_accounts import service_account_email
from gpufleet.gcp.template.args import ExtraDiskArgs, GcpInstanceTemplateArgs
from gpufleet.gcp.template.args import TemplateRef as TemplateRef
from gpufleet.gcp.template.boot import Boot, resolve_boot
from gpufleet.gcp.template.nics import Nic, check_interfaces, check_nic_type, resolve_nics
from gpufleet.gcp.template.scheduling import Scheduling, resolve_scheduling
from gpufleet.values.outputs import Text, TextInput
from gpufleet.values.trees import Json, list_at, value_at
from gpufleet.values.wording import flow_style

# The provider takes a prefix of 54 characters, and we end it with a hyphen.
_LONGEST_NAME = 53


@dataclass(frozen=True)
class TemplatePlan:
    name: str
    project: str | None
    region: str | None
    """Set only on a regional template."""
    subnet_region: str | None
    """Where its subnet is looked for by name, which a global template needs too."""
    zones: Sequence[str]
    machine: Machine
    image: Text
    installs_driver: bool
    scheduling: Scheduling
    extra_disks: Sequence[Disk]
    nics: Sequence[Nic]
    placement_policy: TextInput | None
    service_account: Text | None
    labels: Mapping[str, str]
    tags: Sequence[str]
    """The user's."""
    lacks_own_tag: Reference[object]
    """It is among a run's links if the template was first made without `own_tag`, and stands for an `OwnTag`."""
    metadata: Json
    retain: bool
    overrides: Json

    @property
    def own_tag(self) -> str:
        """The network tag that only its VMs have."""
        return f"gpufleet-{self.name}"

    @property
    def subnets(self) -> list[object]:
        """The subnet of each network interface, after overrides."""
        if "network_interfaces" in self.overrides:
            return [value_at(nic, "subnetwork") for nic in list_at(self.overrides, "network_interfaces")]
        return [nic.subnet for nic in self.nics]

    @property
    def network(self) -> TextInput | None:
        """The network of the first interface, after overrides. None if that names only a subnet."""
        if "network_interfaces" in self.overrides:
            return next((value_at(nic, "network") for nic in list_at(self.overrides, "network_interfaces")), None)
        return self.nics[0].network

    def region_of_subnets(self, provider_settings: Mapping[str, object]) -> str | None:
        """Where the provider looks for a subnet that is given by name."""
        zone, region = provider_settings.get("zone"), provider_settings.get("region")
        return self.region or self.subnet_region or str(region or region_of(str(zone or ""))) or None


def resource_kind(region: str | None) -> str:
    return "RegionInstanceTemplate" if region else "InstanceTemplate"


def plan_template(name: str, args: GcpInstanceTemplateArgs, at: At) -> TemplatePlan:
    check_name(name, at, longest=_LONGEST_NAME, why=", since Google adds a suffix and stops at 63")
    project = resolve_project(args["project"], at.project) if "project" in args else None
    region = resolve_region(args["region"], at.region) if "region" in args else None
    machine = resolve_machine(args, at, reserved="reservation" in args)
    zones = resolve_zones(args.get("zones", []), region, at.zones)
    machine.check_zones(zones)
    if region and not zones:
        check_sold_in(machine.hardware, region, machine.waivers, at.region)
    scheduling = resolve_scheduling(args, machine.provisioning, at)
    boot = resolve_boot(args, machine, at)
    hardware = machine.hardware
    if not args.keys() & {"gpu", "machine_type"}:
        at.warn(Rule.REQUIRED, f"with no `gpu` or `machineType`, this is an {hardware.machine_type} with no GPU")
    zone_regions = {region_of(zone) for zone in zones}
    used_in = region or (zone_regions.pop() if len(zone_regions) == 1 else None)
    _check_links(args, used_in, at)
    check_key_serves(machine.kms_key, used_in, at.boot_disk.kms_key)
    nics = resolve_nics(args, machine, at)
    return TemplatePlan(
        name=name,
        project=project,
        region=region,
        subnet_region=used_in if "subnet" in args or any(is_bare(nic.subnet) for nic in nics) else None,
        zones=list(zones),
        machine=machine,
        image=boot.image,
        installs_driver=boot.installs_driver,
        scheduling=scheduling,
        extra_disks=[
            _extra_disk(disk, machine, at.extra_disks[n]) for n, disk in enumerate(args.get("extra_disks", []))
        ],
        nics=nics,
        placement_policy=args.get("placement_policy"),
        service_account=_service_account(args, machine, at),
        labels=resolve_labels(args.get("labels", {}), at.labels),
        tags=resolve_tags(args.get("tags", []), at.tags, added=1),
        lacks_own_tag=Reference(None, ""),
        metadata=_metadata(args, boot, at),
        retain=args.get("retain", False),
        overrides=resolve_overrides(args.get("overrides", {}), resource_kind(region), at.overrides),
    )


def check_rendered(plan: TemplatePlan, template: ComputeResource, at: At) -> None:
    sources = ("source_image", "source", "source_snapshot")
    disks = list_at(template.inputs, "disks")
    boot = [disk for disk in disks if value_at(disk, "boot")] or disks[:1]
    if plan.overrides and not any(value_at(disk, key) is not None for disk in boot for key in sources):
        at.overrides["disks"].reject(
            Rule.OVERRIDES,
            "this list replaces ours, and leaves the boot disk with no image; "
            f"start it with {flow_style(list_at(template.before_overrides, 'disks')[0])}, and add your fields to that",
        )
    check_overridden(template, plan.machine.waivers, at.overrides)
    nics_at = at.overrides["networkInterfaces"] if "network_interfaces" in plan.overrides else at.extra_nics
    check_interfaces(list_at(template.inputs, "network_interfaces"), plan.machine, plan.project, nics_at)
    for index, nic in enumerate(list_at(plan.overrides, "network_interfaces")):
        check_nic_type(value_at(nic, "nic_type"), plan.machine, nics_at[index]["nicType"])
    scratch = sum(value_at(disk, "type") == "SCRATCH" for disk in list_at(plan.overrides, "disks"))
    if (shape := plan.machine.hardware.shape) and not shape.local_ssd_gib:
        check_local_ssds(plan.machine.hardware, scratch, plan.machine.waivers, at.overrides["disks"])


def check_with_provider(plan: TemplatePlan, settings: Mapping[str, object], at: At) -> None:
    if any(map(is_bare, plan.subnets)) and not plan.region_of_subnets(settings):
        plan.machine.waivers.doubt(
            at.subnet if is_bare(plan.nics[0].subnet) else at.extra_nics,
            Rule.SUBNET_REGION,
            "the provider cannot find a subnet by name without a region; set `zones`, or write the subnet as "
            "regions/REGION/subnetworks/NAME",
        )


def _check_links(args: GcpInstanceTemplateArgs, region: str | None, at: At) -> None:
    links = [
        (args.get("network"), "networks", at.network),
        (args.get("subnet"), "subnetworks", at.subnet),
        (args.get("placement_policy"), "resourcePolicies", at.placement_policy),
        *((nic["subnet"], "subnetworks", at.extra_nics[n].subnet) for n, nic in enumerate(args.get("extra_nics", []))),
    ]
    for link, collection, link_at in links:
        if link is not None:
            check_link(link, collection, region, link_at)


def _extra_disk(args: ExtraDiskArgs, machine: Machine, at: At) -> Disk:
    kind = extra_disk_type(machine.hardware, args.get("type", machine.disk_type), machine.waivers, at.type)
    return Disk(kind, at.size_gib.within(args["size_gib"], 4, LARGEST_DISK_GIB, Rule.DISK_SIZE))


def _service_account(args: GcpInstanceTemplateArgs, machine: Machine, at: At) -> Text | None:
    if "service_account" in args:
        return at.service_account.checked(args["service_account"], service_account_email)
    # The vGPU driver of a fractional GPU authenticates the VM, so that VM needs an account.
    return "default" if machine.hardware.gpu_fraction < 1 else None


def _metadata(args: GcpInstanceTemplateArgs, boot: Boot, at: At) -> Json:
    metadata: Json = dict(args.get("metadata", {}))
    check_metadata(metadata, at.metadata)
    fix = "anyone who may view the template can read it, so fetch it from Secret Manager"
    warn_of_plain_secrets(metadata, at.metadata, fix)
    warn_of_plain_secrets(args.get("startup_script"), at.startup_script, fix)
    if boot.startup_script is not None:
        if "startup-script" in metadata:
            at.metadata["startup-script"].error(Rule.METADATA, "gpufleet writes this key; move it to `startupScript`")
        check_metadata_size(boot.startup_script, at.startup_script)
        metadata["startup-script"] = boot.startup_script
    return metadata
