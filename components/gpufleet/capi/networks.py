"""The address ranges inside a cluster."""

import ipaddress
from dataclasses import dataclass

from gpufleet.capi.args import ClusterArgs
from gpufleet.checks.addresses import address_in
from gpufleet.checks.names import is_dns_name
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.values.trees import Json
from gpufleet.values.wording import quoted

_DEFAULT_PODS = "192.168.0.0/16"
# kubeadm refuses a larger range for Services.
_WIDEST_SERVICES = 12


@dataclass(frozen=True)
class ClusterNetwork:
    pods: ipaddress.IPv4Network
    services: ipaddress.IPv4Network
    domain: str

    @property
    def manifest(self) -> Json:
        return {
            "pods": {"cidrBlocks": [str(self.pods)]},
            "services": {"cidrBlocks": [str(self.services)]},
            "serviceDomain": self.domain,
        }

    def check_room_for(self, nodes: int, node_prefix: int, at: At) -> None:
        """Checks that the Pod range has a block for every node, since the CNI gives each node one."""
        if nodes > (room := 2 ** max(0, node_prefix - self.pods.prefixlen)):
            at.pod_cidr.warn(Rule.CIDR, f"{self.pods} has room for {room} nodes, and there may be {nodes}; widen it")

    def check_clear_of(self, other: ipaddress.IPv4Network, description: str, at: At) -> None:
        for cidr, cidr_at in (self.pods, at.pod_cidr), (self.services, at.service_cidr):
            if cidr.overlaps(other):
                cidr_at.error(Rule.CIDR, f"{cidr} overlaps {description}; choose another range")

    def check_clear_of_host(self, host: str, owner: str, at: At) -> None:
        if address := address_in(host):
            self.check_clear_of(ipaddress.IPv4Network(address), f"{owner}'s address, {address}", at)


def resolve_network(args: ClusterArgs, at: At, *, default_services: str, smallest: int) -> ClusterNetwork:
    """The Pod and Service ranges. `smallest` is the longest prefix that the cloud's add-ons work with."""
    pods = _cidr(args.get("pod_cidr"), _DEFAULT_PODS, at.pod_cidr, range(8, smallest + 1))
    services = _cidr(args.get("service_cidr"), default_services, at.service_cidr, range(_WIDEST_SERVICES, smallest + 1))
    if pods.overlaps(services):
        culprit = at.pod_cidr if "pod_cidr" in args else at.service_cidr
        culprit.error(Rule.CIDR, f"the Pod range {pods} overlaps the Service range {services}; move one")
    domain = args.get("service_domain", "cluster.local")
    if not is_dns_name(domain):
        at.service_domain.error(Rule.NAME, f"{quoted(domain)} is not a DNS name; write it like cluster.local")
    return ClusterNetwork(pods, services, domain)


def _cidr(text: str | None, default: str, at: At, prefixes: range) -> ipaddress.IPv4Network:
    try:
        written = ipaddress.IPv4Interface((text or default).strip())
    except ValueError:
        at.reject(Rule.CIDR, f"{quoted(text)} is not an IPv4 range; write it like {default}")
        return ipaddress.IPv4Network(default)
    if written.network.prefixlen not in prefixes:
        at.reject(Rule.CIDR, f"{written} is too large or too small; use /{prefixes[0]} to /{prefixes[-1]}")
    elif written.ip != written.network.network_address:
        at.reject(Rule.CIDR, f"{written} does not start its range; write {written.network}")
    return written.network
