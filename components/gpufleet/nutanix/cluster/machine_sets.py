"""Reads a cluster's control plane and pools out of its final topology."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpufleet.capi.diff.addon_sets import addon_sets
from gpufleet.capi.diff.machine_sets import control_plane_set, pool_set, replacing_conditions, surge_of
from gpufleet.capi.node_settings import follows_machine, for_comparison
from gpufleet.capi.objects import Manifests, by_kind_and_name
from gpufleet.capi.scaling import declared_size, size_of
from gpufleet.machines.sets import EVERYWHERE, Action, Harmless, MachineSet
from gpufleet.machines.sizes import NONE
from gpufleet.nutanix.cluster.edits import config_of
from gpufleet.nutanix.cluster.label_rules import LABEL_RULES, from_config_map
from gpufleet.nutanix.cluster.topology import RENEWAL, in_every_machine, machine_of
from gpufleet.nvidia.pool_drivers import DRIVER_LABEL
from gpufleet.values.trees import Json, list_at, map_at, merged, value_at

_NEW_NODES_ONLY = Harmless("running nodes keep their GPUs' labels and sharing until they are replaced")
_MAXIMUM_FALLS = "the maximum falls only as far as the pool's size; a later `pulumi up` takes it further"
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
    rules = from_config_map(index.get(("ConfigMap", f"{settings.name}-{LABEL_RULES}")))
    for pool in list_at(topology, "workers.machineDeployments"):
        labels = dict(rules[pool["name"]].labels) if pool["name"] in rules else {}
        yield _pool(manifests, pool, shared, machine_of(cluster, pool), labels)
    covered = dict.fromkeys(["version", "classRef", "controlPlane", "workers", "variables"])
    rest = merged(cluster, {"spec": {"topology": covered, "nutanix": config.get("nutanix")}})
    yield from addon_sets(manifests, [rest if each is cluster else each for each in objects])


def _carens_addons(entry: str, config: Json) -> MachineSet:
    return MachineSet(
        name=f"{entry}/CAREN (add-ons)",
        size=NONE,
        # We keep the cloud controller's login current ourselves.
        specs={EVERYWHERE: {"addons": merged(map_at(config, "addons"), {"ccm": {"credentials": None}})}},
        on_change=Action.UPDATE,
        side_effects={"addons": "CAREN applies this only with the next Kubernetes upgrade"},
        is_minor=True,
    )


def _pool(manifests: Manifests, pool: Json, shared: Json, config: Json, node_labels: Json) -> MachineSet:
    size = declared_size(pool, map_at(pool, "metadata.annotations"))
    overrides = {str(value_at(each, "name")): value_at(each, "value") for each in list_at(pool, "variables.overrides")}
    rolling = {key: pool.get(key) for key in ("class", "failureDomain")} | {"after": value_at(pool, "rollout.after")}
    spec = shared | {**overrides, "workerConfig": None} | config | rolling
    following = {key: value for key, value in node_labels.items() if follows_machine(key) and key != DRIVER_LABEL}
    machines = pool_set(manifests, pool["name"], map_at(pool, "metadata.labels"), size, {EVERYWHERE: spec})
    entry, node_settings = for_comparison(pool)
    return replace(
        machines,
        surge={EVERYWHERE: surge_of(pool, size)},
        settings={
            **entry,
            **node_settings,
            "variables": None,
            "nodeLabels": {key: value for key, value in node_labels.items() if not follows_machine(key)},
            "driver": node_labels.get(DRIVER_LABEL),
            "nvidiaLabels": following,
        },
        side_effects={"nvidiaLabels": _NEW_NODES_ONLY},
        replaces_on=replacing_conditions(pool.get("healthCheck")),
        on_lower_max=_MAXIMUM_FALLS if size.autoscaled else None,
        hold_freezes=_HOLD_FREEZES,
    )
