"""The image scripts under the real apt and dpkg, on stand-in packages that are held as image-builder leaves them."""

import contextlib
import subprocess

import pytest

from sandbox.namespaces import lay_out
from tests.packages.guest import Guest, compile_module

KERNEL = "6.8.0-50-generic"
CUDA = "compute/cuda/repos/ubuntu2404/x86_64"
ON_THE_IMAGE = ["libc6", "kubelet", "linux-image-generic"]


def build(folder, name, version, depends="", files=None, script=None):
    tree = folder.parent / "trees" / f"{name}-{version}"
    control = f"Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: none\nDescription: a stand-in\n"
    contents = {"DEBIAN/control": control + f"Depends: {depends}\n" * bool(depends), **(files or {})}
    lay_out(tree, contents | ({"DEBIAN/postinst": f"#!/bin/sh\n{script}\n"} if script else {}))
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["dpkg-deb", "--root-owner-group", "-b", tree, folder], check=True, capture_output=True)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    top = tmp_path_factory.mktemp("served")
    ubuntu, cuda = top / "ubuntu", top / CUDA
    for name in ON_THE_IMAGE:
        build(top / "image", name, "1")
        build(ubuntu, name, "2")
    build(ubuntu, "dkms", "1", "libc6 (= 2)")
    build(ubuntu, f"linux-headers-{KERNEL}", "1", files={"opt/headers": ""})
    source = f"deb [trusted=yes] https://developer.download.nvidia.com/{CUDA} /\n"
    build(cuda, "cuda-keyring", "1.1-1", files={"etc/apt/sources.list.d/cuda.list": source})
    build(cuda, "nvidia-container-toolkit", "1")
    drivers = [(ubuntu, "nvidia-driver-535-open", 535, "open"), (cuda, "cuda-drivers-535", 535, "proprietary")]
    drivers += [(cuda, "nvidia-open-580", 580, "open"), (cuda, "cuda-drivers-580", 580, "proprietary")]
    for branch in 580, 590, 595:
        pin = f"Package: nvidia-* cuda-drivers\nPin: version {branch}*\nPin-Priority: 1000\n"
        build(cuda, f"nvidia-driver-pinning-{branch}", f"{branch}", files={"etc/apt/preferences.d/nvidia": pin})
        build(cuda, "nvidia-modprobe", f"{branch}.1")
        drivers += [(cuda, "nvidia-open", branch, "open"), (cuda, "cuda-drivers", branch, "proprietary")]
    for folder, name, branch, modules in drivers:
        needs = f"dkms, nvidia-modprobe (>= {branch})"
        build(folder, name, f"{branch}.1", needs, script=compile_module(f"{branch}.1", modules))
    for folder in ubuntu, cuda:
        index = subprocess.run(["dpkg-scanpackages", "-m", "."], cwd=folder, check=True, capture_output=True)
        (folder / "Packages").write_bytes(index.stdout)
    return top


@pytest.fixture
def guest(served, tmp_path):
    folders = ["var/lib/dpkg/updates", "var/lib/dpkg/info", "var/log/apt", "var/cache/apt", "var/lib/apt/lists"]
    files = {
        "etc/os-release": "ID=ubuntu\nID_LIKE=debian\nVERSION_ID=24.04\n",
        "etc/debian_version": "",
        "etc/apt/sources.list": "deb [trusted=yes] https://archive.ubuntu.com/ubuntu /\n",
        "etc/apt/apt.conf.d/99": 'Acquire::https::CaInfo "/authority"; APT::Sandbox::User root; Dpkg::Use-Pty 0;\n',
        "var/lib/dpkg/status": "",
        **{f"{folder}/.keep": "" for folder in folders},
    }
    guest = Guest(tmp_path, served, KERNEL, files)
    with contextlib.closing(guest.downloads):
        guest.output(f"dpkg -i /served/image/*.deb; apt-mark hold {' '.join(ON_THE_IMAGE)}")
        yield guest


def versions(guest):
    return dict(line.split() for line in guest.output("dpkg-query -W").splitlines())


def held(guest):
    return guest.output("apt-mark showhold").split()


@pytest.mark.parametrize("modules", ["open", "proprietary"])
@pytest.mark.parametrize("branch", [535, 580, 590])
def test_the_branch_is_installed_and_the_kernel_kubernetes_and_the_holds_stay(guest, branch, modules):
    guest.output(f"bash /scripts/install_nvidia.sh {branch} {modules}")
    installed = versions(guest)
    assert [installed[name] for name in ON_THE_IMAGE] == ["2", "1", "1"] and held(guest) == sorted(ON_THE_IMAGE)
    assert guest.output("cat /opt/module.version") == f"{branch}.1\n"
    assert branch < 580 or installed["nvidia-modprobe"] == f"{branch}.1"
    assert "nvidia-ctk runtime configure" in guest.output("cat /opt/calls")


def test_the_holds_would_stop_a_plain_install(guest):
    assert "held broken packages" in guest.run("apt-get update; apt-get -y install dkms").stderr


def test_it_waits_for_another_holder_of_the_lock(guest):
    holder = "import fcntl, time; fcntl.lockf(f := open('/var/lib/dpkg/lock-frontend', 'w'), 2); print(); time.sleep(2)"
    guest.output(f'python3 -uc "{holder}" | {{ read; bash /scripts/install_nvidia.sh 580 open; }}')


@pytest.mark.parametrize(
    ("before", "branch", "said"),
    [("touch /opt/compiler-fails", 580, "did not compile"), ("true", 999, "no repository has the 999 driver")],
)
def test_a_failure_is_named_and_the_holds_come_back(guest, before, branch, said):
    done = guest.run(f"{before}; bash /scripts/install_nvidia.sh {branch} open")
    assert done.returncode == 1 and said in done.stderr and held(guest) == sorted(ON_THE_IMAGE)


def test_the_next_boot_makes_a_new_iscsi_name(guest):
    guest.write({"etc/iscsi/initiatorname.iscsi": "InitiatorName=iqn.a", "etc/sudoers.d/90-cloud-init-users": ""})
    guest.output("bash /scripts/clean_guest.sh builder delete")
    assert guest.output("cat /etc/iscsi/initiatorname.iscsi") == "GenerateName=yes\n"
