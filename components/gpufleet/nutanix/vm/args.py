"""Arguments of `NutanixVm`."""

from typing import Any, NotRequired, TypedDict

from gpufleet.checks.entry_args import EntryArgs
from gpufleet.nutanix.args import AhvMachineArgs, PrismArgs
from gpufleet.values.outputs import TextInput


class DataDiskArgs(TypedDict):
    """An empty disk, which is deleted with its VM."""

    size_gib: int
    """It can grow later, and never shrink."""


class NutanixVmArgs(AhvMachineArgs, EntryArgs):
    """One VM with GPUs."""

    prism: PrismArgs
    """The Prism Central that runs it."""
    user_data: NotRequired[TextInput]
    """cloud-init user data, kept as a secret. It runs only at first boot. Default: none."""
    data_disks: NotRequired[list[DataDiskArgs]]
    """SCSI disks 1, 2 and so on. A disk is known by its place, so add and remove only at the end. Default: none."""
    overrides: NotRequired[dict[str, Any]]
    """An RFC 7386 merge into the inputs of the provider's VirtualMachineV2. Default: none."""
    allow: NotRequired[list[str]]
    """Rules whose refusals become warnings, such as `vm-edit`. Default: none."""
    deletion_protection: NotRequired[bool]
    """Refuses to destroy, remove, rename or replace the VM. Default: true."""
    live_checks: NotRequired[bool]
    """Asks Prism about free GPUs and the live VM at preview. Names are looked up either way. Default: true."""
