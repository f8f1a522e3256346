"""Finds clusters of one stack that would take each other's objects, cloud resources or addresses."""

from collections.abc import Iterator, Sequence
from typing import Any

from gpufleet.capi.objects import Manifests
from gpufleet.gcp.cluster import plan as gcp
from gpufleet.nutanix.cluster import plan as nutanix

Claim = tuple[str, str]
"""What is claimed, and the fix if it is taken."""


def check_collisions(
    gcp_clusters: Sequence[Manifests[gcp.ClusterPlan]], nutanix_clusters: Sequence[Manifests[nutanix.ClusterPlan]]
) -> None:
    owners: dict[str, Manifests[Any]] = {}
    claims: list[tuple[Manifests[Any], Iterator[Claim]]] = [
        *((cluster, _gcp_claims(cluster.plan)) for cluster in gcp_clusters),
        *((cluster, _nutanix_claims(cluster.plan)) for cluster in nutanix_clusters),
    ]
    for cluster, cloud_claims in claims:
        rivals = {id(cluster)}
        for claim, fix in [*_object_claims(cluster), *cloud_claims]:
            owner = owners.setdefault(claim, cluster)
            if id(owner) not in rivals:
                rivals.add(id(owner))
                other = ".".join(map(str, owner.settings.at.path))
                cluster.settings.at.error("collision", f"{claim} also belongs to {other}; {fix}")


def _object_claims(cluster: Manifests[Any]) -> Iterator[Claim]:
    for item in [cluster.cluster, *cluster.objects]:
        yield f"{item.kind} {cluster.settings.namespace}/{item.name}", "rename one of the clusters or pools"


def _gcp_claims(plan: gcp.ClusterPlan) -> Iterator[Claim]:
    fix = "CAPG's names ignore the namespace, so set another `clusterName`"
    yield f"the name {plan.settings.name} in project {plan.project}", fix
    if plan.vpc.is_new:
        yield f"the new network {plan.vpc.name} in project {plan.project}", "set another `network.name`"


def _nutanix_claims(plan: nutanix.ClusterPlan) -> Iterator[Claim]:
    fix = "CAPX tags VMs with the cluster's name alone, so set another `clusterName`"
    yield f"the name {plan.settings.name} on {plan.prism.url}", fix
    yield (f"the address {plan.host} on {plan.prism.url}", "give each cluster its own `controlPlaneEndpoint.host`")
