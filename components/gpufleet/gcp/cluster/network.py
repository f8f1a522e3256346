"""The VPC network of a cluster, and how its nodes get out of it."""

import ipaddress
import re
from dataclasses import dataclass

from gpufleet.capi.settings import ClusterSettings
from gpufleet.checks.names import check_name
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.gcp.cluster.args import Egress, GcpNetworkArgs
from gpufleet.values.outputs import Text

_AUTOMATIC_SUBNETS = ipaddress.IPv4Network("10.128.0.0/9")


@dataclass(frozen=True)
class Vpc:
    name: Text
    subnet: Text | None
    is_new: bool
    public_ips: bool


def resolve_vpc(args: GcpNetworkArgs, settings: ClusterSettings, project: str, at: At) -> Vpc:
    def short_name(text: str, at: At) -> str:
        """The name at the end of a self link. CAPG takes only names, and other stacks export links."""
        owner = re.search(r"projects/([^/]+)/", text)
        if owner and owner[1] != project:
            at.error(Rule.NETWORK, f"this belongs to another project than {project}; use one of the cluster's own")
        # CAPG names a new network's router <network>-router.
        return check_name(text.rpartition("/")[2], at, longest=56 if is_new else 63)

    egress = args.get("egress", Egress.NEW_NAT)
    is_new = "name" not in args or args.get("egress") is Egress.NEW_NAT
    if "name" in args and "egress" not in args:
        at.egress.error(
            Rule.EGRESS,
            "an existing network gets no NAT, so its nodes would bill and never join; use existing-nat or "
            "public-ip, or new-nat if the network does not exist yet",
        )
    if "name" not in args and egress is Egress.EXISTING_NAT:
        at.name.error(Rule.NETWORK, "`egress: existing-nat` is for an existing network; name it")
    if is_new:
        settings.network.check_clear_of(
            _AUTOMATIC_SUBNETS, f"the new network's subnets, in {_AUTOMATIC_SUBNETS}", at.entry
        )
        if "subnet" in args:
            at.subnet.error(
                Rule.NETWORK, "a new network has only automatic subnets; name an existing one, or remove this"
            )
        if args.get("name") == "default":
            at.egress.warn(Rule.EGRESS, "most projects already have a network named default, which would get no NAT")
    return Vpc(
        name=at.name.checked(args["name"], short_name) if "name" in args else settings.name,
        subnet=at.subnet.checked(args["subnet"], short_name) if "subnet" in args else None,
        is_new=is_new,
        public_ips=egress is Egress.PUBLIC_IP,
    )
