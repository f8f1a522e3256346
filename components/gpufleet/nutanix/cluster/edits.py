"""Edits that Cluster API and CAREN accept, and then carry out wrongly."""

from collections.abc import Sequence

from gpufleet.capi.objects import Find
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.values.outputs import is_output
from gpufleet.values.trees import Json, leaves, list_at, map_at, value_at

_UUID_ANNOTATION = "caren.nutanix.com/cluster-uuid"


def config_of(cluster: Json) -> Json:
    """The value of the `clusterConfig` variable."""
    named = (each for each in list_at(cluster, "spec.topology.variables") if value_at(each, "name") == "clusterConfig")
    return map_at(next(named, None), "value")


def check_edit(cluster: Json, domains: Sequence[Json], find: Find, at: At, *, keeps_encryption: bool) -> None:
    """`keeps_encryption` is true if the live cluster's `encryptionAtRest` stays, whatever `cluster` says."""
    if not (old := find("Cluster", cluster["metadata"]["name"])):
        return
    for domain in domains:
        name = domain["metadata"]["name"]
        earlier = find(domain["kind"], name)
        if earlier and not any(map(is_output, leaves(domain))) and earlier["spec"] != domain["spec"]:
            at.failure_domains[name.removeprefix(f"{cluster['metadata']['name']}-")].error(
                Rule.IMMUTABLE, "CAPX lets no failure domain change; give it a new name, which moves its machines"
            )
    was, now = config_of(old), config_of(cluster)
    # CAREN configures one provider and no `identity` to fall back on.
    if not keeps_encryption and was.get("encryptionAtRest") != now.get("encryptionAtRest"):
        at.error(
            Rule.ENCRYPTION,
            "this changes encryption at rest, and the API server could then read none of the Secrets that it has "
            "stored; put back the edition or the patch that set it",
        )
    uuid = old["metadata"].get("annotations", {}).get(_UUID_ANNOTATION)
    if not uuid or value_at(now, "addons.clusterAutoscaler") is not None:
        return
    # On a management cluster that manages itself, it is in that cluster's namespace.
    if chart := find("HelmChartProxy", f"cluster-autoscaler-{uuid}", in_any_namespace=True):
        metadata = chart["metadata"]
        at.addons.autoscaler.error(
            Rule.AUTOSCALER,
            "CAREN would leave its autoscaler running beside ours, and after the cluster is gone; remove it first: "
            f"kubectl -n {metadata['namespace']} delete helmchartproxy {metadata['name']}",
        )
