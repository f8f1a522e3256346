"""Arguments that describe a Compute Engine machine, in a pool or in a template."""

from enum import StrEnum
from typing import NotRequired, TypedDict

from gpufleet.capi.args import KubeletArgs
from gpufleet.values.outputs import TextInput


class Provisioning(StrEnum):
    """How a VM is bought."""

    STANDARD = "standard"
    SPOT = "spot"
    PREEMPTIBLE = "preemptible"
    FLEX_START = "flex-start"
    RESERVATION_BOUND = "reservation-bound"


class GcpGpuArgs(TypedDict):
    """The GPUs of one machine."""

    type: NotRequired[str]
    """Google's name, or a short form such as `l4`, `t4`, `a100` (40 GB), `a100-80gb` or `h100`. Default: the
    machine type's own GPU."""
    count: NotRequired[int]
    """Default: the machine type's own count, or else the smallest that is sold."""


class GcpBootDiskArgs(TypedDict):
    """A machine's boot disk."""

    type: NotRequired[str]
    """Default: `pd-balanced`, or `hyperdisk-balanced` where the series needs it."""
    size_gib: NotRequired[int]
    """Default: 100 with a GPU, and 50 without."""
    kms_key: NotRequired[TextInput]
    """The Cloud KMS key that encrypts it and any `extraDisks`, as `projects/P/locations/L/keyRings/R/cryptoKeys/K`.
    Default: a key of Google's."""


class CapacityArgs(TypedDict):
    """The shape of a machine type that is newer than the catalog."""

    vcpus: int
    """Its vCPUs."""
    memory_gib: float
    """Its memory."""
    gpus: NotRequired[int]
    """Its bundled GPUs. Default: 0."""


class ShieldedVmArgs(TypedDict):
    """Shielded VM options."""

    secure_boot: NotRequired[bool]
    """Needs a signed GPU driver. Default: false."""
    vtpm: NotRequired[bool]
    """Default: true."""
    integrity_monitoring: NotRequired[bool]
    """Default: the same as `vtpm`, which it needs."""


class GcpVmArgs(TypedDict):
    """A Compute Engine VM, in a cluster or in a template."""

    machine_type: NotRequired[str]
    """Default: derived from `gpu`, or else `e2-standard-4`."""
    gpu: NotRequired[GcpGpuArgs]
    """Default: the machine type's own GPUs, if it has any."""
    image: NotRequired[TextInput]
    """An image or family, as `projects/P/global/images/NAME`. A cluster's must hold its Kubernetes
    version, and its default is Google's stock image of `os`. A template's default is an Ubuntu image that
    suits the GPU."""
    zones: NotRequired[list[str]]
    """Where the machines run. A pool needs them; a template's are only checked. A control plane's default is
    the whole region."""
    provisioning: NotRequired[Provisioning]
    """Pools take `standard` (default), `spot` and `preemptible`; templates take all five."""
    boot_disk: NotRequired[GcpBootDiskArgs]
    """The boot disk."""
    local_ssds: NotRequired[int]
    """Unformatted local NVMe disks to add, on types that bundle none. Default: 0."""
    shielded_vm: NotRequired[ShieldedVmArgs]
    """Default: Google's settings for the image."""
    allow: NotRequired[list[str]]
    """Rules whose refusals become warnings, such as `zone`. Default: none."""
    capacity: NotRequired[CapacityArgs]
    """Describes a machine type that the catalog lacks, and lets it through. Default: from the catalog."""


class GcpMachineArgs(GcpVmArgs):
    """A machine of a cluster."""

    os: NotRequired[str]
    """The image's system, such as `ubuntu-24.04`, which decides the driver. With no `image`, the node boots
    Google's stock image of it, and installs containerd and Kubernetes. Default: from the image's name."""
    kubelet: NotRequired[KubeletArgs]
    """The kubelet's settings."""
    service_account: NotRequired[TextInput]
    """The email of this machine's identity. Default: the cluster's."""
    cloud_labels: NotRequired[dict[str, str]]
    """Google Cloud labels of the VM and its boot disk, as for billing. Default: none."""
    tags: NotRequired[list[str]]
    """Network tags. Default: none."""
    metadata: NotRequired[dict[str, str]]
    """Instance metadata, which any Pod on the node can read. Default: none."""
    local_ssd_mount: NotRequired[str]
    """A folder such as `/mnt/scratch`, where the local SSDs are mounted as one disk. Default: none."""
