"""Edits that Cluster API and CAREN accept, and then carry out wrongly."""

from collections.abc import Sequence

from gpufleet.capi.baseline import Find
from gpufleet.capi.objects import Manifests
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.nutanix.cluster import failure_domains
from gpufleet.nutanix.cluster.failure_domains import UNCHANGING_DOMAIN
from gpufleet.values.outputs import is_output
from gpufleet.values.trees import Json, leaves, list_at, map_at, value_at

CARENS_VARIABLES = ("clusterConfig", "workerConfig")


def config_of(cluster: Json) -> Json:
    """The value of the `clusterConfig` variable."""
    return _value_of("clusterConfig", list_at(cluster, "spec.topology.variables"))


def worker_config_of(cluster: Json, pool: Json) -> Json:
    """A pool's override replaces the whole of the cluster's variable."""
    return _value_of("workerConfig", list_at(pool, "variables.overrides") + list_at(cluster, "spec.topology.variables"))


def _value_of(name: str, variables: Sequence[object]) -> Json:
    return map_at(next((each for each in variables if value_at(each, "name") == name), None), "value")


def check_edit(manifests: Manifests, find: Find, at: At) -> None:
    """Refuses a change to a failure domain, or to encryption at rest."""
    cluster = manifests.cluster.body
    if not (old := find("Cluster", cluster["metadata"]["name"])):
        return
    for domain in (item.body for item in manifests.objects if item.kind == failure_domains.KIND):
        name = domain["metadata"]["name"]
        earlier = find(domain["kind"], name)
        if earlier and not any(map(is_output, leaves(domain))) and earlier["spec"] != domain["spec"]:
            at.failure_domains[name.removeprefix(f"{cluster['metadata']['name']}-")].error(
                Rule.IMMUTABLE, UNCHANGING_DOMAIN
            )
    was, now = config_of(old), config_of(cluster)
    # CAREN configures one provider and no `identity` to fall back on.
    if was.get("encryptionAtRest") != now.get("encryptionAtRest"):
        at.error(
            Rule.ENCRYPTION,
            "this changes encryption at rest, and the API server could then read none of the Secrets that it has "
            "stored; put `patches` back as they were",
        )
