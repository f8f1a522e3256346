"""Installs containerd and Kubernetes while a node boots, for an image that has neither."""

import re
import shlex
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from gpufleet.capi.node_setup import NodeSetup, node_file, node_script
from gpufleet.checks.addresses import parse_url
from gpufleet.checks.names import Version
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule

_KUBERNETES = "https://pkgs.k8s.io"
# The key is fetched at boot, since its expiry is extended from time to time. Only this one of the file is trusted.
_KUBERNETES_FINGERPRINT = "DE15B14486CD377B9E876E1A234654DA9A296436"
_KEY_PATH = "/etc/apt/keyrings/gpufleet.asc"
_PUBLIC_KEY = re.compile(
    r"-----BEGIN PGP PUBLIC KEY BLOCK-----\n(?:[A-Z][a-z]+: .*\n)*"
    r"(?P<body>[A-Za-z0-9+/=\n]+)-----END PGP PUBLIC KEY BLOCK-----"
)
_LONGEST_KEY = 10_000
_NOTICE = timedelta(days=60)
# Both containerd 1 and 2 read version 2. NVIDIA's toolkit adds its runtime through `imports`.
CONTAINERD_CONFIG = """\
version = 2
imports = ["/etc/containerd/conf.d/*.toml"]

[plugins."io.containerd.grpc.v1.cri"]
cni.bin_dir = "/opt/cni/bin"
registry.config_path = "/etc/containerd/certs.d"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = true
"""
_KERNEL_SETTINGS = ("net.ipv4.ip_forward", "net.bridge.bridge-nf-call-iptables", "net.bridge.bridge-nf-call-ip6tables")


@dataclass(frozen=True)
class Packages:
    version: Version
    mirror: str
    signing_key: str | None

    @property
    def are_public(self) -> bool:
        return self.mirror == _KUBERNETES

    @property
    def repository(self) -> str:
        return f"{self.mirror}/core:/stable:/v1.{self.version.minor}/deb/"

    @property
    def setup(self) -> NodeSetup:
        script = node_script("install-kubernetes.sh")
        signer = _KEY_PATH if self.signing_key else f"{_KEY_PATH},{_KUBERNETES_FINGERPRINT}"
        files = [
            script,
            node_file("/etc/apt/sources.list.d/gpufleet.list", f"deb [signed-by={signer}] {self.repository} /\n"),
            *([node_file(_KEY_PATH, self.signing_key)] if self.signing_key else []),
            node_file("/etc/containerd/config.toml", CONTAINERD_CONFIG),
            node_file("/etc/modules-load.d/gpufleet.conf", "overlay\nbr_netfilter\n"),
            node_file("/etc/sysctl.d/90-gpufleet.conf", "".join(f"{name} = 1\n" for name in _KERNEL_SETTINGS)),
        ]
        command = shlex.join([script["path"], self.version.bare, f"{self.repository}Release.key", _KEY_PATH])
        return NodeSetup(files, [f"{command} || exit 1"])


def resolve_packages(version: Version, mirror: str | None, signing_key: str | None, at: At) -> Packages:
    """`at` is the cluster."""
    if version.suffix:
        at.kubernetes_version.error(
            Rule.VERSION, f"only releases have packages; use v{version.bare}, or set an `image`"
        )
    url = parse_url(mirror, at.package_mirror, example="https://packages.example.com/k8s") if mirror else None
    if signing_key is not None and not mirror:
        at.package_signing_key.error(Rule.PACKAGES, "Kubernetes' own key signs its packages; set `packageMirror` too")
    return Packages(
        version=version,
        mirror=str(url).rstrip("/") if url else _KUBERNETES,
        signing_key=_public_key(signing_key, at.package_signing_key) if signing_key is not None else None,
    )


def _public_key(text: str, at: At) -> str:
    """Without the armour's comments, so that they are never read as a template."""
    found = (
        _PUBLIC_KEY.search("\n".join(line.strip() for line in text.splitlines())) if len(text) <= _LONGEST_KEY else None
    )
    if "PRIVATE KEY" in text:
        at.error(Rule.SECRET, "this is a private key, which would be stored in clear text; give only the public one")
    elif not found:
        expected = f"the text that `gpg --export --armor` prints for one key, in at most {_LONGEST_KEY} characters"
        at.error(Rule.PACKAGES, f"expected {expected}")
    body = found["body"].strip() if found else ""
    key = f"-----BEGIN PGP PUBLIC KEY BLOCK-----\n\n{body}\n-----END PGP PUBLIC KEY BLOCK-----\n"
    _check_expiry(key, at)
    return key


def expiry_of(key: str) -> datetime | None:
    """Returns when an OpenPGP public key expires. None means never, or that the key cannot be judged."""
    # Few stacks have such a key, so the command line starts without this library.
    import pysequoia

    try:
        return pysequoia.Cert.from_bytes(key.encode()).expiration
    except RuntimeError:
        return None


def _check_expiry(key: str, at: At) -> None:
    """A node never fetches a newer copy of the user's own key, so nodes stop joining on the day that it expires."""
    if not (expiry := expiry_of(key)):
        return
    fix = "give its renewed copy, or remove this if Kubernetes' own key signs the mirror"
    if expiry <= datetime.now(UTC):
        at.error(Rule.PACKAGES, f"this key expired on {expiry.date()}, so no new node could install anything; {fix}")
    elif expiry <= datetime.now(UTC) + _NOTICE:
        at.warn(
            Rule.PACKAGES,
            f"this key expires on {expiry.date()}, and no new node can join after that; {fix}. That replaces the nodes",
        )
