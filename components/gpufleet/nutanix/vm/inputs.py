"""Renders a VM as the inputs of the provider's resource."""

import base64

import pulumi

from gpufleet.inputs.trees import Json
from gpufleet.nutanix.args import BootType
from gpufleet.nutanix.machine import GIB
from gpufleet.nutanix.vm.plan import VmPlan


def vm_inputs(plan: VmPlan, element: object, subnets: list[object], image: object, gpus: object) -> Json:
    """The provider spells nearly every block as a plural, and wraps it in a list."""
    machine = plan.machine
    disk = {
        "disk_size_bytes": machine.disk_gib * GIB,
        "data_sources": [{"references": [{"image_references": [{"image_ext_id": image}]}]}],
    }
    firmware: Json = {"uefi_boots": [{}]} if machine.boot_type is BootType.UEFI else {"legacy_boots": [{}]}
    inputs = {
        "name": plan.name,
        "clusters": [{"ext_id": element}],
        "num_sockets": machine.vcpu_sockets,
        "num_cores_per_socket": machine.vcpus_per_socket,
        "memory_size_bytes": machine.memory_gib * GIB,
        "boot_configs": [firmware],
        "disks": [{"disk_addresses": [{"bus_type": "SCSI", "index": 0}], "backing_infos": [{"vm_disks": [disk]}]}],
        "nics": [
            {"nic_network_info": {"virtual_ethernet_nic_network_info": {"subnets": [{"ext_id": subnet}]}}}
            for subnet in subnets
        ],
        "gpuses": gpus if machine.gpu else None,
    }
    if plan.user_data is not None:
        encoded = pulumi.Output.secret(plan.user_data).apply(lambda text: base64.b64encode(text.encode()).decode())
        cloud_init = {"cloud_init_scripts": [{"user_datas": [{"value": encoded}]}]}
        inputs["guest_customizations"] = [{"configs": [{"cloud_inits": [cloud_init]}]}]
    return inputs
