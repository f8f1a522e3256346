"""A checked VM, and the inputs of the provider's resource for it."""

import base64
import re
from dataclasses import dataclass

import pulumi

from gpufleet.inputs.problems import At
from gpufleet.inputs.trees import Json
from gpufleet.inputs.wording import quoted
from gpufleet.nutanix.args import BootType
from gpufleet.nutanix.demand import ONE, Demand
from gpufleet.nutanix.endpoint import PrismEndpoint, resolve_endpoint
from gpufleet.nutanix.machine import GIB, Machine, resolve_machine
from gpufleet.nutanix.vm.args import NutanixVmArgs


@dataclass(frozen=True)
class VmPlan:
    name: str
    prism: PrismEndpoint
    machine: Machine
    user_data: pulumi.Input[str] | None
    live_checks: bool
    at: At

    @property
    def demands(self) -> list[Demand]:
        return [Demand(self.name, self.prism, self.machine, ONE, re.escape(self.name), self.live_checks, self.at)]


def prepare_vm(name: str, args: NutanixVmArgs, at: At) -> VmPlan:
    if not re.fullmatch(r"\w[\w .-]{0,79}", name):
        at.error("name", f"{quoted(name)} is not a VM name; use at most 80 letters, digits, spaces, '.', '-' and '_'")
    prism = resolve_endpoint(args["prism"], at.prism)
    return VmPlan(name, prism, resolve_machine(args, at), args.get("user_data"), args.get("live_checks", True), at)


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
