"""Arguments that Nutanix clusters, images and VMs share."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NotRequired, Protocol, TypedDict, runtime_checkable

from gpufleet.inputs.credentials import CredentialsArgs
from gpufleet.inputs.later import Text, TextInput
from gpufleet.inputs.names import Version


class GpuMode(StrEnum):
    """Whether a VM gets whole cards or shares of them."""

    PASSTHROUGH = "passthrough"
    VGPU = "vgpu"


class BootType(StrEnum):
    """A VM's firmware, which must suit its image."""

    LEGACY = "legacy"
    UEFI = "uefi"


@dataclass(frozen=True)
class OwnImage:
    name: Text
    uuid: Text
    kubernetes_version: Version | None


@runtime_checkable
class ImageRef(Protocol):
    """A NutanixImage component."""

    def as_image(self) -> OwnImage: ...


class PrismArgs(TypedDict):
    """A Prism Central."""

    url: str
    """Such as `https://prism.example.com:9440`. The port defaults to 9440."""
    credentials: CredentialsArgs
    """Credentials with a `username` and a `password`."""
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
    """Default: 40."""


class NutanixMachineArgs(TypedDict):
    """An AHV virtual machine."""

    prism_element: NotRequired[TextInput]
    """The name or UUID of the Prism Element to run on. Every machine needs one."""
    subnets: NotRequired[list[TextInput]]
    """Names or UUIDs. Every machine needs at least one."""
    image: NotRequired[TextInput]
    """A name or UUID. In a cluster, the image's name must contain the Kubernetes version."""
    image_ref: NotRequired[ImageRef]
    """An image of this stack, in place of `image`. In Python, the component itself."""
    gpu: NotRequired[NutanixGpuArgs]
    """Default: none."""
    boot_type: NotRequired[BootType]
    """Default: `legacy`."""
    vcpu_sockets: NotRequired[int]
    """Default: 2."""
    vcpus_per_socket: NotRequired[int]
    """Default: 1."""
    memory_gib: NotRequired[int]
    """Default: 4."""
    boot_disk: NotRequired[NutanixBootDiskArgs]
    """The system disk."""
