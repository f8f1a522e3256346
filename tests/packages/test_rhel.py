"""The image scripts under the real dnf and rpm, on stand-in packages that are excluded as image-builder leaves them."""

import contextlib
import subprocess

import pytest
import yaml

from tests.packages.guest import Guest, compile_module

ON_THE_IMAGE = ["glibc", "kubelet"]
STREAMS = {"open": ("open", "nvidia-open"), "proprietary": ("dkms", "cuda-drivers")}


def build(folder, name, version, *tags, script=""):
    header = [f"Name: {name}", f"Version: {version}", "Release: 1", "Summary: a stand-in", "License: none", *tags]
    folder.mkdir(parents=True, exist_ok=True)
    (spec := folder / "spec").write_text("\n".join([*header, "%description", "%files", "%posttrans", script, ""]))
    macros = {"_topdir": folder / "work", "_rpmdir": folder, "_build_name_fmt": f"{name}-{version}.rpm"}
    defined = [f"--define={key} {value}" for key, value in macros.items()]
    subprocess.run(["rpmbuild", "-bb", "--target=noarch", *defined, spec], check=True, capture_output=True)


def build_kernel(folder, version):
    build(folder, "kernel-core", version)
    build(folder, "kernel-devel", version, script="touch /opt/headers")
    build(folder, "kernel-devel-matched", version, f"Requires: kernel-core = {version}, kernel-devel = {version}")


def repository(name, url, enabled=1):
    return f"[{name}]\nname={name}\nbaseurl=https://{url}\nenabled={enabled}\n"


def stream(name, package):
    data = {"name": "nvidia-driver", "stream": name, "version": 1, "context": "a", "arch": "noarch"}
    about = {"summary": "a", "description": "a", "license": {"module": ["none"]}}
    return {"document": "modulemd", "version": 2, "data": {**data, **about, "artifacts": {"rpms": [package]}}}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Point release 5 is current, with the kernels 5 and 6. Release 4 and its kernel are only in the vault."""
    top = tmp_path_factory.mktemp("served")
    base, crb, epel = top / "pub/rocky/base", top / "pub/rocky/crb", top / "pub/epel"
    for name in ON_THE_IMAGE:
        build(top / "image", name, "1", "Provides: /bin/sh")
        build(base, name, "2", "Provides: /bin/sh")
    build_kernel(base, "5")
    build_kernel(base, "6")
    build(crb, "build-helper", "1")
    build(epel / "packages", "dkms", "1", "Requires: glibc = 2, build-helper, kernel-devel-matched")
    enable = f"echo '{repository('epel', 'dl.fedoraproject.org/pub/epel/packages')}' >/etc/yum.repos.d/epel.repo"
    build(epel, "epel-release", "1", script=enable)
    folders = [base, crb, epel / "packages"]
    for major in 9, 10:
        (epel / f"epel-release-latest-{major}.noarch.rpm").symlink_to("epel-release-1.rpm")
        vault = [top / f"vault/rocky/{major}.4/{name}/x86_64/os" for name in ("BaseOS", "AppStream")]
        vault[0].mkdir(parents=True)
        build_kernel(vault[1], "4")
        cuda, streams = top / f"compute/cuda/repos/rhel{major}/x86_64", []
        build(cuda, "nvidia-container-toolkit", "1")
        for version in "580.1", "595.1":
            for modules, (suffix, name) in STREAMS.items():
                build(cuda, name, version, "Requires: dkms", script=compile_module(version, modules))
                streams.append(stream(f"{version[:3]}-{suffix}", f"{name}-0:{version}-1.noarch"))
        if major == 9:
            (cuda / "modules.yaml").write_text(yaml.safe_dump_all(streams, explicit_start=True, explicit_end=True))
        url = f"developer.download.nvidia.com/{cuda.relative_to(top)}"
        (cuda / f"cuda-rhel{major}.repo").write_text(repository("cuda", url))
        folders += [*vault, cuda]
    for folder in folders:
        subprocess.run(["createrepo_c", folder], check=True, capture_output=True)
    return top


@pytest.fixture
def boot(served, tmp_path):
    with contextlib.ExitStack() as guests:

        def boot(release="9.5", system="rocky", has_epel=True):
            major, minor = release.split(".")
            identity = f'ID={system}\nID_LIKE="rhel fedora"\nVERSION_ID={release}\nPLATFORM_ID=platform:el{major}\n'
            rocky = "dl.rockylinux.org/pub/rocky"
            files = {
                "etc/os-release": identity,
                "etc/rpm/macros": "%_dbpath /var/lib/rpm\n",
                "etc/dnf/vars/releasever": major,
                "etc/dnf/dnf.conf": "[main]\nbest=1\ngpgcheck=0\nplugins=0\nsslcacert=/authority\n",
                "etc/yum.repos.d/rocky.repo": repository("base", f"{rocky}/base")
                + repository("crb", f"{rocky}/crb", 0),
            }
            guest = Guest(tmp_path, served, f"{minor}-1.noarch", files)
            guests.callback(guest.downloads.close)
            kernel = next(served.rglob(f"kernel-core-{minor}.rpm")).relative_to(served)
            guest.output(
                f"rpm -i /served/image/*.rpm /served/{kernel}" + " /served/pub/epel/epel-release-1.rpm" * has_epel
            )
            guest.output("""echo "exclude=$(rpm -qa --qf '%{NAME} ')" >>/etc/dnf/dnf.conf""")
            return guest

        yield boot


@pytest.mark.parametrize(
    ("image", "modules"),
    [
        ({}, "open"),
        ({}, "proprietary"),
        ({"has_epel": False}, "open"),
        ({"release": "9.4"}, "open"),
        ({"release": "10.5"}, "open"),
        ({"release": "10.4"}, "proprietary"),
    ],
)
def test_the_branch_is_installed_and_the_kernel_kubernetes_and_the_excludes_stay(boot, image, modules):
    guest = boot(**image)
    settings = guest.output("cat /etc/dnf/dnf.conf")
    guest.output(f"bash /scripts/install_nvidia.sh 580 {modules}")
    versions = guest.output("rpm -q --qf '%{VERSION} ' glibc kubelet kernel-core").split()
    assert versions == ["2", "1", guest.output("uname -r")[0]]
    assert guest.output("cat /opt/module.version") == "580.1\n" and guest.output("cat /etc/dnf/dnf.conf") == settings


def test_the_excludes_would_stop_a_plain_install(boot):
    assert "filtered out by exclude" in boot().run("dnf -y --enablerepo=crb install dkms").stderr


@pytest.mark.parametrize(
    ("image", "before", "said"),
    [
        ({}, "touch /opt/compiler-fails", "did not compile"),
        ({"system": "rhel", "release": "9.4"}, "true", "register the builder"),
    ],
)
def test_a_failure_is_named(boot, image, before, said):
    done = boot(**image).run(f"{before}; bash /scripts/install_nvidia.sh 580 open")
    assert done.returncode == 1 and said in done.stderr


def test_the_next_boot_makes_a_new_iscsi_name(boot):
    guest = boot()
    guest.write({"etc/iscsi/initiatorname.iscsi": "InitiatorName=iqn.a", "etc/sudoers.d/90-cloud-init-users": ""})
    guest.output("bash /scripts/clean_guest.sh builder delete")
    assert guest.output("ls /etc/iscsi") == ""
