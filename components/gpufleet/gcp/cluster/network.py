"""The VPC network of a cluster, and how its nodes get out of it."""

import ipaddress
from dataclasses import dataclass

from gpufleet.capi.settings import ClusterSettings
from gpufleet.checks.addresses import ipv4_range
from gpufleet.checks.names import check_name
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.gcp.cluster.args import Egress, GcpNetworkArgs
from gpufleet.gcp.images import resolve_project
from gpufleet.gcp.links import check_link, project_in
from gpufleet.values.outputs import Text

DEFAULT_MTU = 1460
_SMALLEST_MTU, _LARGEST_MTU = 1300, 8896
_AUTOMATIC_SUBNETS = ipaddress.IPv4Network("10.128.0.0/9")
_PRIVATE_RANGES = ("10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16")
_METADATA_SERVER = ("169.254.169.254", "metadata", ".internal")
# Google's rules for a subnet's range, from "Valid IPv4 ranges" in its VPC manual.
_PROHIBITED = (
    "0.0.0.0/8",
    "127.0.0.0/8",
    "169.254.0.0/16",
    "199.36.153.4/30",
    "199.36.153.8/30",
    "224.0.0.0/4",
    "255.255.255.255/32",
)
_PREFIXES, _RESERVED_ADDRESSES = range(8, 30), 4


@dataclass(frozen=True)
class Vpc:
    name: Text
    subnet: Text | None
    is_new: bool
    public_ips: bool
    host_project: str | None
    """The project that shares the network, if it is not the cluster's own."""
    subnet_cidr: ipaddress.IPv4Network | None
    mtu: int | None

    @property
    def local_addresses(self) -> list[str]:
        """What a node reaches with no proxy. The file does not say where an existing subnet is."""
        nodes = [str(self.subnet_cidr or _AUTOMATIC_SUBNETS)] if self.is_new else _PRIVATE_RANGES
        return [*_METADATA_SERVER, *nodes]

    def check_room_for(self, nodes: int, at: At) -> None:
        """A rollout needs an address for one more."""
        if self.subnet_cidr and nodes >= (room := self.subnet_cidr.num_addresses - _RESERVED_ADDRESSES):
            at.subnet_cidr.error(
                Rule.CIDR, f"{self.subnet_cidr} has {room} addresses, for {nodes} nodes and their rollouts; widen it"
            )


def resolve_vpc(args: GcpNetworkArgs, settings: ClusterSettings, project: str, region: str, at: At) -> Vpc:
    host_project = _host_project(args, project, at)
    egress = args.get("egress", Egress.NEW_NAT)
    is_new = not host_project and ("name" not in args or args.get("egress") is Egress.NEW_NAT)

    def short_name(text: str, at: At) -> str:
        """The name at the end of a self link. CAPG takes only names, and other stacks export links."""
        if project_in(text) not in (None, host_project or project):
            message = f"this is not in the project {host_project or project}; a Shared VPC's is `network.hostProject`"
            at.reject(Rule.NETWORK, message)
        # CAPG names a new network's router <network>-router.
        return check_name(text.rpartition("/")[2], at, longest=56 if is_new else 63)

    if "name" in args and "egress" not in args:
        at.egress.error(
            Rule.EGRESS,
            "an existing network gets no NAT, so its nodes would bill and never join; use existing-nat or "
            "public-ip, or new-nat if the network does not exist yet",
        )
    if host_project:
        _check_shared(args, at)
    elif "name" not in args and egress is Egress.EXISTING_NAT:
        at.name.error(Rule.NETWORK, "`egress: existing-nat` is for an existing network; name it")
    if "subnet" in args and (host_project or is_new):
        check_link(args["subnet"], "subnetworks", region, at.subnet)
    if is_new and args.get("name") == "default":
        at.egress.warn(Rule.EGRESS, "most projects already have a network named default, which would get no NAT")
    if "mtu" in args and not is_new:
        at.mtu.warn(
            Rule.NETWORK,
            "CAPG cannot change an existing network, so only Calico follows this; remove it, and Calico measures",
        )
    name = at.name.checked(args["name"], short_name) if "name" in args else settings.name
    subnet_cidr = _subnet_cidr(args, settings, at, is_new=is_new)
    return Vpc(
        name=name,
        subnet=at.subnet.checked(args["subnet"], short_name) if "subnet" in args else name if subnet_cidr else None,
        is_new=is_new,
        public_ips=egress is Egress.PUBLIC_IP,
        host_project=host_project,
        subnet_cidr=subnet_cidr,
        mtu=at.mtu.within(args["mtu"], _SMALLEST_MTU, _LARGEST_MTU) if "mtu" in args else None,
    )


def _host_project(args: GcpNetworkArgs, project: str, at: At) -> str | None:
    if "host_project" not in args:
        owner = project_in(name) if isinstance(name := args.get("name"), str) else None
        return resolve_project(owner, at.name) if owner and owner != project else None
    if args["host_project"] == project:
        at.host_project.error(Rule.NETWORK, "this is the cluster's own project, so nothing is shared; remove it")
        return None
    return resolve_project(args["host_project"], at.host_project)


def _check_shared(args: GcpNetworkArgs, at: At) -> None:
    """In a host project, CAPG only reads."""
    for key in (key for key in ("name", "subnet") if key not in args):
        getattr(at, key).error(Rule.NETWORK, "a Shared VPC needs the network and the subnet that are shared; add this")
    if args.get("egress") is Egress.NEW_NAT:
        at.egress.error(Rule.EGRESS, "CAPG makes no NAT in a Shared VPC; use existing-nat or public-ip")
    for key in (key for key in ("api_from", "ssh_from") if args.get(key)):
        getattr(at, key).reject(
            Rule.NETWORK, "CAPG makes no firewall rule in a Shared VPC; remove this, and add one in the host project"
        )


def _subnet_cidr(
    args: GcpNetworkArgs, settings: ClusterSettings, at: At, *, is_new: bool
) -> ipaddress.IPv4Network | None:
    if "subnet_cidr" not in args:
        if is_new:
            description = f"the new network's subnets, in {_AUTOMATIC_SUBNETS}"
            settings.network.check_clear_of(_AUTOMATIC_SUBNETS, description, at.entry)
        if is_new and "subnet" in args:
            at.subnet.error(Rule.NETWORK, "on a new network, a subnet needs its range; add `network.subnetCidr`")
        return None
    if not is_new:
        at.subnet_cidr.error(Rule.NETWORK, "this is for a new network; remove it, and name an existing `subnet`")
        return None
    if not (cidr := ipv4_range(args["subnet_cidr"], at.subnet_cidr)):
        return None
    if cidr.prefixlen not in _PREFIXES:
        at.subnet_cidr.reject(Rule.CIDR, f"{cidr} is too large or too small; use /{_PREFIXES[0]} to /{_PREFIXES[-1]}")
    elif any(cidr.overlaps(ipaddress.IPv4Network(each)) for each in _PROHIBITED):
        at.subnet_cidr.reject(Rule.CIDR, f"Google allows no subnet in {cidr}; use a private range, like 10.10.0.0/20")
    elif cidr.overlaps(settings.network.pods) or cidr.overlaps(settings.network.services):
        ranges = f"the Pod range {settings.network.pods} or the Service range {settings.network.services}"
        at.subnet_cidr.reject(Rule.CIDR, f"{cidr} overlaps {ranges}; move one")
    elif cidr.is_global:
        at.subnet_cidr.warn(Rule.CIDR, f"the nodes could not reach the internet's own {cidr}; use a private range")
    return cidr
