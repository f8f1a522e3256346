"""Reads and writes the sets of nodes of a cluster whose topology CAREN fills in."""

import math
from collections.abc import Iterator, Mapping, Sequence

from gpufleet.capi.diff.marks import from_annotation, to_annotation
from gpufleet.capi.node_sets import CONTROL_PLANE, MARK, NodeSet, key_of_pool
from gpufleet.capi.objects import Manifests, NodeSetBackend
from gpufleet.capi.pool import HINT
from gpufleet.nutanix.cluster.edits import CARENS_VARIABLES, config_of, worker_config_of
from gpufleet.values.trees import Json, item_at, list_at, map_at, value_at, with_item

# CAREN writes every other key of clusterConfig, such as the registries, into each machine's bootstrap data.
_NOT_IN_EVERY_MACHINE = ("addons", "controlPlane", "dns", "encryptionAtRest", "extraAPIServerCertSANs", "nutanix")
RENEWAL = "autoRenewCertificates"
"""The one key of the control plane's variable that changes in place."""
_CONFIG = ("spec", "topology", "variables", "clusterConfig", "value")
_POOLS = ("spec", "topology", "workers", "machineDeployments")


def in_every_machine(cluster: Json) -> Json:
    """Returns the settings of a Cluster that every one of its machines is made from."""
    topology = map_at(cluster, "spec.topology")
    others = [each for each in list_at(topology, "variables") if value_at(each, "name") not in CARENS_VARIABLES]
    shared = {key: value for key, value in config_of(cluster).items() if key not in _NOT_IN_EVERY_MACHINE}
    return shared | {
        "version": topology.get("version"),
        "clusterClass": value_at(topology, "classRef.name"),
        "otherVariables": others,
    }


def _sets_of(cluster: Json) -> Iterator[NodeSet]:
    marks = from_annotation(map_at(cluster, "metadata.annotations").get(MARK))
    config, shared = config_of(cluster), in_every_machine(cluster)
    plane = {
        "machine": with_item(map_at(config, "controlPlane"), [RENEWAL], None),
        "certNames": config.get("extraAPIServerCertSANs"),
        "encryptionAtRest": config.get("encryptionAtRest"),
    }
    yield NodeSet(CONTROL_PLANE, None, shared | plane, mark=item_at(marks, [CONTROL_PLANE]))
    for pool in item_at(cluster, _POOLS) or []:
        own = {
            "machine": worker_config_of(cluster, pool),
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
    for pool in item_at(cluster, _POOLS) or []:
        machine = sets[key_of_pool(pool["name"])].spec["machine"]
        pools.append(pool if machine == worker_config_of(cluster, pool) else _with_machine(pool, machine))
    body = with_item(body, _POOLS, pools or None)
    marks = to_annotation({key: each.mark for key, each in sets.items()})
    return manifests.with_bodies({manifests.cluster: with_item(body, ("metadata", "annotations", MARK), marks)})


def _with_machine(pool: Json, config: Json) -> Json:
    """Returns a pool with another workerConfig, and tells the autoscaler of the size that its new nodes will have."""
    overrides = list_at(pool, "variables.overrides")
    overrides = with_item(overrides, ["workerConfig"], {"name": "workerConfig", "value": config})
    pool = with_item(pool, ("variables", "overrides"), overrides)
    details = map_at(config, "nutanix.machineDetails")
    hints = {
        "cpu": str(math.prod(details.get(key, 1) for key in ("vcpuSockets", "vcpusPerSocket"))),
        "memory": details.get("memorySize"),
        "ephemeral-disk": details.get("systemDiskSize"),
    }
    for name, value in hints.items():
        path = ("metadata", "annotations", f"{HINT}/{name}")
        if item_at(pool, path):
            pool = with_item(pool, path, _in_mib(value) if name == "memory" else value)
    return dict(pool)


def _in_mib(size: object) -> object:
    """Spells a size as the pool's hint does, so that keeping a pool changes none of its annotations."""
    gib = str(size).removesuffix("Gi")
    return f"{int(gib) * 1024}Mi" if gib.isdecimal() else size


# Cluster API's annotation defers an upgrade, and no other rollout.
CAREN_NODE_SETS = NodeSetBackend(_declared_in, _found_in, _written_to, can_hold=False)
