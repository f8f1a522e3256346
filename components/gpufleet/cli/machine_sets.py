"""Every kind of entry in the one form that `diff` compares."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from gpufleet.capi.objects import Manifests
from gpufleet.capi.pool import Pool
from gpufleet.capi.scaling import Size
from gpufleet.fleet import Fleet
from gpufleet.gcp.cluster import plan as gcp
from gpufleet.gcp.group.plan import GroupPlan
from gpufleet.gcp.template.plan import TemplatePlan
from gpufleet.inputs.trees import Json
from gpufleet.nutanix.cluster import plan as nutanix
from gpufleet.nutanix.cluster.manifests import pool_config
from gpufleet.nutanix.demand import ONE
from gpufleet.nutanix.image.plan import ImagePlan
from gpufleet.nutanix.vm.plan import VmPlan
from gpufleet.nvidia.sharing import Cards

_EVERYWHERE = ""
_NONE = Size(0, 0)


@dataclass(frozen=True)
class MachineSet:
    name: str
    size: Size
    specs: Mapping[str, Json]
    """By zone, everything that machines are replaced for."""
    cards: Cards | None = None
    surge: Mapping[str, int] = field(default_factory=dict)
    """By zone, the extra machines that a rollout starts."""
    shares: Mapping[str, Size] = field(default_factory=dict)
    on_change: str = "roll"
    held_against: tuple[str, ...] = ()
    """If given, a hold works only while one of these keys of the spec changes."""
    home: Mapping[str, object] = field(default_factory=dict)
    """What cannot change without deleting everything and starting again."""
    batch: bool = False


def machine_sets(fleet: Fleet) -> dict[tuple[str, str], MachineSet]:
    describe: dict[str, Any] = {
        "gcpClusters": _gcp_cluster,
        "gcpTemplates": _template,
        "gcpGroups": _group,
        "nutanixClusters": _nutanix_cluster,
        "nutanixImages": _image,
        "nutanixVms": _vm,
    }
    sets = {
        (entry.section, each.name): each for entry in fleet.entries for each in describe[entry.section](entry.prepared)
    }
    return sets | {
        (str(cluster.settings.at.path[0]), each.name): each for cluster in fleet.clusters for each in _charts(cluster)
    }


def _charts(cluster: Manifests[Any]) -> Iterator[MachineSet]:
    """These replace no machine, but they do restart or remove the network and the drivers on every one."""
    for role, chart in ("cni", getattr(cluster.plan, "cni", None)), ("gpu-operator", cluster.plan.gpu_operator.chart):
        if chart:
            name, spec = f"{cluster.settings.entry}/{role} (add-on)", {"chart": chart.version, **chart.values}
            yield MachineSet(name, _NONE, {_EVERYWHERE: spec}, on_change="update", home={"repoUrl": chart.repo_url})


def _pool(entry: str, pool: Pool, specs: Mapping[str, Json], shares: Mapping[str, Size]) -> MachineSet:
    return MachineSet(
        name=f"{entry}/{pool.name}",
        size=pool.size,
        specs=specs,
        cards=pool.gpus.cards if pool.gpus else None,
        surge={zone: min(pool.rollout.max_surge, shares.get(zone, pool.size).max) for zone in specs},
        shares=shares,
        on_change="held" if pool.held else "roll",
    )


def _gcp_cluster(cluster: Manifests[gcp.ClusterPlan]) -> Iterator[MachineSet]:
    entry, plan = cluster.settings.entry, cluster.plan
    specs: dict[str, Json] = {}
    for item in cluster.objects:
        spec = specs.setdefault(item.logical_name, {"version": str(cluster.settings.version)})
        if item.is_template:
            spec |= item.body["spec"]["template"]["spec"]
        elif item.kind == "KubeadmControlPlane":
            spec |= item.body["spec"]["kubeadmConfigSpec"]
    name, replicas = f"{entry}/control-plane", plan.control_plane.replicas
    yield MachineSet(name, Size(replicas, replicas), {_EVERYWHERE: specs[name]})
    for each in plan.pools:
        by_zone = {zone: specs[f"{entry}/{each.pool.name}/{zone}"] for zone in each.sizes}
        yield _pool(entry, each.pool, by_zone, each.sizes)


def _nutanix_cluster(cluster: Manifests[nutanix.ClusterPlan]) -> Iterator[MachineSet]:
    entry, plan = cluster.settings.entry, cluster.plan
    config = cluster.cluster.body["spec"]["topology"]["variables"][0]["value"]
    # Whatever else is in clusterConfig, such as registries, CAREN writes into every machine's bootstrap data.
    shared = {key: value for key, value in config.items() if key not in ("addons", "controlPlane", "nutanix")}
    shared |= {"version": str(cluster.settings.version), "clusterClass": plan.cluster_class}
    size = Size(plan.control_plane_replicas, plan.control_plane_replicas)
    yield MachineSet(f"{entry}/control-plane", size, {_EVERYWHERE: shared | config["controlPlane"]})
    for each in plan.pools:
        yield replace(
            _pool(entry, each.pool, {_EVERYWHERE: shared | pool_config(plan, each)}, {}), held_against=("version",)
        )


def _template(plan: TemplatePlan) -> Iterator[MachineSet]:
    yield MachineSet(f"{plan.name} (template)", _NONE, {_EVERYWHERE: plan.inputs}, on_change="replace")


def _group(plan: GroupPlan) -> Iterator[MachineSet]:
    template = plan.template
    yield MachineSet(
        name=plan.name,
        size=plan.size,
        specs={_EVERYWHERE: template.inputs if template else {"template": plan.template_link}},
        home={"zones": list(plan.zones), "project": plan.project},
        cards=template.machine.hardware.cards if template else None,
        surge={_EVERYWHERE: plan.update.max_surge},
        on_change="roll" if plan.update.automatic else "new VMs only",
        batch=plan.resize_request,
    )


def _image(plan: ImagePlan) -> Iterator[MachineSet]:
    action = "build" if plan.build else "import"
    yield MachineSet(f"{plan.entry} (image)", _NONE, {_EVERYWHERE: {"image": plan.name}}, on_change=action)


def _vm(plan: VmPlan) -> Iterator[MachineSet]:
    machine = plan.machine
    cards = machine.gpu.cards if machine.gpu else None
    spec = {**vars(machine), "own_image": None, "gpu": cards and str(cards)}
    yield MachineSet(plan.name, ONE, {_EVERYWHERE: spec}, cards, on_change="update")
