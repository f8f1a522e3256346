"""Arguments that Nutanix clusters, images and VMs share."""

from enum import StrEnum
from typing import NotRequired, TypedDict

from gpufleet.capi.args import KubeletArgs
from gpufleet.checks.credentials import CredentialsArgs
from gpufleet.checks.references import Referable
from gpufleet.values.outputs import TextInput


class GpuMode(StrEnum):
    """Whether a VM gets whole cards or shares of them."""

    PASSTHROUGH = "passthrough"
    VGPU = "vgpu"


class BootType(StrEnum):
    """A VM's firmware, which must suit its image."""

    LEGACY = "legacy"
    UEFI = "uefi"


class KernelModules(StrEnum):
    """The kind of NVIDIA's kernel modules. Cards before Turing need the proprietary ones, and Blackwell the open."""

    OPEN = "open"
    PROPRIETARY = "proprietary"


class ImageRef(Referable):
    """A NutanixImage component."""


class PrismArgs(TypedDict):
    """A Prism Central."""

    url: str
    """Such as `https://prism.example.com:9440`. The port defaults to 9440."""
    credentials: NotRequired[CredentialsArgs]
    """Credentials with a `username` and a `password`. Only an adopted cluster can go without."""
    ca_bundle: NotRequired[str]
    """The PEM certificates that Prism's is signed by. Default: the public authorities."""
    insecure: NotRequired[bool]
    """Skips the check of Prism's certificate. Default: false."""


class NutanixGpuArgs(TypedDict):
    """The GPUs of one VM. `gpufleet gpus nutanix` lists the choices."""

    name: NotRequired[str]
    """Prism's exact name for the card or vGPU profile, such as `Ampere 40`."""
    device_id: NotRequired[int]
    """The model's device id, in place of `name`."""
    count: NotRequired[int]
    """Default: 1."""
    mode: NotRequired[GpuMode]
    """Default: `passthrough`."""


class NutanixBootDiskArgs(TypedDict):
    """A VM's system disk."""

    size_gib: NotRequired[int]
    """Default: 40, or 100 for a GPU node."""


class LocationArgs(TypedDict):
    """Where machines run."""

    prism_element: NotRequired[TextInput]
    """The name or UUID of the Prism Element to run on. Every machine needs one."""
    subnets: NotRequired[list[TextInput]]
    """Names or UUIDs. Every machine needs at least one."""


class AhvMachineArgs(LocationArgs):
    """An AHV virtual machine: a node, an image's builder or a single VM."""

    image: NotRequired[TextInput]
    """A name or UUID. In a cluster, the image's name must contain the Kubernetes version."""
    image_ref: NotRequired[ImageRef]
    """An image of this stack, in place of `image`. In Python, the component itself."""
    gpu: NotRequired[NutanixGpuArgs]
    """Default: none."""
    boot_type: NotRequired[BootType]
    """Default: `legacy`, or `uefi` for a node."""
    vcpu_sockets: NotRequired[int]
    """Default: 2, or 4 for a GPU node."""
    vcpus_per_socket: NotRequired[int]
    """Default: 1."""
    memory_gib: NotRequired[int]
    """Default: 4, or 16 for a GPU node."""
    boot_disk: NotRequired[NutanixBootDiskArgs]
    """The system disk."""
    project: NotRequired[TextInput]
    """The name or UUID of the Prism project that the VM counts against. Default: none."""
    categories: NotRequired[dict[str, str]]
    """Categories that exist in Prism Central, as a value for each key. Default: none."""


class NutanixMachineArgs(AhvMachineArgs):
    """A machine of a cluster."""

    os: NotRequired[str]
    """The image's system, such as `ubuntu-24.04`, which decides the driver. Default: from the image's name."""
    kubelet: NotRequired[KubeletArgs]
    """The kubelet's settings."""
    allow: NotRequired[list[str]]
    """Rules whose refusals become warnings, such as `driver-image`. Default: none."""
