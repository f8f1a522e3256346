"""Arguments of `GcpInstanceTemplate`."""

from enum import StrEnum
from typing import Any, NotRequired, TypedDict

from gpufleet.checks.entry_args import EntryArgs
from gpufleet.checks.references import Referable
from gpufleet.gcp.args import GcpVmArgs
from gpufleet.values.outputs import TextInput


class TerminationAction(StrEnum):
    """What happens to a VM that is preempted, or that reaches its time limit."""

    STOP = "stop"
    DELETE = "delete"


class NicType(StrEnum):
    """A kind of network interface."""

    GVNIC = "GVNIC"
    VIRTIO_NET = "VIRTIO_NET"
    IDPF = "IDPF"
    MRDMA = "MRDMA"
    IRDMA = "IRDMA"


class NicArgs(TypedDict):
    """A further network interface."""

    subnet: TextInput
    """Its subnet's name or self link."""
    type: NotRequired[NicType]
    """Default: what the machine series needs."""


class ExtraDiskArgs(TypedDict):
    """A blank disk that is deleted with its VM."""

    size_gib: int
    """Its size."""
    type: NotRequired[str]
    """Default: the boot disk's type."""


class GcpInstanceTemplateArgs(GcpVmArgs, EntryArgs):
    """A Compute Engine instance template with GPUs."""

    project: NotRequired[str]
    """Default: the provider's."""
    region: NotRequired[str]
    """Makes the template regional. Default: global."""
    reservation: NotRequired[str]
    """A specific reservation to consume, which `reservation-bound` needs. Default: none."""
    max_run_seconds: NotRequired[int]
    """A limit on each VM's life. Default: 7 days for `flex-start`, and otherwise none."""
    termination_action: NotRequired[TerminationAction]
    """Default: `delete` for `flex-start` and `reservation-bound`; `stop` for spot and time limits."""
    install_driver: NotRequired[bool]
    """Installs the NVIDIA driver at first boot. Default: only if gpufleet chose an image that has none."""
    startup_script: NotRequired[TextInput]
    """Runs at every boot, once the driver works. Default: none."""
    network: NotRequired[TextInput]
    """Default: the subnet's, or else `default`."""
    subnet: NotRequired[TextInput]
    """Default: the network's automatic one."""
    public_ip: NotRequired[bool]
    """Default: false."""
    extra_nics: NotRequired[list[NicArgs]]
    """Default: none."""
    extra_disks: NotRequired[list[ExtraDiskArgs]]
    """Default: none."""
    placement_policy: NotRequired[TextInput]
    """The name of a placement policy. Default: none."""
    service_account: NotRequired[TextInput]
    """The email of the VMs' identity. Default: none, or the project's default for a fractional GPU."""
    labels: NotRequired[dict[str, str]]
    """Labels of the VMs. Default: none."""
    tags: NotRequired[list[str]]
    """Network tags. A new template also gets `gpufleet-NAME`. Default: none."""
    metadata: NotRequired[dict[str, TextInput]]
    """Instance metadata. Default: none."""
    retain: NotRequired[bool]
    """Keeps a replaced or destroyed template, for groups in other stacks. Default: false."""
    overrides: NotRequired[dict[str, Any]]
    """An RFC 7386 merge into the inputs of the provider's resource. Default: none."""


class TemplateRef(Referable):
    """A GcpInstanceTemplate component."""
