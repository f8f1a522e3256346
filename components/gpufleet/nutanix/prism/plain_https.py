"""The two requests that Nutanix's clients do not make. This loads on first use, since urllib slows every start."""

import base64
import contextlib
import json
import ssl
import urllib.error
import urllib.request
from http.client import HTTPException

from gpufleet.nutanix.endpoint import PrismEndpoint
from gpufleet.values.trees import Json

FAULTS = (OSError, HTTPException)


def knock(endpoint: PrismEndpoint, timeout: float) -> None:
    """Sends no login. Any answer at all shows that the certificate passed."""
    with contextlib.suppress(urllib.error.HTTPError):
        _open(endpoint, urllib.request.Request(endpoint.url, method="HEAD"), timeout)


def post(endpoint: PrismEndpoint, login: tuple[str, str], path: str, body: Json, timeout: float) -> bytes:
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"{endpoint.url}{path}", json.dumps(body).encode(), headers)
    encoded = base64.b64encode(":".join(login).encode("latin-1")).decode()
    request.add_unredirected_header("Authorization", f"Basic {encoded}")
    return _open(endpoint, request, timeout)


def _open(endpoint: PrismEndpoint, request: urllib.request.Request, timeout: float) -> bytes:
    tls = ssl.create_default_context(cadata=endpoint.ca_bundle)
    if endpoint.insecure:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    with urllib.request.urlopen(request, timeout=timeout, context=tls) as response:
        return bytes(response.read())
