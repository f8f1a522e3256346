"""Arguments for the NVIDIA driver and for sharing GPUs."""

from enum import StrEnum
from typing import NotRequired, TypedDict

from gpufleet.checks.credentials import CredentialsArgs


class DriverSource(StrEnum):
    """Where a node's NVIDIA driver comes from."""

    OPERATOR = "operator"
    IMAGE = "image"
    NONE = "none"


class DriverArgs(TypedDict):
    """The NVIDIA driver of a cluster's GPU nodes."""

    source: NotRequired[DriverSource]
    """`operator` (default) builds it on each node, `image` uses the node image's, and `none` installs no GPU
    Operator at all."""
    version: NotRequired[str]
    """The operator's driver version. Default: a pinned release of the 580 branch."""
    repository: NotRequired[str]
    """The registry path that holds your own `driver` image, which vGPU needs. Default: NVIDIA's."""
    repository_credentials: NotRequired[CredentialsArgs]
    """Credentials with the `username` and `password` that pull from `repository`. Default: none."""
    license_credentials: NotRequired[CredentialsArgs]
    """Credentials with the `token` of a vGPU licence. Default: none."""
    signed: NotRequired[bool]
    """States that the driver's kernel modules are signed, which Secure Boot needs. Default: false."""


class PoolDriverArgs(TypedDict):
    """The NVIDIA driver of one pool. All else about it is as in the cluster's `driver`."""

    version: str
    """The version that this pool's new nodes get. Running nodes keep theirs."""


class SharingArgs(TypedDict):
    """How Pods share a pool's GPUs. In every way, they ask for `nvidia.com/gpu`."""

    time_slices: NotRequired[int]
    """How many Pods take turns on each GPU or MIG instance, with no memory isolation. Default: 1."""
    mps: NotRequired[int]
    """How many Pods run side by side on each GPU under CUDA MPS, each with an equal share of its memory. Default: 1."""
    mig_profile: NotRequired[str]
    """Splits every GPU into isolated instances of this profile, such as `1g.5gb`. Default: none."""
