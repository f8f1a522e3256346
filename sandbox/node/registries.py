"""Registries for the guest to pull from, after the OCI distribution specification and Docker's token protocol."""

import base64
import hashlib
import json
import secrets
from pathlib import Path

from sandbox import tools
from sandbox.node import disk, metadata
from sandbox.pki import issue_certificates
from sandbox.web import Proxy, Request, Response, Server

# The guest finds the first two on its own loopback. It can reach the others only through the proxy.
PRIVATE, MIRROR = "registry.near.invalid:5000", "mirror.near.invalid:5001"
PUBLIC, GOOGLES = "public.invalid", "us-central1-docker.pkg.dev"
PROXY_URL = "http://proxy.near.invalid:3128"
DETECTOR = "node-problem-detector"
"""Under this name each registry has that program, and the few others that its start script needs."""
_SHELL_PROGRAMS = ("sh", "cat", "date", "sed")
_OCI = "application/vnd.oci.image"


class Registries:
    """Each serves one image under any name but `DETECTOR`. Its file /served-by holds the registry's host."""

    def __init__(self, folder: Path, username: str, password: str) -> None:
        hosts = (PRIVATE, MIRROR, PUBLIC, GOOGLES)
        certificates = issue_certificates(folder, hosts=[host.partition(":")[0] for host in hosts])
        self.authority = certificates.authority.read_text()
        self._login, self._vms_token, self._bearer = (
            _basic(username, password),
            secrets.token_hex(),
            secrets.token_hex(),
        )
        busybox = (disk.install() / "busybox").read_bytes()
        self._images = {host: _image({"busybox": busybox, "served-by": host.encode()}) for host in hosts}
        detector = (tools.PROBLEM_DETECTOR.install() / "bin" / DETECTOR).read_bytes()
        self._detector = _image({DETECTOR: detector, **{f"bin/{name}": busybox for name in _SHELL_PROGRAMS}})
        self._servers = {
            _port(PRIVATE): Server(self._behind_login, certificates),
            _port(MIRROR): Server(self._behind_login, certificates),
            _port(PROXY_URL): Proxy(self._far_away, certificates),
            metadata.PORT: Server(lambda request: metadata.answer(request, self._vms_token), None),
        }

    @property
    def forwards(self) -> dict[int, int]:
        return {port: server.server_port for port, server in self._servers.items()}

    def close(self) -> None:
        for server in self._servers.values():
            server.close()

    def _behind_login(self, request: Request) -> Response:
        is_known = request.headers["Authorization"] == self._login
        return self._serve(request) if is_known else Response({}, 401, {"WWW-Authenticate": 'Basic realm="registry"'})

    def _far_away(self, request: Request) -> Response:
        given = request.headers["Authorization"]
        if request.headers["Host"] != GOOGLES or given == f"Bearer {self._bearer}":
            return self._serve(request)
        if request.path == "/v2/token" and given == _basic("oauth2accesstoken", self._vms_token):
            return Response({"token": self._bearer})
        return Response({}, 401, {"WWW-Authenticate": f'Bearer realm="https://{GOOGLES}/v2/token"'})

    def _serve(self, request: Request) -> Response:
        is_detector = request.path.startswith(f"/v2/{DETECTOR}/")
        manifest, *blobs = self._detector if is_detector else self._images[request.headers["Host"]]
        if "/manifests/" in request.path:
            headers = {"Content-Type": f"{_OCI}.manifest.v1+json", "Docker-Content-Digest": _digest(manifest)}
            return Response(manifest, 200, headers)
        return next((Response(blob) for blob in blobs if request.path.endswith(_digest(blob))), Response({}, 404))


def _image(files: dict[str, bytes]) -> list[bytes]:
    """Its manifest, and then its blobs."""
    config, layer = disk.image_parts(files)

    def described(kind: str, blob: bytes) -> dict[str, object]:
        return {"mediaType": f"{_OCI}.{kind}", "digest": _digest(blob), "size": len(blob)}

    parts = {"config": described("config.v1+json", config), "layers": [described("layer.v1.tar", layer)]}
    return [json.dumps({"schemaVersion": 2, "mediaType": f"{_OCI}.manifest.v1+json", **parts}).encode(), config, layer]


def _basic(username: str, password: str) -> str:
    return f"Basic {base64.b64encode(f'{username}:{password}'.encode()).decode()}"


def _digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def _port(address: str) -> int:
    return int(address.rpartition(":")[2])
