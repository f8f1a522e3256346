"""Lets a node pull from Artifact Registry as its own service account. image-builder ships no provider for that."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from gpufleet.capi.kubelet import Kubelet
from gpufleet.capi.node_setup import NodeSetup, node_file, node_script
from gpufleet.capi.registries import Registry
from gpufleet.checks.report import At, Place
from gpufleet.checks.rules import Rule
from gpufleet.values.yaml_writer import to_yaml

_HOST = re.compile(r"[-a-z0-9]+-docker\.pkg\.dev|([a-z]+\.)?gcr\.io")
# A node is told of them all, so that a further one in the file changes nothing on it.
_EVERY_HOST = ["*-docker.pkg.dev", "gcr.io", "*.gcr.io"]
_PROVIDER = "artifact-registry-login"
_CONFIG = "/etc/gpufleet/credential-providers.yaml"
_KUBELET_FLAGS = {"image-credential-provider-bin-dir": "/etc/gpufleet", "image-credential-provider-config": _CONFIG}


def check_keyless(registries: Sequence[Registry], kubelets: Iterable[tuple[Kubelet, Place]], at: At) -> None:
    for registry in registries:
        registry_at, is_googles = at.move_to(registry.place), _HOST.fullmatch(registry.url.host)
        if registry.credentials:
            continue
        if is_googles and registry.url.scheme == "http":
            registry_at.url.error(Rule.URL, "the node's token would cross the network in clear text; use https")
        elif registry.is_mirror and registry.url.host.endswith(".pkg.dev"):
            registry_at.credentials.warn(
                Rule.REGISTRY, "a pull through a mirror gets no token; add a login, unless the repository is public"
            )
        elif not (is_googles or registry.is_mirror or registry.authority is not None or registry.url.scheme == "http"):
            registry_at.credentials.error(
                Rule.REGISTRY,
                "this entry would do nothing, since a public registry needs none; add a login or a `caBundle`. "
                "Artifact Registry needs neither, and is written like us-central1-docker.pkg.dev",
            )
    for kubelet, place in kubelets if keyless_prefixes(registries) else ():
        for flag in sorted(kubelet.extra_args.keys() & _KUBELET_FLAGS.keys()):
            at.move_to(place).kubelet.extra_args[flag].error(
                Rule.KUBELET, "gpufleet sets this flag for Artifact Registry in `registries`; remove one of the two"
            )


def keyless_setup(registries: Sequence[Registry]) -> NodeSetup:
    if not (prefixes := keyless_prefixes(registries)):
        return NodeSetup()
    provider = {
        "name": _PROVIDER,
        "apiVersion": "credentialprovider.kubelet.k8s.io/v1",
        # A mirror would be offered the VM's token for any host that is not listed.
        "matchImages": prefixes if any(registry.is_mirror for registry in registries) else _EVERY_HOST,
        "defaultCacheDuration": "1m",
    }
    config = {"apiVersion": "kubelet.config.k8s.io/v1", "kind": "CredentialProviderConfig", "providers": [provider]}
    files = [node_script(_PROVIDER, Path(__file__).parent / "scripts"), node_file(_CONFIG, to_yaml(config))]
    return NodeSetup(files, kubelet_flags=_KUBELET_FLAGS)


def keyless_prefixes(registries: Sequence[Registry]) -> list[str]:
    """Returns how the images start of those registries that a node logs in to as itself."""
    return [each.prefix for each in registries if _HOST.fullmatch(each.url.host) and not each.credentials]
