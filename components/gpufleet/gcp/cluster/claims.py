"""What a cluster takes in its project. CAPG names cloud resources by the cluster's name, and ignores its namespace."""

from collections.abc import Iterator

from gpufleet.capi.objects import cluster_name_of
from gpufleet.checks.claims import Claim, Use
from gpufleet.checks.waivers import Waivers
from gpufleet.gcp.links import network_subject
from gpufleet.values.trees import Json, value_at


def claims(infrastructure: Json, waivers: Waivers, *, makes_network: bool) -> Iterator[Claim | Use]:
    """`infrastructure` is a GCPCluster."""
    name, project = cluster_name_of(infrastructure), value_at(infrastructure, "spec.project")
    network = value_at(infrastructure, "spec.network.name", "default")
    if not isinstance(project, str):
        return
    fix = "CAPG would give both one load balancer, and delete it with either, so set another `clusterName`"
    yield Claim(f"the name {name} in project {project}", fix)
    if isinstance(network, str):
        owner = value_at(infrastructure, "spec.network.hostProject")
        subject = network_subject(network, owner if isinstance(owner, str) else project)
        yield Claim(subject, "set another `network.name`") if makes_network else Use(subject, waivers)


def live_claims(item: Json) -> Iterator[Claim | Use]:
    if item["kind"] == "GCPCluster":
        # CAPG records a router only in a network that it made. Until it has looked, the name is the best evidence.
        network = value_at(item, "status.network", {})
        is_named_for_it = value_at(item, "spec.network.name") == cluster_name_of(item)
        made = "router" in network if "selfLink" in network else is_named_for_it
        yield from claims(item, Waivers(()), makes_network=made)
