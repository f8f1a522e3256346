"""Reads and writes the sets of nodes of a cluster whose topology CAREN fills in."""

from collections.abc import Iterator, Mapping, Sequence

from gpufleet.capi.marks import from_annotation, to_annotation
from gpufleet.capi.node_sets import CONTROL_PLANE, MARK, NodeSet, key_of_pool
from gpufleet.capi.node_settings import with_taints_of
from gpufleet.capi.objects import Manifests, NodeSetBackend
from gpufleet.nutanix.cluster.edits import config_of, worker_config_of
from gpufleet.nutanix.cluster.running_nodes import keep_running
from gpufleet.nutanix.cluster.topology import POOLS, RENEWAL, in_every_machine, machine_of, with_worker_config
from gpufleet.values.trees import Json, item_at, map_at, value_at, with_item

_CONFIG = ("spec", "topology", "variables", "clusterConfig", "value")


def _sets_of(cluster: Json) -> Iterator[NodeSet]:
    marks = from_annotation(map_at(cluster, "metadata.annotations").get(MARK))
    config, shared = config_of(cluster), in_every_machine(cluster)
    plane = {
        "machine": with_item(map_at(config, "controlPlane"), [RENEWAL], None),
        "certNames": config.get("extraAPIServerCertSANs"),
        "encryptionAtRest": config.get("encryptionAtRest"),
    }
    yield NodeSet(CONTROL_PLANE, None, shared | plane, mark=item_at(marks, [CONTROL_PLANE]))
    for pool in item_at(cluster, POOLS) or []:
        own = {
            "machine": machine_of(cluster, pool),
            "class": pool.get("class"),
            "failureDomain": pool.get("failureDomain"),
            "rolloutAfter": value_at(pool, "rollout.after"),
        }
        key = key_of_pool(pool["name"])
        yield NodeSet(key, pool["name"], shared | own, mark=item_at(marks, [key]))


def _declared_in(manifests: Manifests) -> Iterator[NodeSet]:
    return _sets_of(manifests.cluster.body)


def _found_in(cluster: str, objects: Sequence[Json]) -> Iterator[NodeSet]:
    for item in objects:
        if item["kind"] == "Cluster":
            yield from _sets_of(item)


def _written_to(manifests: Manifests, sets: Mapping[str, NodeSet]) -> Manifests:
    cluster, plane = manifests.cluster.body, sets[CONTROL_PLANE].spec
    renewal = item_at(cluster, (*_CONFIG, "controlPlane", RENEWAL))
    body = with_item(cluster, (*_CONFIG, "controlPlane"), with_item(plane["machine"], [RENEWAL], renewal) or None)
    body = with_item(body, (*_CONFIG, "encryptionAtRest"), plane.get("encryptionAtRest"))
    pools = []
    for pool in item_at(cluster, POOLS) or []:
        machine = sets[key_of_pool(pool["name"])].spec["machine"]
        if machine != machine_of(cluster, pool):
            taints = with_taints_of(worker_config_of(cluster, pool).get("taints"), machine.get("taints"))
            pool = with_worker_config(pool, with_item(machine, ["taints"], taints))
        pools.append(pool)
    body = with_item(body, POOLS, pools or None)
    marks = to_annotation({key: each.mark for key, each in sets.items()})
    return manifests.with_bodies({manifests.cluster: with_item(body, ("metadata", "annotations", MARK), marks)})


CAREN_NODE_SETS = NodeSetBackend(_declared_in, _found_in, _written_to, keep_running)
