"""The addresses that MetalLB hands to Services."""

import ipaddress
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpufleet.capi.networks import ClusterNetwork
from gpufleet.checks.addresses import address_in, ipv4_range
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.values.wording import quoted

_MOST_RANGES = 10


@dataclass(frozen=True, order=True)
class AddressRange:
    start: ipaddress.IPv4Address
    end: ipaddress.IPv4Address

    def overlaps(self, start: ipaddress.IPv4Address, end: ipaddress.IPv4Address) -> bool:
        return self.start <= end and start <= self.end


def resolve_addresses(
    written: Sequence[str], network: ClusterNetwork, hosts: Mapping[str, str], at: At
) -> list[AddressRange]:
    """`hosts` are addresses in use, by their owner."""
    if not 0 < len(written) <= _MOST_RANGES:
        at.reject(Rule.LOAD_BALANCER, f"CAREN takes 1 to {_MOST_RANGES} ranges; write each like 10.0.0.60-10.0.0.69")
        return []
    taken = {f"{owner}'s address, {one}": (one, one) for owner, host in hosts.items() if (one := address_in(host))}
    for name, cidr in ("Pod", network.pods), ("Service", network.services):
        taken[f"the {name} range {cidr}"] = cidr[0], cidr[-1]
    for cidr in map(ipaddress.IPv4Network, ("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3")):
        taken[f"the reserved range {cidr}"] = cidr[0], cidr[-1]
    ranges = []
    for index, text in enumerate(written):
        if not (found := _range(text, at[index])):
            continue
        for description in (each for each, bounds in taken.items() if found.overlaps(*bounds)):
            at[index].error(Rule.LOAD_BALANCER, f"this overlaps {description}; use free addresses")
        taken[f"the range {quoted(text)}"] = found.start, found.end
        ranges.append(found)
    return sorted(ranges)


def _range(text: str, at: At) -> AddressRange | None:
    if "/" in text:
        cidr = ipv4_range(text, at)
        return AddressRange(cidr[0], cidr[-1]) if cidr else None
    first, dash, last = text.partition("-")
    start, end = address_in(first.strip()), address_in((last if dash else first).strip())
    if not (start and end and start <= end):
        at.error(Rule.LOAD_BALANCER, f"{quoted(text)} is not a rising range; write it like 10.0.0.60-10.0.0.69")
        return None
    return AddressRange(start, end)
