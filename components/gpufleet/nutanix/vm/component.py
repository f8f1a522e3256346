from typing import Any

import pulumi

from gpufleet.inputs.accept import accept
from gpufleet.inputs.extras import CloudError
from gpufleet.inputs.problems import At
from gpufleet.inputs.trees import Json
from gpufleet.nutanix.endpoint import PrismEndpoint
from gpufleet.nutanix.live import check_live
from gpufleet.nutanix.placement import find_placement
from gpufleet.nutanix.prism.client import Prism
from gpufleet.nutanix.prism.lookup import Lookup, UnknownNameError
from gpufleet.nutanix.provider import child_options, sdk
from gpufleet.nutanix.vm.args import NutanixVmArgs
from gpufleet.nutanix.vm.inputs import vm_inputs
from gpufleet.nutanix.vm.plan import VmPlan, prepare_vm


class NutanixVm(pulumi.ComponentResource):
    """One AHV virtual machine with passthrough or virtual GPUs."""

    uuid: pulumi.Output[str]
    """The VM's UUID."""

    def __init__(self, name: str, args: NutanixVmArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        plan, opts = accept(
            name, args, opts, NutanixVmArgs, prepare_vm, lambda plan: check_live(plan.demands), live_by_default=True
        )
        super().__init__("gpufleet:index:NutanixVm", name, None, opts)
        ids = _ids_of(plan)
        subnets: list[object] = [ids["subnets"][index] for index in range(len(plan.machine.subnets))]
        options = child_options(self, name, plan.prism)
        # A replacement needs the cards that the old VM holds.
        options.delete_before_replace = True
        # cloud-init runs once, and the provider would replace the VM, disk and all, to run it again.
        options.ignore_changes = ["guestCustomizations"]
        options.additional_secret_outputs = ["guestCustomizations"]
        inputs = vm_inputs(plan, ids["element"], subnets, ids["image"], ids["gpus"])
        self.uuid = sdk().VirtualMachineV2(name, opts=options, **inputs).id
        self.register_outputs({"uuid": self.uuid})


def _ids_of(plan: VmPlan) -> pulumi.Output[Json]:
    """The provider takes only ids, and silently ignores a GPU's name."""
    machine = plan.machine

    def find(known: Json, at: At) -> Any:
        try:
            with Prism(PrismEndpoint(**known.pop("prism"))) as prism:
                return vars(find_placement(Lookup(prism), gpu=machine.gpu, **known))
        except CloudError as error:
            can_wait = pulumi.runtime.is_dry_run() and not isinstance(error, UnknownNameError)
            (at.warn if can_wait else at.error)("lookup", f"the VM's names could not be looked up: {error}")
            return pulumi.UNKNOWN

    names = {"element": machine.prism_element, "subnets": list(machine.subnets), "image": machine.image}
    found = plan.at.checked(pulumi.Output.from_input({"prism": plan.prism.fields, **names}), find)
    # The ids are no secret, though the password that found them is.
    return pulumi.Output.unsecret(found)
