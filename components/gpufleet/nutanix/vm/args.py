"""Arguments of `NutanixVm`."""

from typing import NotRequired

from gpufleet.inputs.later import TextInput
from gpufleet.nutanix.args import NutanixMachineArgs, PrismArgs


class NutanixVmArgs(NutanixMachineArgs):
    """One VM with GPUs."""

    prism: PrismArgs
    """The Prism Central that runs it."""
    user_data: NotRequired[TextInput]
    """cloud-init user data, kept as a secret. It runs at first boot, so later changes are ignored. Default: none."""
    live_checks: NotRequired[bool]
    """Asks Prism about free GPUs at preview. Names are looked up either way. Default: true."""
