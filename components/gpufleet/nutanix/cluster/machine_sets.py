"""Reads a cluster's control plane and pools out of its final topology."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpufleet.capi.diff.addon_sets import addon_sets
from gpufleet.capi.diff.machine_sets import control_plane_set, pool_set, surge_of
from gpufleet.capi.objects import Manifests, by_kind_and_name
from gpufleet.capi.scaling import declared_size, size_of
from gpufleet.config.yaml_reader import read_map
from gpufleet.machines.sets import EVERYWHERE, Action, MachineSet
from gpufleet.machines.sizes import NONE
from gpufleet.nutanix.cluster.edits import config_of, worker_config_of
from gpufleet.nutanix.cluster.node_sets import RENEWAL, in_every_machine
from gpufleet.nvidia.sharing import MIG_CONFIG_LABEL, PLUGIN_CONFIG_LABEL
from gpufleet.values.trees import Json, list_at, map_at, merged, value_at

LABEL_RULES = "node-labels"
_MIG_CHANGES = "every node of the pool repartitions its GPUs at once, with no drain, and may reboot; its GPU Pods fail"
_MPS_CHANGES = "the MPS daemon of every node of the pool restarts at once, with no drain; Pods that use it fail"
_MAXIMUM_FALLS = "CAREN cuts the pool to a lower maximum at once, even if its nodes are busy"
_HOLD_FREEZES = (
    "while a held pool's version is behind, its size, bounds, labels and health check are frozen too, "
    "and Cluster API refuses any further change of version"
)


def machine_sets_in(manifests: Manifests, objects: Sequence[Json]) -> Iterator[MachineSet]:
    index, settings = by_kind_and_name(objects), manifests.settings
    if not (cluster := index.get(("Cluster", settings.name))):
        return
    topology, config = map_at(cluster, "spec.topology"), config_of(cluster)
    shared, plane = in_every_machine(cluster), map_at(topology, "controlPlane")
    machine = dict(map_at(config, "controlPlane"))
    in_place = {**plane, RENEWAL: machine.pop(RENEWAL, None), "dns": json.dumps(config.get("dns"))}
    own = {"certNames": config.get("extraAPIServerCertSANs"), "variables": plane.get("variables")}
    yield control_plane_set(manifests, size_of(plane, {}), shared | machine | own, in_place)
    yield _carens_addons(settings.entry, config)
    rules = read_map(
        str(map_at(index.get(("ConfigMap", f"{settings.name}-{LABEL_RULES}")), "data").get("manifest.yaml"))
    )
    labels = {value_at(rule, "name"): map_at(rule, "labels") for rule in list_at(rules, "spec.rules")}
    for pool in list_at(topology, "workers.machineDeployments"):
        yield _pool(manifests, pool, shared, worker_config_of(cluster, pool), labels.get(pool["name"], {}))
    covered = dict.fromkeys(["version", "classRef", "controlPlane", "workers", "variables"])
    rest = merged(cluster, {"spec": {"topology": covered, "nutanix": config.get("nutanix")}})
    yield from addon_sets(manifests, [rest if each is cluster else each for each in objects])


def _carens_addons(entry: str, config: Json) -> MachineSet:
    return MachineSet(
        name=f"{entry}/CAREN (add-ons)",
        size=NONE,
        specs={EVERYWHERE: {"addons": map_at(config, "addons")}},
        on_change=Action.UPDATE,
        side_effects={"addons": "CAREN applies this only with the next Kubernetes upgrade"},
        is_minor=True,
    )


def _pool(manifests: Manifests, pool: Json, shared: Json, config: Json, node_labels: Json) -> MachineSet:
    size = declared_size(pool, map_at(pool, "metadata.annotations"))
    overrides = {str(value_at(each, "name")): value_at(each, "value") for each in list_at(pool, "variables.overrides")}
    rolling = {key: pool.get(key) for key in ("class", "failureDomain")} | {"after": value_at(pool, "rollout.after")}
    spec = shared | {**overrides, "workerConfig": None} | config | rolling
    plugin_config = str(node_labels.get(PLUGIN_CONFIG_LABEL))
    mps = plugin_config if plugin_config.startswith("mps-") else None
    machines = pool_set(manifests, pool["name"], map_at(pool, "metadata.labels"), size, {EVERYWHERE: spec})
    return replace(
        machines,
        surge={EVERYWHERE: surge_of(pool, size)},
        settings={
            **pool,
            "variables": None,
            "nodeLabels": node_labels,
            "mig": node_labels.get(MIG_CONFIG_LABEL),
            "mps": mps,
        },
        side_effects={"mig": _MIG_CHANGES, "mps": _MPS_CHANGES},
        on_lower_max=_MAXIMUM_FALLS if size.autoscaled else None,
        # Cluster API's annotation defers an upgrade, and no other rollout.
        hold_needs_change_in=("version",),
        hold_freezes=_HOLD_FREEZES,
    )
