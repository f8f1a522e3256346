"""Makes the guest's disk, once: Debian with cloud-init and containerd, and the sandbox's kubeadm and kubelet."""

import hashlib
import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from sandbox import tools
from sandbox.archives import tar

CONTAINER_IMAGE = "localhost/busybox:static"
_OVERLAY = Path(__file__).parent / "overlay"
# Each program that this machine needs, with its Debian package.
_HOST_PROGRAMS = {
    "qemu-system-x86_64": "qemu-system-x86",
    "debootstrap": "debootstrap",
    "mke2fs": "e2fsprogs",
    "socat": "socat",
}
_PACKAGES = (
    "busybox-static cloud-init conntrack containerd containernetworking-plugins dbus iproute2 iptables kmod "
    "e2fsprogs mdadm openssh-server sudo "
    # debootstrap does not follow cloud-init's dependency on the last of these.
    "linux-image-cloud-amd64 socat systemd-sysv udev python3-cffi-backend"
)
_SERVICES = ("systemd-networkd", "kubelet", "import-image", "test-shell")


def install() -> Path:
    """A folder with `disk`, `vmlinuz`, `initrd.img` and `busybox`."""
    _install_host_programs()
    overlay = b"".join(file.read_bytes() for file in sorted(_OVERLAY.rglob("*")) if file.is_file())
    return tools.once("node", _PACKAGES.encode() + overlay + bytes(tools.KUBERNETES.install()), _build)


def _install_host_programs() -> None:
    if not (missing := [package for program, package in _HOST_PROGRAMS.items() if not shutil.which(program)]):
        return
    command = ["apt-get", "install", "-y", "--no-install-recommends", *missing]
    if os.geteuid() or not shutil.which("apt-get"):
        raise tools.SandboxError(f"some programs are missing; on Debian or Ubuntu, run `sudo {' '.join(command)}`")
    tools.run_with_progress("listing packages", ["apt-get", "update"])
    tools.run_with_progress(f"installing {', '.join(missing)}", command)


def _build(target: Path) -> None:
    if os.geteuid():
        raise tools.SandboxError("debootstrap needs root to make the guest's disk; run this as root, or in a container")
    (root := target / "root").mkdir(parents=True)
    bootstrap = ["debootstrap", "--variant=minbase", f"--include={_PACKAGES.replace(' ', ',')}", "bookworm", str(root)]
    tools.run_with_progress("installing Debian for the guest", bootstrap)
    shutil.copytree(_OVERLAY, root, dirs_exist_ok=True)
    for program in "kubeadm", "kubelet":
        shutil.copy(tools.KUBERNETES.install() / "bin" / program, root / "usr/bin")
    (root / "opt/busybox.tar").write_bytes(_container_image((root / "bin/busybox").read_bytes()))
    tools.run_with_progress("enabling its services", ["chroot", str(root), "systemctl", "enable", *_SERVICES])
    for name in "vmlinuz", "initrd.img", "bin/busybox":
        shutil.copy(root / name, target)
    tools.run_with_progress("writing its disk", ["mke2fs", "-t", "ext4", "-d", str(root), str(target / "disk"), "4G"])
    shutil.rmtree(root)


def image_parts(files: Mapping[str, bytes]) -> tuple[bytes, bytes]:
    """An image's config and its one layer. It sleeps unless it is given a command, so it serves as a pause image."""
    layer = tar(files)
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Entrypoint": ["/busybox", "sleep", "inf"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    return json.dumps(config).encode(), layer


def _container_image(busybox: bytes) -> bytes:
    """In the form of `docker save`."""
    config, layer = image_parts({"busybox": busybox})
    manifest = [{"Config": "config.json", "RepoTags": [CONTAINER_IMAGE], "Layers": ["layer.tar"]}]
    return tar({"layer.tar": layer, "config.json": config, "manifest.json": json.dumps(manifest).encode()})
