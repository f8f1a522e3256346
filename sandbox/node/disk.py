"""Makes the guest's disks, once: Debian with cloud-init, with and without containerd and the sandbox's Kubernetes."""

import hashlib
import json
import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from sandbox import tools
from sandbox.archives import tar
from sandbox.steps import SandboxError, run_step

CONTAINER_IMAGE = "localhost/busybox:static"
NGINX_IMAGE = "localhost/nginx:debian"
BUILT, STOCK = "built-disk", "stock-disk"
OVERLAY = Path(__file__).parent / "overlay"
# Each program that this machine needs, with its Debian package.
_HOST_PROGRAMS = {
    "qemu-system-x86_64": "qemu-system-x86",
    "debootstrap": "debootstrap",
    "mke2fs": "e2fsprogs",
    "socat": "socat",
    "apt-ftparchive": "apt-utils",
    "gpg": "gpg",
    "gpg-agent": "gpg-agent",
}
_PACKAGES = (
    "busybox-static cloud-init conntrack containerd containernetworking-plugins dbus iproute2 iptables kmod "
    "e2fsprogs mdadm nginx openssh-server sudo "
    # debootstrap does not follow cloud-init's dependency on the last of these.
    "linux-image-cloud-amd64 socat systemd-sysv udev python3-cffi-backend"
)
_SERVICES = ("systemd-networkd", "kubelet", "import-image", "test-shell")


def install() -> Path:
    """A folder with the two disks, `vmlinuz`, `initrd.img`, `busybox` and `containerd.deb`."""
    _install_host_programs()
    overlay = b"".join(file.read_bytes() for file in sorted(OVERLAY.rglob("*")) if file.is_file())
    return tools.once("node", Path(__file__).read_bytes() + overlay + bytes(tools.KUBERNETES.install()), _build)


def _install_host_programs() -> None:
    if not (missing := [package for program, package in _HOST_PROGRAMS.items() if not shutil.which(program)]):
        return
    command = ["apt-get", "install", "-y", "--no-install-recommends", *missing]
    if os.geteuid() or not shutil.which("apt-get"):
        raise SandboxError(f"some programs are missing; on Debian or Ubuntu, run `sudo {' '.join(command)}`")
    run_step("listing packages", ["apt-get", "update"])
    run_step(f"installing {', '.join(missing)}", command)


def _build(target: Path) -> None:
    if os.geteuid():
        raise SandboxError("debootstrap needs root to make the guest's disk; run this as root, or in a container")
    (root := target / "root").mkdir(parents=True)
    bootstrap = ["debootstrap", "--variant=minbase", f"--include={_PACKAGES.replace(' ', ',')}", "bookworm", str(root)]
    run_step("installing Debian for the guest", bootstrap)
    shutil.copytree(OVERLAY, root, dirs_exist_ok=True)
    for program in "kubeadm", "kubelet":
        shutil.copy(tools.KUBERNETES.install() / "bin" / program, root / "usr/bin")
    busybox = (root / "bin/busybox").read_bytes()
    (root / "opt/busybox.tar").write_bytes(_container_image(CONTAINER_IMAGE, {"busybox": busybox}))
    (root / "opt/nginx.tar").write_bytes(_container_image(NGINX_IMAGE, {"bin/chroot": busybox, **_nginx_files(root)}))
    run_step("keeping nginx to its image", ["chroot", str(root), "dpkg", "--purge", "nginx", "nginx-common"])
    run_step("enabling its services", ["chroot", str(root), "systemctl", "enable", *_SERVICES])
    for name in "vmlinuz", "initrd.img", "bin/busybox":
        shutil.copy(root / name, target)
    _write_disk(root, target / BUILT)
    _make_stock(root, target)
    _write_disk(root, target / STOCK)
    shutil.rmtree(root)


def _nginx_files(root: Path) -> dict[str, bytes]:
    """Returns Debian's nginx and the libraries that it loads, by their paths."""
    program = "/usr/sbin/nginx"
    libraries = subprocess.check_output(["chroot", root, "ldd", program], text=True)
    paths = [program, *re.findall(r"/\S+", libraries)]
    return {path.lstrip("/"): subprocess.check_output(["chroot", root, "cat", path]) for path in paths}


def _write_disk(root: Path, disk: Path) -> None:
    run_step(f"writing {disk.name}", ["mke2fs", "-t", "ext4", "-d", str(root), str(disk), "4G"])


def _make_stock(root: Path, target: Path) -> None:
    """Takes out all that image-builder would have added, and keeps containerd's package for a repository."""
    shutil.copy(next(root.glob("var/cache/apt/archives/containerd_*.deb")), target / "containerd.deb")
    for command in ["systemctl", "disable", "kubelet", "import-image"], ["dpkg", "--purge", "containerd"]:
        run_step("making a stock image", ["chroot", str(root), *command])
    built_in = "usr/bin/kubeadm usr/bin/kubelet etc/systemd/system/kubelet.service etc/sysctl.d/kubernetes.conf"
    for path in built_in.split():
        (root / path).unlink()
    # The guest can reach no archive of Debian's, so it need not try.
    (root / "etc/apt/sources.list").write_text("")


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


def _container_image(name: str, files: Mapping[str, bytes]) -> bytes:
    """In the form of `docker save`."""
    config, layer = image_parts(files)
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
    return tar({"layer.tar": layer, "config.json": config, "manifest.json": json.dumps(manifest).encode()})
