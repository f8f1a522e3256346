"""Asks Compute Engine about what a cluster needs besides its machines."""

import ipaddress
from collections.abc import Iterator

from gpufleet.capi.identity import runs_already
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.gcp.compute_client import Compute
from gpufleet.gcp.demand import Demand
from gpufleet.values.wording import listing

_HEALTH_CHECKS = ipaddress.IPv4Network("35.191.0.0/16")


def check_no_such_cluster(compute: Compute, project: str, demand: Demand) -> None:
    """Refuses a new cluster if the project has the load balancer or the VMs of one by that name.

    CAPG knows its cloud resources only by the cluster's name. It would take these over, and delete them later.
    """
    if demand.cluster and demand.cluster.is_new:
        name = demand.cluster.settings.name
        if trace := next(_traces_of(compute, project, str(demand.region), name), None):
            demand.at.entry.error(Rule.LOST_CLUSTER, runs_already(name, f"project {project} has {trace}"))


def _traces_of(compute: Compute, project: str, region: str, cluster: str) -> Iterator[str]:
    public, internal = f"{cluster}-apiserver", f"{cluster}-api-internal"
    if compute.get("GlobalAddresses", project=project, address=public):
        yield f"the load balancer {public}"
    if compute.get("Addresses", project=project, region=region, address=internal):
        yield f"the load balancer {internal}"
    for zone in compute.zones(project, region):
        for vm in compute.instances(project, zone):
            if vm.labels.get(f"capg-cluster-{cluster}") == "owned":
                yield f"the VM {vm.name}"


def check_network(compute: Compute, project: str, demand: Demand) -> None:
    """Checks an existing network and its NAT. CAPG makes any network it cannot find, and adds a NAT only to those."""
    cluster = demand.cluster
    if not cluster or not isinstance(cluster.network, str) or not isinstance(cluster.subnet, str | None):
        return
    at, name, project = demand.at.entry.network, cluster.network, cluster.host_project or project
    network = compute.get("Networks", project=project, network=name)
    if cluster.makes_network:
        if network and network.description != f"capg-cluster-{cluster.settings.name}":
            at.warn(
                Rule.NETWORK,
                f"{name} already exists, so it gets no NAT; name it with `egress` existing-nat, or choose a new name",
            )
        return
    if network is None:
        effect = "" if cluster.host_project else ", and CAPG would make a stray one"
        at.name.error(
            Rule.NETWORK, f"project {project} has no network {name}{effect}; see `gcloud compute networks list`"
        )
        return
    if cluster.mtu and network.mtu and cluster.mtu != network.mtu:
        at.mtu.error(Rule.NETWORK, f"{name} has an MTU of {network.mtu}; write that, or remove this")
    if cluster.host_project:
        _check_health_checks_get_in(compute, project, name, cluster.settings.name, at)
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


def check_route_to_packages(compute: Compute, project: str, demand: Demand) -> None:
    """A VM or a VPN may stand in for Cloud NAT, so its absence only warns."""
    cluster = demand.cluster
    if not cluster or not cluster.fetches_packages_by_nat or cluster.makes_network or not demand.region:
        return
    if not isinstance(name := cluster.network, str):
        return
    project, subnet = cluster.host_project or project, cluster.subnet or name
    routers = compute.listing("Routers", project=project, region=demand.region)
    for nat in (nat for router in routers if router.network.endswith(f"/{name}") for nat in router.nats):
        listed = [each.name.rpartition("/")[2] for each in nat.subnetworks]
        if not listed or not isinstance(subnet, str) or subnet in listed:
            return
    place = f"--project={project} --region={demand.region}"
    demand.at.entry.network.egress.warn(
        Rule.PACKAGES,
        f"no Cloud NAT serves {subnet}, so nodes could not fetch Kubernetes; run `gcloud compute routers create "
        f"{subnet}-nat --network={name} {place} && gcloud compute routers nats create nat --router={subnet}-nat "
        f"--auto-allocate-nat-external-ips --nat-custom-subnet-ip-ranges={subnet} {place}`",
    )


def _check_health_checks_get_in(compute: Compute, project: str, network: str, cluster: str, at: At) -> None:
    """In a Shared VPC, CAPG makes no rule for them. A firewall policy may let them in, so this only warns."""
    tag = f"{cluster}-control-plane"
    for rule in compute.listing("Firewalls", project=project):
        sources = [ipaddress.ip_network(each, strict=False) for each in rule.source_ranges]
        applies = rule.network.endswith(f"/{network}") and rule.allowed and tag in (rule.target_tags or [tag])
        if applies and any(_HEALTH_CHECKS.overlaps(source) for source in sources):
            return
    at.host_project.warn(
        Rule.NETWORK,
        f"no rule of {network} lets Google's health checks in, so the API would never answer; run `gcloud compute "
        f"firewall-rules create allow-{cluster}-healthchecks --project={project} --network={network} "
        f"--allow=tcp:6443 --source-ranges={_HEALTH_CHECKS},130.211.0.0/22 --target-tags={tag}`",
    )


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
