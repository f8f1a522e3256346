"""Renders a VM as the inputs of the provider's resource."""

import base64
from dataclasses import dataclass

from gpufleet.checks.references import Links
from gpufleet.nutanix.args import BootType
from gpufleet.nutanix.machine import GIB
from gpufleet.nutanix.vm.plan import VmPlan
from gpufleet.values.outputs import Text, is_output, when_known
from gpufleet.values.trees import Json, map_leaves, merged

# This is Prism's default. The provider takes an empty boot block only while its fields are computed.
_BOOT_ORDER = ("CDROM", "DISK", "NETWORK")


@dataclass(frozen=True)
class FromPrism:
    """A part of the VM's `Placement`, which only Prism can supply."""

    field: str
    index: int | None = None


@dataclass(frozen=True)
class Secret:
    value: object


@dataclass(frozen=True)
class RenderedVm:
    image: Text
    """The name or UUID to look up."""
    inputs: Json
    """Some of its leaves are `FromPrism` or `Secret`, which the component turns into Outputs."""
    before_overrides: Json


def render_vm(plan: VmPlan, links: Links) -> RenderedVm:
    """The provider spells nearly every block as a plural, and wraps it in a list."""
    machine = plan.machine
    subnets = [FromPrism("subnets", index) for index in range(len(machine.subnets))]
    disk = {
        "disk_size_bytes": machine.disk_gib * GIB,
        "data_sources": [{"references": [{"image_references": [{"image_ext_id": FromPrism("image")}]}]}],
    }
    disks = [disk, *({"disk_size_bytes": size * GIB} for size in plan.data_disks_gib)]
    order = {"boot_orders": list(_BOOT_ORDER)}
    firmware = {"uefi_boots" if machine.boot_type is BootType.UEFI else "legacy_boots": [order]}
    inputs = {
        "name": plan.name,
        "clusters": [{"ext_id": FromPrism("element")}],
        "num_sockets": machine.vcpu_sockets,
        "num_cores_per_socket": machine.vcpus_per_socket,
        "memory_size_bytes": machine.memory_gib * GIB,
        "boot_configs": [firmware],
        "disks": [
            {"disk_addresses": [{"bus_type": "SCSI", "index": index}], "backing_infos": [{"vm_disks": [each]}]}
            for index, each in enumerate(disks)
        ],
        "nics": [
            {"nic_network_info": {"virtual_ethernet_nic_network_info": {"subnets": [{"ext_id": subnet}]}}}
            for subnet in subnets
        ],
        "gpuses": FromPrism("gpus") if machine.gpu else None,
        "projects": None if machine.project is None else [{"ext_id": FromPrism("project")}],
        "categories": [{"ext_id": FromPrism("categories", index)} for index in range(len(machine.categories))] or None,
    }
    if plan.user_data is not None:
        encoded = Secret(when_known(plan.user_data, lambda text: base64.b64encode(text.encode()).decode()))
        cloud_init = {"cloud_init_scripts": [{"user_datas": [{"value": encoded}]}]}
        inputs["guest_customizations"] = [{"configs": [{"cloud_inits": [cloud_init]}]}]
    overrides = dict(plan.overrides)
    if customization := overrides.get("guest_customizations"):
        overrides["guest_customizations"] = map_leaves(customization, _secret_if_text)
    return RenderedVm(machine.image_in(links), merged(inputs, overrides), inputs)


def _secret_if_text(leaf: object) -> object:
    """An answer file for Sysprep, for one, holds the administrator's password."""
    return Secret(leaf) if isinstance(leaf, str) or is_output(leaf) else leaf
