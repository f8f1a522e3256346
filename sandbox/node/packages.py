"""A signed apt repository in the layout of pkgs.k8s.io, with the sandbox's Kubernetes and Debian's containerd."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from sandbox import tools
from sandbox.node import disk
from sandbox.web import Request, Response, Server

URL = "http://mirror.near.invalid:8081/k8s"
_REPOSITORY = "/k8s/core:/stable:/v1.34/deb/"
_RENEWED_KEY = "/k8s/core:/stable:/v1.36/deb/Release.key"


class PackageRepository:
    def __init__(self, folder: Path, version: str) -> None:
        """It also has a later patch of each program, which does not work."""
        self._folder = folder
        self.asked: list[str] = []
        shutil.copy(disk.install() / "containerd.deb", folder)
        programs, unit = tools.KUBERNETES.install() / "bin", disk.OVERLAY / "etc/systemd/system/kubelet.service"
        self._build("kubeadm", version, {"usr/bin/kubeadm": programs / "kubeadm"})
        self._build("kubectl", version, {})
        self._build(
            "kubelet", version, {"usr/bin/kubelet": programs / "kubelet", "lib/systemd/system/kubelet.service": unit}
        )
        for name in "kubeadm", "kubectl", "kubelet":
            self._build(name, f"{version}9", {})
        for index, kind in ("Packages", "packages"), ("Release", "release"):
            (folder / index).write_bytes(subprocess.check_output(["apt-ftparchive", kind, "."], cwd=folder))
        self._sign()
        self._server = Server(self._answer, None)

    @property
    def forwards(self) -> dict[int, int]:
        return {8081: self._server.server_port}

    def close(self) -> None:
        self._server.close()

    def _build(self, name: str, version: str, files: Mapping[str, Path]) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            (root := Path(scratch, "root")).joinpath("DEBIAN").mkdir(parents=True)
            for path, source in files.items():
                (root / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(source, root / path)
            # Kubernetes' kubelet package brings the CNI's plugins. The guest has Debian's.
            if name == "kubelet":
                (root / "opt/cni").mkdir(parents=True)
                (root / "opt/cni/bin").symlink_to("/usr/lib/cni")
            fields = {"Package": name, "Version": f"{version}-1.1", "Architecture": "amd64", "Description": name}
            (root / "DEBIAN/control").write_text("".join(f"{key}: {value}\n" for key, value in fields.items()))
            subprocess.run(["dpkg-deb", "-Znone", "--build", root, self._folder], check=True, capture_output=True)

    def _sign(self) -> None:
        """Signs the repository as pkgs.k8s.io has an ended minor: its own copy of the key has expired since."""
        with tempfile.TemporaryDirectory() as home:

            def gpg(*arguments: str) -> str:
                command = ["gpg", "--homedir", home, "--batch", "--passphrase=", *arguments]
                return subprocess.run(command, cwd=self._folder, check=True, capture_output=True, text=True).stdout

            gpg("--faked-system-time=20240101T000000", "--quick-generate-key", "sandbox", "ed25519", "sign", "1y")
            gpg("--faked-system-time=20240601T000000", "--clearsign", "--output", "InRelease", "Release")
            (self._folder / "Release.key").write_text(gpg("--export", "--armor"))
            self.fingerprint: str = re.findall(r"[0-9A-F]{40}", gpg("--list-keys"))[0]
            gpg("--quick-set-expire", self.fingerprint, "2y")
            self.signing_key = gpg("--export", "--armor")

    def _answer(self, request: Request) -> Response:
        self.asked.append(request.path)
        if request.path == _RENEWED_KEY:
            return Response(self.signing_key.encode())
        file = self._folder / request.path.rpartition("/")[2]
        return (
            Response(file.read_bytes())
            if request.path.startswith(_REPOSITORY) and file.is_file()
            else Response({}, 404)
        )
