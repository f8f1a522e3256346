"""A checked instance template, rendered as the inputs of the provider's resource."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from gpufleet.gcp.identities import SCOPES, service_account_email
from gpufleet.gcp.images import resolve_project
from gpufleet.gcp.links import check_link
from gpufleet.gcp.machine import LARGEST_DISK_GIB, Machine, known_disk_type, resolve_machine
from gpufleet.gcp.overrides import overridden, resolve_overrides
from gpufleet.gcp.places import check_sold_in, region_of, resolve_region, resolve_zones
from gpufleet.gcp.template.args import GcpInstanceTemplateArgs, NicType
from gpufleet.gcp.template.boot import Boot, resolve_boot
from gpufleet.gcp.template.scheduling import Scheduling, resolve_scheduling, scheduling_inputs
from gpufleet.inputs.later import Text
from gpufleet.inputs.names import check_name
from gpufleet.inputs.problems import At
from gpufleet.inputs.trees import Json, pruned
from gpufleet.inputs.wording import quoted

# The provider takes a prefix of 54 characters, and we end it with a hyphen.
_LONGEST_NAME = 53
_LOCAL_SSD = {"type": "SCRATCH", "disk_type": "local-ssd", "interface": "NVME", "disk_size_gb": 375}
_MOST_LABELS = 64
_LARGEST_METADATA_VALUE = 256 * 1024


@dataclass(frozen=True)
class TemplatePlan:
    name: str
    project: str | None
    region: str | None
    """Set only on a regional template."""
    zones: Sequence[str]
    machine: Machine
    image: Text
    scheduling: Scheduling
    retain: bool
    inputs: Json
    at: At

    def as_template(self) -> tuple["TemplatePlan", Text]:
        return self, self.name


@runtime_checkable
class TemplateRef(Protocol):
    """A GcpInstanceTemplate component."""

    def as_template(self) -> tuple[TemplatePlan, Text]:
        """The template, and the link that a group uses."""


def prepare_template(name: str, args: GcpInstanceTemplateArgs, at: At) -> TemplatePlan:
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
        at.warn("required", f"with no `gpu` or `machineType`, this is an {hardware.machine_type} with no GPU")
    zone_regions = {region_of(zone) for zone in zones}
    used_in = region or (zone_regions.pop() if len(zone_regions) == 1 else None)
    _check_links(args, used_in, at)
    inputs = {
        "name_prefix": f"{name}-",
        "project": project,
        # A global template needs a region only to find its subnets by name.
        "region": used_in if region or "subnet" in args else None,
        "machine_type": hardware.machine_type,
        # A template takes the accelerator's bare name, where an instance takes a URL.
        "guest_accelerators": hardware.accelerator and [{"type": hardware.accelerator, "count": hardware.gpu_count}],
        **scheduling_inputs(scheduling, machine),
        "disks": _disks(args, machine, boot, at),
        "resource_policies": args.get("placement_policy"),
        "service_account": _service_account(args, machine, at),
        "shielded_instance_config": machine.shielded
        and {
            "enable_secure_boot": machine.shielded.secure_boot,
            "enable_vtpm": machine.shielded.vtpm,
            "enable_integrity_monitoring": machine.shielded.integrity_monitoring,
        },
        "labels": _labels(args.get("labels", {}), at.labels),
        "tags": sorted({check_name(tag, at.tags[index], longest=63) for index, tag in enumerate(args.get("tags", []))}),
        "metadata": _metadata(args, boot, at),
    }
    inputs = pruned(inputs) | {"network_interfaces": _interfaces(args, machine, at)}
    return TemplatePlan(
        name=name,
        project=project,
        region=region,
        zones=list(zones),
        machine=machine,
        image=boot.image,
        scheduling=scheduling,
        retain=args.get("retain", False),
        inputs=overridden(inputs, resolve_overrides(args.get("overrides", {}), at.overrides)),
        at=at,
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


def _disks(args: GcpInstanceTemplateArgs, machine: Machine, boot: Boot, at: At) -> list[Json]:
    disks: list[Json] = [
        {"boot": True, "source_image": boot.image, "disk_type": machine.disk_type, "disk_size_gb": machine.disk_gib}
    ]
    series = machine.hardware.series
    for index, disk in enumerate(args.get("extra_disks", [])):
        disk_at = at.extra_disks[index]
        kind = known_disk_type(disk.get("type", machine.disk_type), machine.waivers, disk_at.type)
        if series.exact and kind.startswith("pd-") and kind not in series.boot_disks:
            message = f"{machine.hardware.machine_type} takes no {kind} disk; use {series.boot_disks[0]}"
            machine.waivers.refuse(disk_at.type, "disk-type", message)
        size = disk_at.size_gib.within(disk["size_gib"], 4, LARGEST_DISK_GIB, "disk-size")
        disks.append({"boot": False, "disk_type": kind, "disk_size_gb": size})
    return [{**disk, "auto_delete": True} for disk in [*disks, *[_LOCAL_SSD] * machine.local_ssds]]


def _interfaces(args: GcpInstanceTemplateArgs, machine: Machine, at: At) -> list[Json]:
    nic_type = machine.hardware.series.nic
    first = {
        "network": args.get("network", None if "subnet" in args else "default"),
        "subnetwork": args.get("subnet"),
        "nic_type": nic_type,
    }
    interfaces: list[Json] = [pruned(first) | ({"access_configs": [{}]} if args.get("public_ip") else {})]
    for index, nic in enumerate(args.get("extra_nics", [])):
        if nic_type and nic.get("type") is NicType.VIRTIO_NET:
            at.extra_nics[index].type.error("nic", f"{machine.hardware.machine_type} has no VirtIO; use {nic_type}")
        elif nic.get("type") is NicType.MRDMA and machine.hardware.series.exact and not machine.hardware.series.rdma:
            at.extra_nics[index].type.error("nic", f"{machine.hardware.machine_type} has no RDMA; leave `type` out")
        interfaces.append(
            pruned({"subnetwork": nic["subnet"], "nic_type": nic["type"].value if "type" in nic else nic_type})
        )
    return interfaces


def _service_account(args: GcpInstanceTemplateArgs, machine: Machine, at: At) -> Json | None:
    if "service_account" in args:
        return {"email": at.service_account.checked(args["service_account"], service_account_email), "scopes": SCOPES}
    # The vGPU driver of a fractional GPU authenticates the VM.
    return {"email": "default", "scopes": SCOPES} if machine.hardware.gpu_fraction < 1 else None


def _labels(labels: dict[str, str], at: At) -> dict[str, str]:
    if len(labels) > _MOST_LABELS:
        at.error("label", f"a VM takes at most {_MOST_LABELS} labels; remove some")
    for key, value in labels.items():
        if not key[:1].isalpha() or not all(re.fullmatch(r"[\w-]{0,63}", t) and t == t.lower() for t in (key, value)):
            at[key].error(
                "label",
                f"{quoted(f'{key}: {value}')} is not a Google label; use at most 63 lower-case letters, digits, "
                "'-' and '_' on each side, and start the key with a letter",
            )
    return labels


def _metadata(args: GcpInstanceTemplateArgs, boot: Boot, at: At) -> Json:
    metadata: Json = dict(args.get("metadata", {}))
    for key, value in metadata.items():
        if not re.fullmatch(r"[a-zA-Z0-9_-]{1,128}", key):
            at.metadata[key].error("metadata", "a metadata key takes at most 128 letters, digits, '-' and '_'")
        _check_metadata_size(value, at.metadata[key])
    if boot.startup_script is not None:
        if "startup-script" in metadata:
            at.metadata["startup-script"].error("metadata", "gpufleet writes this key; move it to `startupScript`")
        _check_metadata_size(boot.startup_script, at.startup_script)
        metadata["startup-script"] = boot.startup_script
    return metadata


def _check_metadata_size(value: object, at: At) -> None:
    if isinstance(value, str) and len(value.encode()) > _LARGEST_METADATA_VALUE:
        at.error("metadata", f"Google allows {_LARGEST_METADATA_VALUE // 1024} KiB; fetch the rest at boot")
