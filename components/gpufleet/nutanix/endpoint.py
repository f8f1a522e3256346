"""Where a Prism Central is, and how to log in to it."""

import re
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable
from urllib.parse import urlsplit

from gpufleet.checks.certificates import check_certificates
from gpufleet.checks.credentials import CredentialsArgs, Encrypted, require
from gpufleet.checks.names import is_dns_name
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.machines.differences import Hidden
from gpufleet.nutanix.args import PrismArgs
from gpufleet.values.outputs import TextInput
from gpufleet.values.trees import Json

_DEFAULT_PORT = 9440


@dataclass(frozen=True)
class PrismEndpoint:
    host: str
    port: int
    username: TextInput = field(repr=False)
    password: TextInput = field(repr=False)
    ca_bundle: str | None = None
    insecure: bool = False

    @property
    def url(self) -> str:
        return f"https://{self.host}:{self.port}"

    @property
    def fields(self) -> Json:
        """For passing through Pulumi. `PrismEndpoint(**fields)` brings it back."""
        return dict(vars(self))

    @property
    def settings(self) -> Json:
        """How Prism is reached, by the stack's keys and with the login hidden, for `diff` to compare."""
        login = Hidden((self.username, self.password))
        return {"credentials": login, "caBundle": Hidden(self.ca_bundle), "insecure": self.insecure}


@runtime_checkable
class OnPrism(Protocol):
    """The plan of any Nutanix entry."""

    @property
    def prism(self) -> PrismEndpoint: ...


def resolve_endpoint(args: PrismArgs, at: At, *, needs_login: bool = True) -> PrismEndpoint:
    host, port = _address(args["url"], at.url)
    if needs_login and "credentials" not in args:
        at.credentials.reject(Rule.REQUIRED, "this key is required; add it")
    unread: CredentialsArgs = {"username": Encrypted(), "password": Encrypted()}
    credentials = require(args.get("credentials", unread), at.credentials, "username", "password")
    if bundle := args.get("ca_bundle"):
        check_certificates(bundle, at.ca_bundle)
        if args.get("insecure"):
            at.insecure.error(Rule.TLS, "this would ignore `caBundle`; remove one of the two")
    return PrismEndpoint(
        host, port, credentials["username"], credentials["password"], bundle, args.get("insecure", False)
    )


def _address(url: str, at: At) -> tuple[str, int]:
    """Takes a bare host, or a whole address copied from a browser. The URL may hold a password: never quote it."""
    url = url.strip()
    try:
        parts = urlsplit(url if "://" in url else f"https://{url}")
        host, port = parts.hostname or "", parts.port or _DEFAULT_PORT
    except ValueError:
        at.reject(Rule.URL, "this is not a URL; write it like https://prism.example.com:9440")
        return "", _DEFAULT_PORT
    if "@" in url:
        at.reject(Rule.URL, "a URL must not hold a login; move it to `credentials`")
        return "", _DEFAULT_PORT
    if parts.scheme != "https" or not is_dns_name(host) or re.search(r"\s", url):
        at.reject(Rule.URL, "expected https and a DNS name or IPv4 address, like https://prism.example.com:9440")
    return host, port
