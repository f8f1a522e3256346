"""Arguments of `NutanixImage`."""

from typing import NotRequired, TypedDict

from gpufleet.checks.credentials import CredentialsArgs
from gpufleet.checks.entry_args import EntryArgs
from gpufleet.nutanix.args import AhvMachineArgs, KernelModules, PrismArgs


class BuildStepArgs(TypedDict):
    """One step of a build, run as root. Give exactly one of `run`, `script`, `upload` and `nvidiaDriver`."""

    run: NotRequired[str]
    """Shell commands, which stop at the first failure."""
    script: NotRequired[str]
    """The path of a local script."""
    upload: NotRequired[str]
    """The path of a local file to copy in."""
    to: NotRequired[str]
    """The absolute path that `upload` is copied to."""
    nvidia_driver: NotRequired[int]
    """A driver branch, such as 580. Installs it with the container toolkit, reboots, and checks `nvidia-smi`."""
    kernel_modules: NotRequired[KernelModules]
    """For `nvidiaDriver`. Default: `proprietary` if the builder's GPU needs them, and otherwise `open`."""


class SshArgs(TypedDict):
    """How to log in to the builder."""

    credentials: NotRequired[CredentialsArgs]
    """The `username` of an account with passwordless sudo, and its `password` or `privateKey`; with neither,
    your SSH agent is used. Default: an account and key that exist only for the build."""
    port: NotRequired[int]
    """Default: 22."""
    timeout_seconds: NotRequired[int]
    """How long the builder may take to get an address and accept a login. Default: 1200."""


class BuildArgs(TypedDict):
    """How to turn the source image into a new one."""

    steps: NotRequired[list[BuildStepArgs]]
    """Run in order. Default: none."""
    user_data: NotRequired[str]
    """cloud-init user data for the builder. Default: none."""
    ssh: NotRequired[SshArgs]
    """How to log in."""
    timeout_seconds: NotRequired[int]
    """A limit on the whole build. Default: 7200."""
    keep_source_image: NotRequired[bool]
    """Keeps the image that was imported from `url` to build on. Default: false."""


class NutanixImageArgs(AhvMachineArgs, EntryArgs):
    """An image: imported from `url`, or with `build`, made on a VM that the machine keys describe."""

    prism: PrismArgs
    """The Prism Central that stores it."""
    kubernetes_version: NotRequired[str]
    """The version that the image holds. It goes into the name, and a cluster needs it. Default: none."""
    os: NotRequired[str]
    """The system that the image holds, such as `ubuntu-24.04`, for pools that use it.
    Default: from its source's name."""
    url: NotRequired[str]
    """A disk image for Prism to download. A build may start from `image` or `imageRef` instead."""
    checksum: NotRequired[str]
    """The SHA-256 or SHA-1 of `url`, in hex. An import needs it."""
    build: NotRequired[BuildArgs]
    """Default: import `url` as it is."""
    retain: NotRequired[bool]
    """Keeps a replaced or destroyed image, since nodes may still need it. Default: true."""
    live_checks: NotRequired[bool]
    """Asks Prism about the builder's names and GPUs at preview. Default: true."""
