"""Hosts, URLs and address ranges as people write them."""

import ipaddress
import re
from dataclasses import dataclass

from gpufleet.checks.names import is_dns_name
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.values.wording import quoted

_URL = re.compile(r"(?P<scheme>https?)://(?P<host>[-\w.]+)(:(?P<port>[0-9]{1,5}))?(?P<path>/[-\w./~]*)?", re.ASCII)
_LONGEST_URL = 512


@dataclass(frozen=True)
class Url:
    scheme: str
    host: str
    port: str | None
    path: str

    @property
    def authority(self) -> str:
        return f"{self.host}:{self.port}" if self.port else self.host

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}{self.path}"


def parse_url(text: str, at: At, *, example: str) -> Url | None:
    """A URL that needs no quoting anywhere. What was written may hold a password, so no message repeats it."""
    if "@" in text:
        at.reject(Rule.URL, "a URL is stored in clear text, and must not hold a login; remove it")
        return None
    found = _URL.fullmatch(text.strip()) if len(text) <= _LONGEST_URL else None
    if not found or not is_host(found["host"].lower().removesuffix(".")) or not 0 < int(found["port"] or 1) < 2**16:
        at.reject(Rule.URL, f"expected a URL with its scheme and no query, like {example}")
        return None
    return Url(found["scheme"], found["host"].lower(), found["port"], found["path"] or "")


def address_in(text: str) -> ipaddress.IPv4Address | None:
    try:
        return ipaddress.IPv4Address(text)
    except ValueError:
        return None


def is_host(text: str) -> bool:
    """Whether this is a DNS name or an IPv4 address. Digits and dots alone are taken for an address."""
    return address_in(text) is not None if re.fullmatch(r"[0-9.]+", text) else is_dns_name(text)


def ipv4_range(text: str, at: At) -> ipaddress.IPv4Network | None:
    try:
        written = ipaddress.IPv4Interface(text.strip())
    except ValueError:
        at.reject(Rule.CIDR, f"{quoted(text)} is not an IPv4 range; write it like 10.10.0.0/20")
        return None
    if written.ip != written.network.network_address:
        at.reject(Rule.CIDR, f"{written} does not start its range; write {written.network}, or {written.ip}/32")
    return written.network


def is_ipv6(text: str) -> bool:
    try:
        return not ipaddress.IPv6Address(text).scope_id
    except ValueError:
        return False
