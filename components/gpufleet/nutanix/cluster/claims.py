"""What a cluster takes on its Prism Central."""

import ipaddress
import itertools
from collections.abc import Iterator

from gpufleet.capi.objects import cluster_name_of
from gpufleet.checks.addresses import address_in
from gpufleet.checks.claims import Claim
from gpufleet.nutanix.cluster.edits import config_of
from gpufleet.values.trees import Json, list_at, map_at, value_at

_MOST_ADDRESSES = 1024


def claims_of(item: Json) -> Iterator[Claim]:
    """From a Cluster with CAREN's variable, or from the NutanixCluster of any cluster, CAREN's or not."""
    if item["kind"] == "Cluster":
        settings = map_at(config_of(item), "nutanix")
        url = value_at(settings, "prismCentralEndpoint.url")
    else:
        settings = map_at(item, "spec")
        address, port = (value_at(settings, f"prismCentral.{key}") for key in ("address", "port"))
        url = address and f"https://{address}:{port}"
    if not isinstance(url, str):
        return
    prism = url.lower().rstrip("/")
    fix = "CAPX tags VMs with the cluster's name alone, so set another `clusterName`"
    yield Claim(f"the name {cluster_name_of(item)} on {prism}", fix)
    if isinstance(host := value_at(settings, "controlPlaneEndpoint.host"), str):
        yield Claim(f"the address {host} on {prism}", "give each cluster its own `controlPlaneEndpoint.host`")
    for address in itertools.islice(_load_balancer_addresses(item), _MOST_ADDRESSES):
        yield Claim(f"the address {address} on {prism}", "give each cluster its own `addons.loadBalancer.addresses`")


def _load_balancer_addresses(cluster: Json) -> Iterator[ipaddress.IPv4Address]:
    for each in list_at(config_of(cluster), "addons.serviceLoadBalancer.configuration.addressRanges"):
        start, end = (address_in(str(value_at(each, key))) for key in ("start", "end"))
        yield from map(ipaddress.IPv4Address, range(int(start), int(end) + 1) if start and end else ())
