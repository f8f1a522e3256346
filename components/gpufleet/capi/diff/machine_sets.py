"""Reads a cluster's control plane and pools out of its final objects, so that no patch escapes a comparison."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from gpufleet.capi import control_plane
from gpufleet.capi.diff.addon_sets import addon_sets
from gpufleet.capi.labels import POOL_LABEL
from gpufleet.capi.node_settings import for_comparison, is_stewarded, labels_in, rolling_part
from gpufleet.capi.objects import POOL, Manifests, by_kind_and_name, essence
from gpufleet.capi.scaling import declared_size, size_of
from gpufleet.machines.sets import EVERYWHERE, Action, MachineSet
from gpufleet.machines.sizes import Size
from gpufleet.nvidia.pool_drivers import DRIVER_LABEL
from gpufleet.values.trees import Json, list_at, map_at, merged, value_at, with_item, with_value

Index = Mapping[tuple[str, str], Json]


def machine_sets_in(manifests: Manifests, objects: Sequence[Json]) -> Iterator[MachineSet]:
    """For a cluster with no ClusterClass."""
    index = by_kind_and_name(objects)
    for plane in (each for each in objects if each["kind"] == "KubeadmControlPlane"):
        spec = {
            "version": value_at(plane, "spec.version"),
            **_template_spec(index, value_at(plane, "spec.machineTemplate.spec.infrastructureRef")),
            # Cluster API changes CoreDNS in place.
            **with_item(map_at(plane, "spec.kubeadmConfigSpec"), ("clusterConfiguration", "dns"), None),
            "rolloutAfter": value_at(plane, "spec.rollout.after"),
        }
        yield control_plane_set(manifests, size_of(plane["spec"], {}), spec, _settings(plane, index))
    for first_name, deployments in deployments_by_pool(manifests.settings.name, objects).items():
        yield _pool(manifests, first_name, deployments, index)
    yield from addon_sets(manifests, objects)


def machine_sets_of(manifests: Manifests) -> list[MachineSet]:
    """The control plane and the pools, on any provider, without the add-ons."""
    plane = f"{manifests.settings.entry}/{control_plane.ROLE}"
    return [each for each in manifests.machine_sets_in(manifests, manifests.bodies) if each.key or each.name == plane]


def deployments_by_pool(cluster: str, objects: Sequence[Json]) -> dict[str, list[Json]]:
    """The MachineDeployments among these objects, by the first name of each pool."""
    found: dict[str, list[Json]] = {}
    for deployment in (each for each in objects if each["kind"] == "MachineDeployment"):
        found.setdefault(first_name_of(cluster, deployment), []).append(deployment)
    return found


def first_name_of(cluster: str, deployment: Json) -> str:
    """The first name of a MachineDeployment's pool, which its own name has between the cluster's and the zone's."""
    in_name = deployment["metadata"]["name"].removeprefix(f"{cluster}-").rpartition("-")[0]
    return str(map_at(deployment, "metadata.annotations").get(POOL, in_name))


def zone_of(deployment: Json) -> str:
    return str(value_at(deployment, "spec.template.spec.failureDomain", EVERYWHERE))


def control_plane_set(manifests: Manifests, size: Size, spec: Json, settings: Json) -> MachineSet:
    name = f"{manifests.settings.entry}/{control_plane.ROLE}"
    return MachineSet(
        name,
        size,
        {EVERYWHERE: spec},
        settings=settings | {"options": manifests.settings.options},
        protected=manifests.settings.protected,
        retained=manifests.settings.is_retained,
        renew=manifests.control_plane.renew,
    )


def pool_set(manifests: Manifests, first_name: str, labels: Json, size: Size, specs: Mapping[str, Json]) -> MachineSet:
    """`labels` are those of the pool's Machines, which hold its present name."""
    name = labels.get(POOL_LABEL, first_name)
    pool = next((each for each in manifests.pools if each.first_name == first_name), None)
    return MachineSet(
        name=f"{manifests.settings.entry}/{name}{' (pool)' if name == control_plane.ROLE else ''}",
        key=f"pool {first_name}",
        size=size,
        specs=specs,
        cards=pool.gpus.cards if pool and pool.gpus else None,
        renew=pool.renew if pool else None,
        on_change=Action.HELD if pool and pool.held else Action.ROLL,
    )


def replacing_conditions(health_check: Json | None) -> set[str]:
    """Returns the conditions of a Node for which a health check replaces it."""
    return {str(value_at(each, "type")) for each in list_at(health_check, "checks.unhealthyNodeConditions")}


def surge_of(spec: Json, size: Size) -> int:
    surge = value_at(spec, "rollout.strategy.rollingUpdate.maxSurge", 1)
    return min(surge, size.max) if isinstance(surge, int) else size.max


def _pool(manifests: Manifests, first_name: str, deployments: Sequence[Json], index: Index) -> MachineSet:
    by_zone = {zone_of(each): each for each in deployments}
    # A patch can put several in one zone.
    sizes = [(zone_of(each), declared_size(each["spec"], map_at(each, "metadata.annotations"))) for each in deployments]
    shares = {zone: Size.total([size for other, size in sizes if other == zone]) for zone in by_zone}
    total = Size.total(list(shares.values()))
    labels = map_at(deployments[0], "spec.template.metadata.labels")
    specs = {
        zone: _rolling_spec(each, index, is_adopted=manifests.settings.is_adopted) for zone, each in by_zone.items()
    }
    settings = {zone: _settings(each, index) for zone, each in by_zone.items()}
    return replace(
        pool_set(manifests, first_name, labels, total, specs),
        shares=shares,
        surge={zone: surge_of(each["spec"], shares[zone]) for zone, each in by_zone.items()},
        settings=settings,
        replaces_on=replacing_conditions(
            index.get(("MachineHealthCheck", deployments[0]["metadata"]["name"]), {}).get("spec")
        ),
    )


def _settings(owner: Json, index: Index) -> Json:
    """A MachineDeployment or a control plane, with what changes in place in its health check and its templates."""
    machine = map_at(owner, "spec.template.spec") or map_at(owner, "spec.machineTemplate.spec")
    references = (machine.get("infrastructureRef"), value_at(machine, "bootstrap.configRef"))
    templates = (index.get((str(value_at(each, "kind")), str(value_at(each, "name")))) for each in references)
    check = index.get(("MachineHealthCheck", owner["metadata"]["name"]))
    parts = {each["kind"]: essence(each)["metadata"] for each in templates if each}
    own = essence(owner)
    if owner["kind"] == "MachineDeployment":
        template, node_settings = for_comparison(map_at(owner, "spec.template"))
        own = with_value(own, "spec.template", template) | node_settings
        bootstrap = index.get(("KubeadmConfigTemplate", str(value_at(references[1], "name"))))
        own["driver"] = (labels_in(map_at(bootstrap, "spec")) or {}).get(DRIVER_LABEL)
    return {**own, **parts, "healthCheck": check and essence(check)}


def _rolling_spec(deployment: Json, index: Index, *, is_adopted: bool) -> Json:
    """What Cluster API replaces a pool's machines for."""
    machine = map_at(deployment, "spec.template.spec")
    has_steward = is_stewarded(map_at(deployment, "spec.template"))
    part = rolling_part if has_steward else dict
    return {
        # A template that was adopted under a name of its own loses that name with any edit, even that of a label.
        "bootstrapTemplate": value_at(machine, "bootstrap.configRef.name") if is_adopted and has_steward else None,
        "version": machine.get("version"),
        **_template_spec(index, machine.get("infrastructureRef")),
        **_template_spec(index, value_at(machine, "bootstrap.configRef"), part),
        "dataSecretName": value_at(machine, "bootstrap.dataSecretName"),
        "rolloutAfter": value_at(deployment, "spec.rollout.after"),
    }


def _template_spec(index: Index, reference: object, rolling: Callable[[Json], Json] = dict) -> Json:
    """A template's name is the hash of all that is returned, so these differ exactly when the names do."""
    kind, name = str(value_at(reference, "kind")), str(value_at(reference, "name"))
    if not (template := index.get((kind, name))):
        return {kind: name}
    spec = rolling(template["spec"])
    rest = merged(spec, {"template": {"spec": None}})
    return {**map_at(spec, "template.spec"), **({kind: rest} if rest != {"template": {}} else {})}
