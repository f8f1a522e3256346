"""An HTTP proxy for a cluster's nodes, and the addresses that must bypass it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from gpufleet.capi.args import ProxyArgs
from gpufleet.capi.networks import ClusterNetwork
from gpufleet.capi.node_setup import NodeSetup, node_file, node_script
from gpufleet.checks.addresses import ipv4_range, is_host, is_ipv6, parse_url
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.values.wording import quoted

_EXAMPLE = "http://proxy.example.com:3128"
# A ClusterClass takes 128, and a few of them are ours. All of them go into one file of a node.
_MOST_EXCEPTIONS, _LONGEST_EXCEPTIONS = 100, 4000
_ENVIRONMENT = "/etc/gpufleet/proxy.env"


@dataclass(frozen=True)
class Proxy:
    http: str | None
    https: str | None
    in_cluster: Sequence[str]
    """What bypasses it in any cluster."""
    exceptions: Sequence[str]
    """What else bypasses it."""

    def bypassed_for(self, hosts: Iterable[str]) -> "Proxy":
        return replace(self, exceptions=list(dict.fromkeys([*hosts, *self.exceptions])))

    @property
    def variables(self) -> dict[str, str]:
        """In both cases, since apt and curl read only lower case, and some programs only upper case."""
        bypassed = ",".join(dict.fromkeys([*self.in_cluster, *self.exceptions]))
        given = {"HTTP_PROXY": self.http, "HTTPS_PROXY": self.https, "NO_PROXY": bypassed}
        return {spelt: value for name, value in given.items() if value for spelt in (name, name.lower())}


def resolve_proxy(args: ProxyArgs, network: ClusterNetwork, at: At) -> Proxy:
    if "https" not in args:
        report = at.https.warn if "http" in args else at.https.error
        report(Rule.PROXY, f"images are pulled over HTTPS, which would not use the proxy; set this, like {_EXAMPLE}")
    http = _proxy_url(args["http"], network, at.http) if "http" in args else None
    https = _proxy_url(args["https"], network, at.https) if "https" in args else None
    written = args.get("no_proxy", [])
    if len(written) > _MOST_EXCEPTIONS or sum(map(len, written)) > _LONGEST_EXCEPTIONS:
        limits = f"{_MOST_EXCEPTIONS} items and {_LONGEST_EXCEPTIONS} characters"
        at.no_proxy.reject(Rule.LIMIT, f"this takes at most {limits}; use wider ranges and domains")
    in_cluster = ["localhost", "127.0.0.1", str(network.pods), str(network.services)]
    in_cluster += ["kubernetes", "kubernetes.default", ".svc", f".{network.domain}"]
    exceptions = {_exception(text, at.no_proxy[index]) for index, text in enumerate(written)}
    return Proxy(http, https, in_cluster, sorted(exceptions))


def env_list(proxy: Proxy | None) -> list[dict[str, str]]:
    """For a container."""
    return [{"name": name, "value": value} for name, value in proxy.variables.items()] if proxy else []


def proxy_setup(proxy: Proxy | None) -> NodeSetup:
    """For containerd, the kubelet, logins and kubeadm, which hands it on to the control plane's Pods."""
    if not proxy:
        return NodeSetup()
    script = node_script("use-proxy.sh")
    drop_ins = (
        node_file(
            f"/etc/systemd/system/{unit}.service.d/gpufleet-proxy.conf", f"[Service]\nEnvironmentFile={_ENVIRONMENT}\n"
        )
        for unit in ("containerd", "kubelet")
    )
    environment = node_file(_ENVIRONMENT, "".join(f"{name}={value}\n" for name, value in proxy.variables.items()))
    return NodeSetup([environment, *drop_ins, script], [f". {script['path']}"])


def _proxy_url(text: str, network: ClusterNetwork, at: At) -> str | None:
    if not (url := parse_url(text, at, example=_EXAMPLE)):
        return None
    if url.path.strip("/"):
        at.error(Rule.PROXY, f"expected the proxy itself, and no path or PAC file, like {_EXAMPLE}")
    if url.host == "localhost" or url.host.startswith("127."):
        at.warn(Rule.PROXY, "each node and each Pod would call itself; give an address that they can reach")
    network.check_clear_of_host(url.host, "the proxy", at.entry)
    return f"{url.scheme}://{url.authority}"


def _exception(text: str, at: At) -> str:
    """In the spelling that both Go and curl read."""
    entry = re.sub(r"^\*\.", ".", text.strip().lower())
    if entry == "*":
        at.error(Rule.PROXY, "with this, nothing would use the proxy; remove it, or remove `proxy`")
    elif re.fullmatch(r"[0-9.]+/[0-9]+", entry):
        ipv4_range(entry, at)
    elif not is_ipv6(re.sub(r"/[0-9]{1,3}$", "", entry)) and not is_host(re.sub(r"^\.|:[0-9]{1,5}$", "", entry)):
        at.error(Rule.PROXY, f"{quoted(text)} is not one host, domain or range; write [.example.com, 10.0.0.0/8]")
    return entry
