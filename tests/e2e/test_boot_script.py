"""A template's startup script under the real bash, curl and Python, with its downloads from a loopback server."""

import contextlib
import subprocess

import pytest

from sandbox import namespaces
from sandbox.pki import issue_certificates
from sandbox.web import Proxy, Response
from tests.samples import entry, valid

# Google's installer has no copy here. This one fails as often as it is told to, and then asks for a reboot.
INSTALLER = b"""
import pathlib, sys
runs = pathlib.Path("/run/installs")
runs.write_text(runs.read_text() + " ".join(sys.argv[1:]) + "\\n")
if runs.read_text().count("\\n") <= int(pathlib.Path("/run/failures").read_text()):
    sys.exit(100)
pathlib.Path("/run/stopping").touch()
"""
PROGRAMS = {
    "nvidia-smi": "[ -e /run/driver ]",
    "systemctl": "[ -e /run/stopping ] && echo stopping || echo running",
    "sleep": "",
}


class Vm:
    def __init__(self, folder):
        self.root, self.statuses, self.asked = folder / "root", [], []
        certificates = issue_certificates(folder / "pki", hosts=["storage.googleapis.com"])
        self.downloads = Proxy(self._answer, certificates)
        template = {"gpu": {"type": "v100"}, "startupScript": "echo ran >/run/user-script"}
        files = {
            "startup": entry(valid(gcpTemplates={"t": template}), "gcpTemplates").rendered.inputs["metadata"][
                "startup-script"
            ],
            "authority": certificates.authority.read_text(),
            "run/installs": "",
            "tmp/.keep": "",
            **{f"opt/bin/{name}": f"#!/bin/sh\n{body}\n" for name, body in PROGRAMS.items()},
        }
        namespaces.lay_out(self.root, files)

    def boot(self, failures=0):
        (self.root / "run/failures").write_text(str(failures))
        if (self.root / "run/stopping").exists():
            (self.root / "run/stopping").rename(self.root / "run/driver")
        command = namespaces.confined(["/startup"], namespaces.SYSTEM, {"/": self.root}, network=True)
        variables = {"PATH": "/opt/bin:/usr/bin:/bin", "CURL_CA_BUNDLE": "/authority", **self.downloads.variables}
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    def read(self, name):
        return (self.root / name).read_text() if (self.root / name).exists() else None

    def _answer(self, request):
        self.asked.append(request.path)
        status = self.statuses.pop(0) if self.statuses else 200
        return Response(INSTALLER if status == 200 else b"no", status)


@pytest.fixture
def vm(tmp_path):
    vm = Vm(tmp_path)
    with contextlib.closing(vm.downloads):
        yield vm


def test_it_outlasts_a_failed_download_a_failed_install_and_the_reboot(vm):
    vm.statuses = [404, 403]
    assert vm.boot(failures=2).returncode == 0
    assert vm.read("run/user-script") is None and vm.read("opt/gpufleet/driver-status") == "installing, attempt 5\n"
    assert vm.boot().returncode == 0
    assert (vm.read("opt/gpufleet/driver-status"), vm.read("run/user-script")) == ("ready\n", "ran\n")
    assert vm.asked == ["/compute-gpu-installation-us/installer/v1.9.1/cuda_installer.pyz"] * 3
    assert vm.read("run/installs") == "install_driver --installation-mode=binary --installation-branch=lts\n" * 3


@pytest.mark.parametrize(("statuses", "cause"), [([404] * 10, "needs Cloud NAT"), ([], "left no working driver")])
def test_a_failure_is_in_the_file_and_on_the_console_and_the_workload_never_starts(vm, statuses, cause):
    vm.statuses = list(statuses)
    done, status = vm.boot(failures=99), vm.read("opt/gpufleet/driver-status")
    assert done.returncode == 1 and status.startswith("failed after 10 attempts") and cause in status
    assert done.stderr.endswith(f"gpufleet: NVIDIA driver: {status}")
    assert vm.read("run/user-script") is None
