"""An OpenID Connect provider on loopback, after OpenID Connect Discovery 1.0 and RFC 7515 to 7519."""

import base64
import json
import time
from pathlib import Path

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding

from sandbox.pki import issue_certificates, new_key
from sandbox.web import Request, Response, Server


class IdentityProvider:
    def __init__(self, folder: Path) -> None:
        certificates, self._key = issue_certificates(folder), new_key()
        self._server = Server(self._answer, certificates)
        self.url, self.authority = self._server.url, certificates.authority.read_text()

    def token(self, **claims: object) -> str:
        parts = {"alg": "RS256"}, {"iss": self.url, "exp": int(time.time()) + 3600, **claims}
        signed = ".".join(_encoded(json.dumps(part).encode()) for part in parts)
        return f"{signed}.{_encoded(self._key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256()))}"

    def close(self) -> None:
        self._server.close()

    def _answer(self, request: Request) -> Response:
        if request.path == "/.well-known/openid-configuration":
            return Response({"issuer": self.url, "jwks_uri": f"{self.url}/keys"})
        public = self._key.public_key().public_numbers()
        numbers = {"n": _encoded(public.n.to_bytes(self._key.key_size // 8)), "e": _encoded(public.e.to_bytes(3))}
        return Response({"keys": [{"kty": "RSA", "alg": "RS256", "use": "sig", **numbers}]})


def _encoded(content: bytes) -> str:
    return base64.urlsafe_b64encode(content).rstrip(b"=").decode()
