"""Cluster API's GCP provider, as the generic code must know it."""

from gpufleet.capi.controllers import Controller, common_controllers
from gpufleet.capi.infrastructure import Cause, Infrastructure
from gpufleet.checks.losses import FREE, Modelled
from gpufleet.gcp.cluster.adoption import FILLED, UNASKED
from gpufleet.gcp.cluster.claims import live_claims
from gpufleet.gcp.cluster.network import DEFAULT_MTU
from gpufleet.values.trees import Json, list_at, map_at, value_at


def _fixed_in(item: Json) -> Json:
    """CAPG accepts another network, and leaves the old one billing. It never updates one, nor a subnet."""
    if item["kind"] != "GCPCluster":
        return {}
    fixed = {key: value_at(item, f"spec.{key}") for key in ("project", "region", "network.name")}
    network = map_at(item, "spec.network")
    subnet = next(iter(list_at(network, "subnets")), None) if network.get("autoCreateSubnetworks") is False else None
    mtu = value_at(network, "mtu", DEFAULT_MTU)
    return fixed | {
        "network.hostProject": value_at(network, "hostProject", "none"),
        "network.mtu": str(mtu) if isinstance(mtu, int) else None,
        "network.subnetCidr": value_at(subnet, "cidrBlock", "none"),
        "network.subnet": value_at(subnet, "name"),
    }


_API_VERSION = "infrastructure.cluster.x-k8s.io/v1beta1"

CAPG = Infrastructure(
    name="the GCP provider (CAPG)",
    api_version=_API_VERSION,
    cluster_kind="GCPCluster",
    machine_kind="GCPMachine",
    controllers=[
        *common_controllers(),
        Controller(
            "infrastructure",
            "gcp",
            "v1.13.1",
            range(11, 100),
            (_API_VERSION, "GCPCluster"),
            # This is CAPG's own key. It may be empty if every cluster brings one.
            variables={"GCP_B64ENCODED_CREDENTIALS": '"${GCP_B64ENCODED_CREDENTIALS-}"'},
        ),
    ],
    gpus_in=lambda spec: sum(gpu["count"] for gpu in spec.get("guestAccelerators", [])),
    causes=[
        Cause(r"quota", "quota", "ask for more quota, or roll with rollout.maxSurge: 0"),
        Cause(
            r"RESOURCE_POOL_EXHAUSTED|does not have enough resources|stockout",
            "stock-out",
            "wait, use another zone, or roll with rollout.maxSurge: 0",
        ),
        Cause(
            r"state (TERMINATED|STOPPED|STOPPING)",
            "vm-stopped",
            "a spot pool replaces it; otherwise delete the Machine",
        ),
    ],
    modelled={
        "spec.instanceType": Modelled("machineType", no_additions=True),
        "spec.guestAccelerators": Modelled("gpu", no_additions=True),
        "spec.provisioningModel": Modelled("provisioning", no_additions=True),
        "spec.preemptible": Modelled("provisioning", no_additions=True),
        "spec.shieldedInstanceConfig": Modelled("shieldedVm", no_additions=True),
        "spec.image": Modelled("image"),
        "spec.imageFamily": Modelled("os"),
        "spec.rootDeviceSize": Modelled("bootDisk.sizeGib"),
        "spec.rootDeviceType": Modelled("bootDisk.type"),
        "serviceAccounts.email": Modelled("serviceAccount"),
        "spec.additionalLabels": Modelled("cloudLabels"),
        "spec.additionalNetworkTags": Modelled("tags"),
        "spec.additionalMetadata": Modelled("metadata"),
        "spec.subnet": Modelled("network.subnet"),
        "spec.publicIP": Modelled("network.egress"),
        "spec.project": Modelled("project"),
        "spec.region": Modelled("region"),
        "network.name": Modelled("network.name"),
        "network.hostProject": Modelled("network.hostProject"),
        "network.mtu": Modelled("network.mtu"),
        "network.minPortsPerVm": FREE,
        "spec.credentialsRef": Modelled("credentials"),
        "spec.failureDomains": Modelled("controlPlane.zones"),
        "loadBalancer.loadBalancerType": Modelled("controlPlane.endpointAccess", no_additions=True),
    },
    unasked=UNASKED,
    filled=FILLED,
    claims_of=live_claims,
    fixed_in=_fixed_in,
)
