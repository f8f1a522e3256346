"""Lists, patches and deletes objects in the management cluster and in the workload cluster."""

import base64
import json
import os
import re
import ssl
import tempfile
import urllib.parse
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from gpufleet.steward.objects import Json

_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Api:
    """One API server, and the login for it."""

    url: str
    tls: ssl.SSLContext
    token: str | None = None

    @classmethod
    def of_this_pod(cls) -> "Api":
        """Returns the cluster that this Pod runs in. The kubelet rotates the token, so call this for each pass."""
        host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
        address = f"[{host}]" if ":" in host else host
        tls = _trusting((_ACCOUNT / "ca.crt").read_text())
        return cls(f"https://{address}:{port}", tls, (_ACCOUNT / "token").read_text())

    @classmethod
    def from_kubeconfig(cls, path: Path) -> "Api":
        """Reads a kubeconfig as Cluster API writes it: one cluster and one user, with each field on a line."""
        fields = dict(re.findall(r"^ +([a-z-]+): (\S+)$", path.read_text(), re.MULTILINE))
        tls = _trusting(base64.b64decode(fields["certificate-authority-data"]).decode())
        # The ssl module takes a client's key only from a file.
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            for name in "client-certificate-data", "client-key-data":
                file.write(base64.b64decode(fields[name]))
            tls.load_cert_chain(file.name)
        return cls(fields["server"], tls)

    def get(self, path: str) -> Json:
        """Returns the object at a path."""
        return self._request("GET", path)

    def items(self, path: str, **query: str) -> list[Json]:
        """Returns the objects of a collection."""
        return list(self.get(f"{path}?{urllib.parse.urlencode(query)}")["items"])

    def patch(self, path: str, body: Json) -> None:
        """Merges `body` into an object, by RFC 7386."""
        self._request("PATCH", path, body)

    def delete(self, path: str) -> None:
        """Starts to delete an object, and does not wait."""
        self._request("DELETE", path)

    def _request(self, method: str, path: str, body: Json | None = None) -> Json:
        request = urllib.request.Request(self.url + path, method=method)
        if self.token:
            request.add_header("Authorization", f"Bearer {self.token}")
        if body:
            request.add_header("Content-Type", "application/merge-patch+json")
            request.data = json.dumps(body).encode()
        with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS, context=self.tls) as response:
            return dict(json.load(response))


def _trusting(authority: str) -> ssl.SSLContext:
    """Returns a context that checks a server's name and certificate against this authority alone."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.load_verify_locations(cadata=authority)
    return tls
