"""Joins a node's local SSDs into one file system, and mounts it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from gpufleet.capi.node_setup import NodeSetup, node_file, node_script
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.gcp.args import GcpMachineArgs
from gpufleet.gcp.machine import LOCAL_SSD_GIB, Machine
from gpufleet.values.wording import quoted

_UNIT = "gpufleet-local-ssds.service"
_KUBELETS = "/var/lib/kubelet"
# A local SSD loses its data when the VM stops, and the node cannot do without what these hold.
_SYSTEM_FOLDER = re.compile(
    r"/(s?bin|boot|dev|etc|home|lib(64)?|proc|root|run|sys|usr|opt/cni|var/(run|lock|lib/(cloud|etcd)))(/.*)?"
    r"|/(opt|tmp|var(/lib|/log)?)"
)


@dataclass(frozen=True)
class LocalSsdMount:
    path: str
    size_gib: int

    @property
    def holds_pods(self) -> bool:
        """Whether it, and not the boot disk, is the node's ephemeral storage."""
        return self.path == _KUBELETS and bool(self.size_gib)

    @property
    def setup(self) -> NodeSetup:
        """A unit, since the disks are blank again after each stop of the VM."""
        script = node_script("mount-local-ssds.sh", Path(__file__).parent / "scripts")
        unit = (
            "[Unit]\nBefore=containerd.service kubelet.service\n\n"
            f"[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart={script['path']} {self.path}\n\n"
            "[Install]\nRequiredBy=containerd.service\n"
        )
        # A node that joined without its disks would fill the boot disk in their place.
        command = f"systemctl stop containerd && systemctl enable {_UNIT} && systemctl start containerd || exit 1"
        return NodeSetup([script, node_file(f"/etc/systemd/system/{_UNIT}", unit)], [command])


def resolve_mount(args: GcpMachineArgs, machine: Machine, at: At) -> LocalSsdMount | None:
    """None for a machine with no local SSD, which may have inherited the key."""
    if "local_ssd_mount" not in args:
        return None
    written = args["local_ssd_mount"].strip()
    path = PurePosixPath(written)
    if not re.fullmatch(r"/(?!/)[-\w./]{0,200}", written, re.ASCII) or ".." in path.parts:
        at.local_ssd_mount.reject(Rule.MOUNT, f"{quoted(written)} is not a plain, absolute path; write /mnt/scratch")
    elif len(path.parts) == 1 or _SYSTEM_FOLDER.fullmatch(str(path)):
        at.local_ssd_mount.reject(
            Rule.MOUNT, f"the system needs {path}; use a new folder, /var/lib/containerd or {_KUBELETS}"
        )
    shape = machine.hardware.shape
    size_gib = machine.local_ssds * LOCAL_SSD_GIB + (shape.local_ssd_gib if shape else 0)
    # Of a machine type that the catalog lacks, only the name can say that it comes with some.
    has_disks = size_gib or "lssd" in machine.hardware.machine_type
    return LocalSsdMount(str(path), size_gib) if has_disks else None


def check_mounted(args: GcpMachineArgs, mounts: Iterable[LocalSsdMount | None], at: At) -> None:
    """`args` are a machine's own keys, or `machineDefaults`, and `mounts` those of the machines that they are for."""
    if isinstance(args.get("local_ssd_mount"), str) and not any(mounts):
        at.local_ssd_mount.error(
            Rule.MOUNT, "there is no local SSD to mount; set `localSsds`, or a machine type that comes with some"
        )
