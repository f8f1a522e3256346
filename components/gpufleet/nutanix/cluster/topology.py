"""Reads and writes the parts of a Cluster's topology that its machines are made from."""

import math

from gpufleet.capi.node_settings import is_stewarded, rolling_taints
from gpufleet.capi.pool import HINT
from gpufleet.nutanix.cluster.edits import CARENS_VARIABLES, config_of, worker_config_of
from gpufleet.values.trees import Json, item_at, list_at, map_at, value_at, with_item

# CAREN writes every other key of clusterConfig, such as the registries, into each machine's bootstrap data.
_NOT_IN_EVERY_MACHINE = ("addons", "controlPlane", "dns", "encryptionAtRest", "extraAPIServerCertSANs", "nutanix")
RENEWAL = "autoRenewCertificates"
"""The one key of the control plane's variable that changes in place."""
POOLS = ("spec", "topology", "workers", "machineDeployments")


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


def machine_of(cluster: Json, pool: Json) -> Json:
    """Returns that part of a pool's workerConfig which its nodes must be replaced for."""
    config = worker_config_of(cluster, pool)
    return rolling_config(config) if is_stewarded(pool) else config


def rolling_config(config: Json) -> Json:
    """Returns a workerConfig without the taints that the steward changes in place."""
    return dict(with_item(config, ["taints"], rolling_taints(config.get("taints"))))


def with_worker_config(pool: Json, config: Json) -> Json:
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
