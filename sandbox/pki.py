"""Throwaway certificates for servers on loopback."""

import ipaddress
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from sandbox.processes import LOOPBACK

_SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=True,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=True,
    encipher_only=False,
    decipher_only=False,
)


@dataclass(frozen=True)
class Certificates:
    """A folder with an authority's `ca.crt`, and a `tls.crt` and `tls.key` that it signed."""

    folder: Path

    @property
    def authority(self) -> Path:
        return self.folder / "ca.crt"

    @property
    def certificate(self) -> Path:
        return self.folder / "tls.crt"

    @property
    def key(self) -> Path:
        return self.folder / "tls.key"


def issue_certificates(
    folder: Path, authority: tuple[str, str] | None = None, hosts: Iterable[str] = ()
) -> Certificates:
    """Signed by the given PEM certificate and key, or else by a new authority."""
    ca_key: Any
    if authority:
        ca = x509.load_pem_x509_certificate(authority[0].encode())
        ca_key = serialization.load_pem_private_key(authority[1].encode(), None)
    else:
        ca_key = new_key()
        ca = (
            _draft("sandbox authority", _name("sandbox authority"), ca_key)
            .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
            .add_extension(_SIGNS_CERTIFICATES, critical=True)
            .sign(ca_key, hashes.SHA256())
        )
    key = new_key()
    names = x509.SubjectAlternativeName(
        [x509.IPAddress(ipaddress.ip_address(LOOPBACK)), *map(x509.DNSName, ["localhost", *hosts])]
    )
    leaf = (
        _draft("sandbox server", ca.subject, key)
        .add_extension(names, critical=False)
        .add_extension(_signed_by(ca), critical=False)
        .sign(ca_key, hashes.SHA256())
    )
    folder.mkdir(parents=True, exist_ok=True)
    certificates = Certificates(folder)
    certificates.authority.write_bytes(ca.public_bytes(serialization.Encoding.PEM))
    certificates.certificate.write_bytes(leaf.public_bytes(serialization.Encoding.PEM))
    certificates.key.write_text(key_pem(key))
    return certificates


def new_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(65537, 2048)


def key_pem(key: rsa.RSAPrivateKey) -> str:
    pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(pem, pkcs8, serialization.NoEncryption()).decode()


def _signed_by(ca: x509.Certificate) -> x509.AuthorityKeyIdentifier:
    identifier = ca.extensions.get_extension_for_class(x509.SubjectKeyIdentifier).value
    return x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(identifier)


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])


def _draft(subject: str, issuer: x509.Name, key: rsa.RSAPrivateKey) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return x509.CertificateBuilder(
        issuer,
        _name(subject),
        key.public_key(),
        x509.random_serial_number(),
        now - timedelta(hours=1),
        now + timedelta(days=365),
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
