"""A scratch folder as a guest's root, with no network and nothing of this machine writable."""

import shutil
import subprocess
from pathlib import Path

from sandbox import namespaces, tools

_BASE_FILES = {
    "etc/os-release": 'ID=ubuntu\nVERSION_ID="24.04"\n',
    "etc/machine-id": "0123456789abcdef\n",
    "etc/ssh/ssh_host_ecdsa_key": "a host key\n",
    "etc/sudoers.d/90-cloud-init-users": "",
    "root/.bash_history": "",
    "tmp/.keep": "",
    "var/log/commands": "",
}
# The programs that a real guest would have, and that need root, a network or hardware. Each logs its call.
_STAND_INS = {
    **dict.fromkeys(("apt-get", "apt-mark", "cloud-init", "curl", "dpkg", "nvidia-ctk", "userdel", "usermod"), ""),
    "apt-cache": "case $2 in *pinning*) ;; *) echo 'Candidate: 1' ;; esac",
    "modinfo": """[ "$4" = version ] && echo 580.95.05 || echo 'Dual MIT/GPL'""",
    "systemctl": '[ "$1" != reboot ] || touch /run/reboot',
    "nvidia-smi": (
        "grep -q 'apt-get .*install.*nvidia' /var/log/commands && [ -e /run/gpu ] && [ -e /run/rebooted ] "
        "&& echo 'GPU 0: NVIDIA A40'"
    ),
}


class Jail:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._bwrap = tools.BUBBLEWRAP.install() / "bin/bwrap"

    def reset(self, *, has_gpu: bool) -> None:
        shutil.rmtree(self.root, ignore_errors=True)
        logged = {
            f"opt/bin/{name}": f'#!/bin/sh\necho {name} "$@" >>/var/log/commands\n{rest}\n'
            for name, rest in _STAND_INS.items()
        }
        files = _BASE_FILES | logged | {"opt/bin/sudo": '#!/bin/sh\nshift\nexec "$@"\n'}
        namespaces.lay_out(self.root, files | {"run/gpu" if has_gpu else "run/.keep": ""})

    def run(self, command: str) -> subprocess.Popen[bytes]:
        system = [part for name in ("/usr", "/bin", "/lib", "/lib64") for part in ("--ro-bind-try", name, name)]
        confinement = ["--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--bind", str(self.root), "/"]
        return subprocess.Popen(
            [str(self._bwrap), *confinement, *system, "--dev", "/dev", "--chdir", "/root", "/bin/sh", "-c", command],
            env={"PATH": "/opt/bin:/usr/bin:/bin", "HOME": "/root"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
        )

    def files(self) -> dict[str, bytes]:
        return {f"/{path.relative_to(self.root)}": path.read_bytes() for path in self.root.rglob("*") if path.is_file()}
