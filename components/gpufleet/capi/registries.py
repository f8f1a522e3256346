"""Container registries that need a login or a private authority, or that mirror the others."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gpufleet.capi.args import RegistryArgs
from gpufleet.checks.addresses import Url, parse_url
from gpufleet.checks.certificates import authority_file
from gpufleet.checks.credentials import CredentialsArgs, require
from gpufleet.checks.report import At, Place
from gpufleet.checks.rules import Rule
from gpufleet.checks.waivers import Waivers

# A ClusterClass's limit. The length keeps the name of a registry's Secret within Kubernetes'.
_MOST_REGISTRIES, _LONGEST_URL = 32, 150


@dataclass(frozen=True)
class Registry:
    url: Url
    text: str
    """The URL as it was written, with a scheme."""
    credentials: CredentialsArgs | None
    authority: str | None
    is_mirror: bool
    through_mirror: bool
    place: Place

    @property
    def prefix(self) -> str:
        """How the names of its images start."""
        return self.url.authority + self.url.path

    @property
    def slug(self) -> str:
        return slug_of(self.text, self.prefix)


def slug_of(url: str, prefix: str | None = None) -> str:
    """`prefix` is the URL without its scheme."""
    prefix = prefix or url.partition("://")[2]
    return "dockerhub" if url.endswith("://docker.io") else re.sub(r"[^a-z0-9]+", "-", prefix.lower())


def resolve_registries(args: Sequence[RegistryArgs], waivers: Waivers, at: At) -> list[Registry]:
    """In a fixed order, so that reordering them rolls nothing."""
    if len(args) > _MOST_REGISTRIES:
        at.error(Rule.REGISTRY, f"a cluster takes at most {_MOST_REGISTRIES} registries; remove some")
        return []
    registries: dict[str, Registry] = {}
    for index, written in enumerate(args):
        if registry := _registry(written, waivers, at[index]):
            _check_beside(registry, list(registries.values()), at[index])
            registries[registry.slug] = registry
    has_mirror = any(registry.is_mirror for registry in registries.values())
    for registry in (each for each in registries.values() if each.through_mirror):
        if not has_mirror or registry.is_mirror or registry.authority or registry.url.scheme == "http":
            at.move_to(registry.place).through_mirror.error(
                Rule.REGISTRY, "this needs another registry as the mirror, https, and no `caBundle` here; remove it"
            )
    return [registries[slug] for slug in sorted(registries)]


def _registry(args: RegistryArgs, waivers: Waivers, at: At) -> Registry | None:
    text = args["url"].strip().rstrip("/")
    text = text if "://" in text else f"https://{text}"
    if len(text) > _LONGEST_URL:
        at.url.reject(Rule.URL, f"a registry's URL has at most {_LONGEST_URL} characters; leave out the image's name")
    if not (url := parse_url(text, at.url, example="https://docker.io")):
        return None
    login = require(args["credentials"], at.credentials, "username", "password") if "credentials" in args else None
    authority = authority_file(args["ca_bundle"], at.ca_bundle) if "ca_bundle" in args else None
    registry = Registry(
        url, text, login, authority, args.get("mirror", False), args.get("through_mirror", False), at.place
    )
    if url.host == "hub.docker.com":
        at.url.warn(Rule.REGISTRY, "this is Docker Hub's web site, and no image's name starts so; write docker.io")
    if url.scheme == "http" and registry.authority is not None:
        at.ca_bundle.error(Rule.TLS, "an http registry has no certificate; remove this, or use https")
    elif url.scheme == "http" and registry.credentials:
        message = "the login would cross the network in clear text; use https, with a `caBundle`"
        waivers.doubt(at.url, Rule.CLEAR_TEXT_LOGIN, message)
    if registry.is_mirror and re.match(r"/v2(/|$)", url.path):
        at.url.error(Rule.URL, "containerd adds /v2 to a mirror's path itself; remove it")
    elif registry.is_mirror and re.fullmatch(r"(.*\.)?docker\.io|registry\.k8s\.io|nvcr\.io", url.host):
        at.mirror.error(Rule.REGISTRY, "this would send every pull to that registry; give the mirror's own `url`")
    return registry


def _check_beside(registry: Registry, earlier: Sequence[Registry], at: At) -> None:
    for other in earlier:
        if other.slug == registry.slug:
            at.url.error(Rule.REGISTRY, f"this is {other.text} again; keep one")
        elif other.is_mirror and registry.is_mirror:
            at.mirror.error(Rule.REGISTRY, f"{other.text} already mirrors every registry; keep one")
        elif other.url.authority == registry.url.authority and len({other.authority, registry.authority} - {None}) > 1:
            at.ca_bundle.error(Rule.TLS, f"a host has one bundle, and {other.text} has another; make them the same")
