"""A real kube-apiserver on loopback, and a plain client for it."""

import base64
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import requests

from sandbox import tools
from sandbox.pki import Certificates
from sandbox.processes import LOOPBACK, Processes, free_port


@dataclass(frozen=True)
class Api:
    """A JSON API behind a bearer token."""

    url: str
    token: str
    authority: str

    def request(self, method: str, path: str, body: Any = None, content_type: str = "application/json") -> Any:
        with self._session() as session:
            return session.request(
                method, self.url + path, json=body, headers={"Content-Type": content_type}, timeout=60
            )

    def stream(self, path: str) -> Iterator[bytes]:
        """The lines of a response, as they arrive."""
        with self._session() as session:
            yield from filter(None, session.get(self.url + path, stream=True).iter_lines(chunk_size=None))

    def get(self, path: str) -> Any:
        """None for a 404."""
        response = self.request("GET", path)
        return None if response.status_code == 404 else _json(response)

    def create(self, path: str, body: Any) -> Any:
        return _json(self.request("POST", path, body))

    def patch(self, path: str, body: Any) -> Any:
        return _json(self.request("PATCH", path, body, "application/merge-patch+json"))

    def kubeconfig(self, context: str) -> dict[str, Any]:
        """With no current context, so that nothing can use it without naming it."""
        authority = base64.b64encode(Path(self.authority).read_bytes()).decode()
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": context, "cluster": {"server": self.url, "certificate-authority-data": authority}}],
            "users": [{"name": context, "user": {"token": self.token}}],
            "contexts": [{"name": context, "context": {"cluster": context, "user": context}}],
        }

    def own_kubeconfig(self) -> dict[str, Any]:
        """For the sandbox's own programs, which name no context."""
        return self.kubeconfig("own") | {"current-context": "own"}

    def _session(self) -> requests.Session:
        session = requests.Session()
        session.trust_env, session.verify = False, self.authority
        session.headers["Authorization"] = f"Bearer {self.token}"
        return session


def start_etcd(processes: Processes, folder: Path, certificates: Certificates) -> str:
    client, peer = (f"https://{LOOPBACK}:{free_port()}" for _ in range(2))
    flags: dict[str, object] = {
        "data-dir": folder / "etcd",
        "listen-client-urls": client,
        "advertise-client-urls": client,
        "listen-peer-urls": peer,
        "initial-advertise-peer-urls": peer,
        "initial-cluster": f"default={peer}",
        "unsafe-no-fsync": "true",
    }
    for side in "", "peer-":
        flags |= {
            f"{side}cert-file": certificates.certificate,
            f"{side}key-file": certificates.key,
            f"{side}trusted-ca-file": certificates.authority,
            f"{side}client-cert-auth": "true",
        }
    processes.start("etcd", tools.KUBERNETES.install() / "bin/etcd", flags)
    return client


@dataclass(frozen=True)
class ApiServers:
    """Starts API servers that share one etcd."""

    processes: Processes
    etcd: str
    etcd_certificates: Certificates

    def start(self, name: str, port: int, certificates: Certificates, own_flags: Mapping[str, str]) -> Api:
        api = Api(f"https://{LOOPBACK}:{port}", secrets.token_urlsafe(), str(certificates.authority))
        tokens = certificates.folder / "tokens.csv"
        tokens.write_text(f"{api.token},admin,admin,system:masters\n")
        flags = {
            "bind-address": LOOPBACK,
            "advertise-address": LOOPBACK,
            "secure-port": port,
            "endpoint-reconciler-type": "none",
            "etcd-servers": self.etcd,
            "etcd-prefix": f"/{name}-{secrets.token_hex(4)}",
            "etcd-cafile": self.etcd_certificates.authority,
            "etcd-certfile": self.etcd_certificates.certificate,
            "etcd-keyfile": self.etcd_certificates.key,
            "tls-cert-file": certificates.certificate,
            "tls-private-key-file": certificates.key,
            "client-ca-file": certificates.authority,
            "token-auth-file": tokens,
            "service-account-issuer": api.url,
            "service-account-key-file": certificates.key,
            "service-account-signing-key-file": certificates.key,
            "service-cluster-ip-range": "10.96.0.0/24",
            "allow-privileged": "true",
            **own_flags,
        }
        self.processes.start(name, tools.KUBERNETES.install() / "bin/kube-apiserver", flags)
        self.processes.wait_until_up(name, lambda: api.request("GET", "/readyz").ok)
        return api


def _json(response: Any) -> Any:
    if not response.ok:
        raise requests.HTTPError(f"{response.status_code} from {response.url}: {response.text}")
    return response.json()
