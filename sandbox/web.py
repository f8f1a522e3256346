"""A small JSON server over TLS on loopback, for the simulators."""

import json
import ssl
import sys
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from sandbox.pki import Certificates
from sandbox.processes import LOOPBACK


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: Mapping[str, str]
    headers: Message
    content: bytes

    @property
    def body(self) -> Any:
        return json.loads(self.content or b"{}")


@dataclass(frozen=True)
class Response:
    body: Any
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


class Server(ThreadingHTTPServer):
    def __init__(self, answer: Callable[[Request], Response], certificates: Certificates | None) -> None:
        """With no certificates, it speaks plain HTTP."""
        super().__init__((LOOPBACK, 0), _Handler)
        self.answer = answer
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) if certificates else None
        if self._tls and certificates:
            self._tls.load_cert_chain(certificates.certificate, certificates.key)
        self.url = f"{'https' if certificates else 'http'}://{LOOPBACK}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def finish_request(self, request: Any, client_address: Any) -> None:
        with self._tls.wrap_socket(request, server_side=True) if self._tls else request as secured:
            super().finish_request(secured, client_address)

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        # Clients hang up, and tests refuse our certificate on purpose.
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)


class Proxy(Server):
    """An HTTPS proxy that connects to no one: it answers in each host's place, as far as its certificate names it."""

    @property
    def variables(self) -> dict[str, str]:
        return dict.fromkeys(("HTTPS_PROXY", "https_proxy"), f"http://{LOOPBACK}:{self.server_port}")

    def finish_request(self, request: Any, client_address: Any) -> None:
        with request.makefile("rb", buffering=0) as head:
            while head.readline().strip():
                pass
        request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        super().finish_request(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def _serve(self) -> None:
        url = urlsplit(self.path)
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        response = self.server.answer(
            Request(self.command, unquote(url.path), dict(parse_qsl(url.query)), self.headers, content)
        )
        payload = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        self.send_response(response.status)
        for name, value in {"Content-Type": "application/json", **response.headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else payload)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_HEAD = _serve

    def log_message(self, format: str, *args: Any) -> None:
        pass
