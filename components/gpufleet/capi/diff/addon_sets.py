"""A cluster's add-ons and other objects, for comparison. They replace no machine, but can disturb every one."""

from collections.abc import Iterator, Sequence

from gpufleet.capi import gpu_health, gpu_operator, own_charts, own_manifests
from gpufleet.capi.addons import values_of
from gpufleet.capi.objects import PAYLOAD_KEYS, Manifests, essence
from gpufleet.config.yaml_reader import read_documents, read_map
from gpufleet.machines.differences import Hidden
from gpufleet.machines.sets import EVERYWHERE, Action, Harmless, MachineSet
from gpufleet.machines.sizes import NONE
from gpufleet.nvidia.facts import chart_needed_for
from gpufleet.nvidia.operator import restarts_drivers
from gpufleet.nvidia.pool_drivers import pool_drivers_in
from gpufleet.values.trees import Json, list_at, map_at, merged, value_at

RELEASE_LOCATION = ("repoURL", "chartName", "releaseName", "namespace")
"""The add-on provider uninstalls a release, and installs it again, if one of these changes."""
_PART_OF_A_POOL = ("KubeadmControlPlane", "MachineDeployment", "MachineHealthCheck")
_OWN = (own_charts.ROLE, own_manifests.ROLE)
_ON_REMOVAL = {
    ("HelmChartProxy", own_charts.ROLE): "its release is uninstalled, with all that it runs",
    ("ClusterResourceSet", own_manifests.ROLE): "its objects stay in the cluster; delete them there",
    ("HelmChartProxy", "cni"): "Calico is uninstalled, and no Pod has a network until you install another CNI",
    ("HelmChartProxy", "gpu-operator"): "the driver and the device plugin are uninstalled, and any GPU Pod fails",
    ("ClusterResourceSet", "cloud-controller"): (
        "the cloud controller that runs is left behind, and is never updated or repaired again. "
        "Without one, no new node becomes usable, so run your own"
    ),
    ("ClusterResourceSet", "storage"): (
        "a driver that runs is left behind, and is never updated. Every volume's disk stays, with its data and its bill"
    ),
    ("ClusterResourceSet", gpu_health.ROLE): (
        "no node is replaced for a GPU fault any more. A detector that runs is left behind; delete its DaemonSet"
    ),
    ("ClusterResourceSet", "metadata-guard"): "a guard that runs is left behind; delete its two DaemonSets",
    ("Deployment", "autoscaler"): "autoscaled pools stay at their present size",
}


def addon_sets(manifests: Manifests, objects: Sequence[Json]) -> Iterator[MachineSet]:
    """A set for each object that is not part of the control plane or of a pool."""
    settings = manifests.settings
    for item in objects:
        kind = item["kind"]
        if kind in _PART_OF_A_POOL or kind.endswith("Template"):
            continue
        role = item["metadata"]["name"].removeprefix(settings.name).removeprefix("-")
        name, on_removal = (
            f"{settings.entry}/{role} (add-on)",
            _ON_REMOVAL.get((kind, next(filter(role.startswith, _OWN), role))),
        )
        if kind == "HelmChartProxy":
            yield _chart_set(name, item, on_removal, is_operator=role == gpu_operator.CHART)
            continue
        content = essence(item)
        if kind == "Secret":
            content = {"data": Hidden(item.get(PAYLOAD_KEYS[kind]))}
        if role.startswith(own_manifests.ROLE) and kind in PAYLOAD_KEYS:
            content = {"data": _objects_in(item)}
        is_addon = kind == "ClusterResourceSet" and on_removal
        label = name if is_addon else f"{'/'.join(filter(None, [settings.entry, role]))} ({kind})"
        yield MachineSet(
            name=label,
            size=NONE,
            specs={EVERYWHERE: {}},
            settings=content,
            side_effects=_effects_of_new_data(item, role),
            on_removal=on_removal,
            is_minor=not is_addon,
        )


def _objects_in(item: Json) -> Json:
    """Returns the objects of one of the user's manifests, by kind and name, so that a change can name them."""
    text = next(iter((map_at(item, "data") or map_at(item, "stringData")).values()), "")
    objects = [document.value for document in read_documents(str(text).encode())]
    return {f"{value_at(each, 'kind')} {value_at(each, 'metadata.name')}": Hidden(each) for each in objects if each}


def _effects_of_new_data(item: Json, role: str) -> dict[str, str]:
    # Of our objects, only a registry's Secret has any of these keys.
    if {"password", "ca.crt", "config.json"} & {*map_at(item, "stringData"), *map_at(item, "data")}:
        return {"data": Harmless("a node reads this when it boots, so those that run keep the old login or authority")}
    if role.startswith(own_manifests.ROLE):
        return {"data": "each of its objects is replaced whole; one that has left the file stays in the cluster"}
    return {}


def _chart_set(name: str, proxy: Json, on_removal: str | None, *, is_operator: bool) -> MachineSet:
    spec, values = proxy["spec"], values_of(proxy)
    if values is None:
        values = {"valuesTemplate": spec["valuesTemplate"]}
    return MachineSet(
        name=name,
        size=NONE,
        specs={EVERYWHERE: {"chart": spec.get("version"), **(_operator_settings(values) if is_operator else values)}},
        settings=merged(essence(proxy), {"spec": {"valuesTemplate": None}}),
        on_change=Action.UPDATE,
        location={key: spec.get(key) or "" for key in RELEASE_LOCATION},
        side_effects=_operator_side_effects(str(spec.get("version")), values) if is_operator else {},
        on_removal=on_removal,
    )


def _operator_settings(values: Json) -> Json:
    """The values, arranged so that each top-level key has one effect on the nodes."""
    # The device plugin's configs are YAML text, in which a changed count would be lost to the reader.
    texts = map_at(values, "devicePlugin.config.data")
    configs = {name: read_map(text) or text for name, text in texts.items() if isinstance(text, str)}
    arranged = {
        "devicePlugin": {"config": {"data": configs}},
        "driver": {"nvidiaDriverCRD": {"enabled": None}, "upgradePolicy": {"autoUpgrade": None}},
        # The pools' own rows show their drivers.
        "extraObjects": [item for item in list_at(values, "extraObjects") if item not in pool_drivers_in(values)]
        or None,
        "nvidiaDriverCRD": bool(value_at(values, "driver.nvidiaDriverCRD.enabled")),
        "autoUpgrade": value_at(values, "driver.upgradePolicy.autoUpgrade", True),
    }
    return dict(merged(values, arranged))


def _operator_side_effects(version: str, values: Json) -> dict[str, str]:
    effects: dict[str, str] = {
        "toolkit": Harmless("containerd restarts on every GPU node, and running containers carry on"),
        "devicePlugin": Harmless("the device plugin restarts on every GPU node, and running Pods carry on"),
    }
    if not value_at(values, "driver.enabled", True):
        return effects
    if restarts_drivers(values):
        effects["driver"] = (
            "the driver restarts on every GPU node in turn, held pools included, and their GPU Pods are evicted. "
            "One with an emptyDir stops that, and leaves its node cordoned"
        )
    else:
        effects["driver"] = Harmless("running nodes keep their driver, and new nodes get this one")
    is_per_system = value_at(values, "driver.nvidiaDriverCRD.enabled")
    if not is_per_system or chart_needed_for("hands_over_driver_pods", version):
        effects["nvidiaDriverCRD"] = "the driver restarts on every GPU node at once, and their GPU Pods are evicted"
    return effects
