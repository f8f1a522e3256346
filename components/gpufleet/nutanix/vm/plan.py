"""A checked VM."""

import re
from dataclasses import dataclass

from gpufleet.inputs.later import TextInput
from gpufleet.inputs.problems import At
from gpufleet.inputs.wording import quoted
from gpufleet.nutanix.demand import ONE, Demand
from gpufleet.nutanix.endpoint import PrismEndpoint, resolve_endpoint
from gpufleet.nutanix.machine import Machine, resolve_machine
from gpufleet.nutanix.vm.args import NutanixVmArgs


@dataclass(frozen=True)
class VmPlan:
    name: str
    prism: PrismEndpoint
    machine: Machine
    user_data: TextInput | None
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
