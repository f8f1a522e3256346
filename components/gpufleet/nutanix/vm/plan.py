"""A checked VM."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gpufleet.checks.report import At
from gpufleet.checks.rules import Lifted, Rule
from gpufleet.checks.waivers import Waivers, allowed_rules
from gpufleet.nutanix.endpoint import PrismEndpoint, resolve_endpoint
from gpufleet.nutanix.machine import LARGEST_DISK_GIB, Machine, check_built_in_driver, resolve_machine
from gpufleet.nutanix.provider import sdk
from gpufleet.nutanix.vm.args import NutanixVmArgs
from gpufleet.sections.overrides import check_keys, in_sdk_spelling
from gpufleet.values.outputs import TextInput
from gpufleet.values.trees import Json
from gpufleet.values.wording import quoted

# AHV has 256 SCSI slots, and the boot disk takes one.
_MOST_DATA_DISKS = 255


@dataclass(frozen=True)
class VmPlan:
    name: str
    prism: PrismEndpoint
    machine: Machine
    user_data: TextInput | None
    data_disks_gib: Sequence[int]
    protected: bool
    overrides: Json
    waivers: Waivers


def plan_vm(name: str, args: NutanixVmArgs, at: At) -> VmPlan:
    if not re.fullmatch(r"\w[\w .-]{0,79}", name):
        at.error(
            Rule.NAME, f"{quoted(name)} is not a VM name; use at most 80 letters, digits, spaces, '.', '-' and '_'"
        )
    disks = args.get("data_disks", [])
    if len(disks) > _MOST_DATA_DISKS:
        at.data_disks.error(Rule.MACHINE_SIZE, f"a VM takes at most {_MOST_DATA_DISKS}; use fewer, larger ones")
    if overrides := args.get("overrides", {}):
        check_keys(overrides, "VirtualMachineV2", sdk, at.overrides)
    allowed = allowed_rules(args.get("allow", []), [Lifted.VMS, Lifted.NUTANIX_VM], at.allow)
    machine, waivers = resolve_machine(args, at), Waivers(allowed)
    check_built_in_driver(machine, waivers, Rule.VM_DRIVER, at)
    prism = resolve_endpoint(args["prism"], at.prism)
    if not prism.insecure and Rule.UNVERIFIED_TLS not in allowed:
        at.prism.error(
            Rule.UNVERIFIED_TLS,
            "pulumi-nutanix never checks Prism's certificate, so anyone on the path to Prism could take this login; "
            "if you trust that path, set `allow: [unverified-tls]` on the VM",
        )
    return VmPlan(
        name=name,
        prism=prism,
        machine=machine,
        user_data=args.get("user_data"),
        data_disks_gib=[
            at.data_disks[index].size_gib.within(disk["size_gib"], 1, LARGEST_DISK_GIB, Rule.MACHINE_SIZE)
            for index, disk in enumerate(disks)
        ],
        protected=args.get("deletion_protection", True),
        overrides=in_sdk_spelling(overrides),
        waivers=waivers,
    )
