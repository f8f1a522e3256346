"""What a cluster takes on its Prism Central."""

from collections.abc import Iterator

from gpufleet.capi.objects import cluster_name_of
from gpufleet.checks.claims import Claim
from gpufleet.nutanix.cluster.edits import config_of
from gpufleet.values.trees import Json, map_at, value_at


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
