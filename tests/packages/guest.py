"""A scratch root in which this machine's own package managers run, with every download from a loopback server."""

import subprocess
from pathlib import Path

from gpufleet.nutanix import image
from sandbox import namespaces
from sandbox.pki import issue_certificates
from sandbox.web import Proxy, Response

SCRIPTS = Path(image.__file__).parent / "scripts"
HOSTS = ["developer.download.nvidia.com", "archive.ubuntu.com", "dl.fedoraproject.org", "dl.rockylinux.org"]
_SHARED = {name: Path(name) for name in ("/usr/share", "/etc/alternatives")}


def compile_module(version, modules):
    """A stand-in driver's install script. Like DKMS's, it succeeds whether or not it made a module."""
    licence = "Dual MIT/GPL" if modules == "open" else "NVIDIA"
    record = f"echo {version} >/opt/module.version; echo '{licence}' >/opt/module.license"
    return f"if [ -e /opt/headers ] && [ ! -e /opt/compiler-fails ]; then {record}; fi"


class Guest:
    def __init__(self, folder, served, kernel, files):
        """`served` holds the repositories, each at the path of its URL."""
        self.root, self._served = folder / "root", served
        certificates = issue_certificates(folder / "pki", hosts=HOSTS)
        self.downloads = Proxy(self._answer, certificates)
        programs = {
            "uname": f"echo {kernel}",
            "modinfo": 'cat "/opt/module.$4"',
            "sleep": "/bin/sleep 0.2",
            **dict.fromkeys(("cloud-init", "containerd", "userdel", "nvidia-ctk"), 'echo "$0 $*" >>/opt/calls'),
        }
        self.write({f"opt/bin/{name}": f"#!/bin/sh\n{body}\n" for name, body in programs.items()})
        accounts = {"etc/passwd": "root:x:0:0::/root:/bin/sh\n", "etc/group": "root:x:0:\n"}
        folders = {f"{name}/.keep": "" for name in ("tmp", "root", "run/lock", "var/tmp", "var/log")}
        self.write({"authority": certificates.authority.read_text(), **accounts, **folders, **files})

    def write(self, files):
        namespaces.lay_out(self.root, files)

    def run(self, script):
        read_only = {**namespaces.SYSTEM, **_SHARED, "/scripts": SCRIPTS, "/served": self._served}
        command = namespaces.confined(["/bin/bash", "-ec", script], read_only, {"/": self.root}, network=True)
        variables = {"PATH": "/opt/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root", "CURL_CA_BUNDLE": "/authority"}
        return subprocess.run(command, env=variables | self.downloads.variables, capture_output=True, text=True)

    def output(self, script):
        done = self.run(script)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def _answer(self, request):
        file = self._served / request.path.lstrip("/")
        return Response(file.read_bytes()) if file.is_file() else Response(b"", 404)
