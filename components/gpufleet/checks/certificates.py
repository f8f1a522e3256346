"""Certificate authorities, given as PEM text."""

import re
import ssl

from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")
# Cluster API's limit on one file of a node.
_LONGEST_FILE = 10_240


def check_certificates(text: str, at: At) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text)
    except (ssl.SSLError, TypeError, ValueError):
        at.reject(Rule.TLS, "this holds no certificate; give the PEM text itself, not a file's name")


def authority_file(text: str, at: At) -> str:
    """A bundle for a node. Only its certificates are kept, so that a comment is never read as a template."""
    if "PRIVATE KEY" in text:
        at.reject(Rule.SECRET, "this holds a private key, which would be stored in clear text; give only certificates")
    found = _CERTIFICATE.findall(text[: 10 * _LONGEST_FILE])
    bundle = "".join(f"{line.strip()}\n" for each in found for line in each.splitlines())
    if len(bundle) > _LONGEST_FILE:
        at.reject(Rule.LIMIT, f"a node's file holds {_LONGEST_FILE} characters; give only your own authority's chain")
    check_certificates(bundle, at)
    return bundle
