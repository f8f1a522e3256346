"""Asks Compute Engine about what a cluster needs besides its machines."""

import ipaddress

from gpufleet.checks.rules import Rule
from gpufleet.gcp.compute_client import Compute
from gpufleet.gcp.demand import Demand
from gpufleet.values.wording import listing


def check_network(compute: Compute, project: str, demand: Demand) -> None:
    """Checks an existing network and its NAT. CAPG makes any network it cannot find, and adds a NAT only to those."""
    cluster = demand.cluster
    if not cluster or not isinstance(cluster.network, str) or not isinstance(cluster.subnet, str | None):
        return
    at, name = demand.at.entry.network, cluster.network
    network = compute.get("Networks", project=project, network=name)
    if cluster.makes_network:
        if network and network.description != f"capg-cluster-{cluster.settings.name}":
            at.warn(
                Rule.NETWORK,
                f"{name} already exists, so it gets no NAT; name it with `egress` existing-nat, or choose a new name",
            )
        return
    if network is None:
        at.name.error(
            Rule.NETWORK,
            f"project {project} has no network {name}, and CAPG would make a stray one; "
            "see `gcloud compute networks list`",
        )
        return
    if cluster.subnet is None and not network.auto_create_subnetworks:
        at.subnet.error(Rule.NETWORK, f"{name} has no automatic subnets; name one of its own in {demand.region}")
        return
    subnet_name = cluster.subnet or name
    subnet = compute.get("Subnetworks", project=project, region=demand.region, subnetwork=subnet_name)
    if subnet is None or subnet.network.rpartition("/")[2] != name:
        at.subnet.error(
            Rule.NETWORK,
            f"{name} has no subnet {subnet_name} in {demand.region}; see `gcloud compute networks subnets list`",
        )
    else:
        addresses = ipaddress.IPv4Network(subnet.ip_cidr_range)
        cluster.settings.network.check_clear_of(addresses, f"subnet {subnet_name}, {addresses}", demand.at.entry)


def check_control_plane_zones(compute: Compute, project: str, demand: Demand) -> None:
    """For a control plane with no `zones`, checks each zone in which CAPG may put a VM."""
    if not demand.cluster or demand.zones or not demand.region:
        return
    machine_type, kept_to = demand.machine.hardware.machine_type, demand.cluster.control_plane_zones
    zones = [zone for zone in compute.zones(project, demand.region) if not kept_to or zone in kept_to]
    lacking = [
        zone for zone in zones if not compute.get("MachineTypes", project=project, zone=zone, machine_type=machine_type)
    ]
    if lacking:
        demand.at.zones.warn(
            Rule.ZONE,
            f"a control-plane VM may be put in {listing(lacking)}, which lacks {machine_type}; list zones that have it",
        )
