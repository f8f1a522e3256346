"""Drafts an entry for a CAPG cluster with a kubeadm control plane."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from gpufleet.capi.api_server import ADMISSION, OUR_PLUGINS
from gpufleet.capi.bindings import Pin
from gpufleet.capi.control_plane import ROLE
from gpufleet.capi.deployments import deployment_name
from gpufleet.capi.diff.machine_sets import zone_of
from gpufleet.capi.inline_secrets import with_markers
from gpufleet.capi.labels import POOL_LABEL
from gpufleet.capi.node_settings import is_stewarded, rolling_part
from gpufleet.capi.objects import Manifests
from gpufleet.capi.plain_objects import plain
from gpufleet.capi.scaling import MAX_SIZE
from gpufleet.gcp.cluster.capg import CAPG
from gpufleet.gcp.cluster.section import SECTION
from gpufleet.importing import common_keys
from gpufleet.importing.draft import Draft, Guess, Keys, Scope
from gpufleet.importing.fitting import Parts
from gpufleet.importing.gcp_machines import guess_api_server, guess_kubelet, guess_machine
from gpufleet.importing.sources import Objects, RefusedError
from gpufleet.machines.sizes import Size
from gpufleet.values.trees import Json, by_name, digest, list_at, map_at, merged, pruned, value_at
from gpufleet.values.wording import quoted

_MACHINE = "spec.template.spec"
# These follow from the names in `adopt`.
_NAMES = {"name": None}
_WITHOUT_TEMPLATE_NAMES = {
    "MachineDeployment": {"template": {"spec": {"infrastructureRef": _NAMES, "bootstrap": {"configRef": _NAMES}}}},
    "KubeadmControlPlane": {"machineTemplate": {"spec": {"infrastructureRef": _NAMES}}},
}


@dataclass(frozen=True)
class _Deployment:
    whole: Json
    machine_template: Json
    bootstrap_template: Json

    @property
    def name(self) -> str:
        return str(self.whole["metadata"]["name"])

    @property
    def objects(self) -> list[Json]:
        return [self.whole, self.machine_template, self.bootstrap_template]

    @property
    def bootstrap_pin(self) -> str | None:
        has_steward = is_stewarded(map_at(self.whole, "spec.template"))
        return _pin(self.bootstrap_template, self.name, rolling_part if has_steward else dict)


def parts_of(manifests: Manifests) -> Parts:
    parts: dict[tuple[Scope, str], list[Json]] = {}
    for item in manifests.objects:
        # A pool's objects are named ENTRY/POOL/ZONE.
        _, *role = item.logical_name.split("/")
        parts.setdefault((role[0] if len(role) > 1 else None, item.kind), []).append(_compared(item.body))
    return parts


def draft_of(cluster: Json, objects: Objects, not_ours: Collection[Scope]) -> Draft:
    """Machines that gpufleet seems to have rendered get our defaults, unless they are in `not_ours`."""
    name = cluster["metadata"]["name"]
    infrastructure = _referred(objects, cluster, "spec.infrastructureRef", CAPG.cluster_kind)
    plane = _referred(objects, cluster, "spec.controlPlaneRef", "KubeadmControlPlane")
    template = _referred(objects, plane, "spec.machineTemplate.spec.infrastructureRef", CAPG.template_kind)
    deployments = [
        _Deployment(
            objects.take(cluster, "MachineDeployment", each["metadata"]["name"]),
            _referred(objects, each, f"{_MACHINE}.infrastructureRef", CAPG.template_kind),
            _referred(objects, each, f"{_MACHINE}.bootstrap.configRef", "KubeadmConfigTemplate"),
        )
        for each in objects.deployments_of(cluster)
    ]
    place, spec, machine = (
        _written(infrastructure)["spec"],
        _written(plane)["spec"],
        map_at(_written(template), _MACHINE),
    )
    kubeadm = map_at(spec, "kubeadmConfigSpec")
    flags = by_name(list_at(kubeadm, "clusterConfiguration.apiServer.extraArgs")) or {}
    is_ours = str(value_at(flags.get(ADMISSION), "value")).startswith(",".join(OUR_PLUGINS)) and None not in not_ours
    adopt = {
        "defaults": is_ours or None,
        "infrastructure": _unless(infrastructure["metadata"]["name"], name),
        "controlPlane": _unless(plane["metadata"]["name"], f"{name}-{ROLE}"),
        "machineTemplate": _pin(template, f"{name}-{ROLE}"),
    }
    entry = common_keys.first_keys(cluster, spec.get("version")) | {
        "project": place.get("project"),
        "region": place.get("region"),
        "controlPlane": {"machineType": machine.get("instanceType")},
        "adopt": pruned(adopt),
    }
    draft = Draft(SECTION, entry)
    _want(draft, None, [cluster, infrastructure, plane, template])
    common_keys.guess_cluster(draft, _written(cluster))
    common_keys.guess_users(draft, list_at(kubeadm, "users"), "kubeadmConfigSpec.users", "spec.users")
    _guess_network(
        draft, name, place, [machine, *(map_at(_written(each.machine_template), _MACHINE) for each in deployments)]
    )
    draft.guess(None, "controlPlane.replicas", spec.get("replicas"), "spec.replicas", is_essential=True)
    draft.guess(None, "controlPlane.zones", place.get("failureDomains"), "spec.failureDomains")
    is_internal = value_at(place, "loadBalancer.loadBalancerType") == "Internal"
    draft.guess(
        None, "controlPlane.endpointAccess", "internal" if is_internal else None, "loadBalancer.loadBalancerType"
    )
    guess_machine(draft, None, machine)
    guess_kubelet(draft, None, kubeadm)
    guess_api_server(draft, kubeadm)
    ours, others = _our_pools(name, deployments, not_ours)
    for pool, members in ours.items():
        _add_pool(draft, pool, members, {"defaults": True})
    for each in others:
        pool = common_keys.pool_name(each.name, name, entry.get("pools", {}))
        _add_pool(draft, pool, [each], _binding(each, entry))
    return draft


def _our_pools(
    cluster: str, deployments: Sequence[_Deployment], not_ours: Collection[Scope]
) -> tuple[dict[str, list[_Deployment]], list[_Deployment]]:
    """The pools that have our label and all of our names, each in the order of its zones, and the rest."""
    ours: dict[str, list[_Deployment]] = {}
    others = []
    for each in sorted(deployments, key=lambda each: (zone_of(each.whole), each.name)):
        pool = str(map_at(each.whole, "spec.template.metadata.labels").get(POOL_LABEL))
        is_named_so = each.name == deployment_name(cluster, pool, zone_of(each.whole))
        has_our_templates = not _pin(each.machine_template, each.name) and not each.bootstrap_pin
        if is_named_so and pool not in not_ours and has_our_templates:
            ours.setdefault(pool, []).append(each)
        else:
            others.append(each)
    return ours, sorted(others, key=lambda each: each.name)


def _binding(deployment: _Deployment, entry: Json) -> Json:
    zone = zone_of(deployment.whole)
    gpu = next(iter(list_at(deployment.machine_template, f"{_MACHINE}.guestAccelerators")), None)
    link = value_at(gpu, "type")
    is_as_ours = str(link).rpartition("/")[0] == f"projects/{entry['project']}/zones/{zone}/acceleratorTypes"
    return pruned(
        {
            "name": deployment.name,
            "zone": zone or None,
            "machineTemplate": _pin(deployment.machine_template, deployment.name),
            "bootstrapTemplate": deployment.bootstrap_pin,
            "accelerator": None if is_as_ours else link,
        }
    )


def _add_pool(draft: Draft, pool: str, members: Sequence[_Deployment], binding: Json) -> None:
    deployment, machine, kubeadm = map(_written, members[0].objects)
    machine, kubeadm = map_at(machine, _MACHINE), map_at(kubeadm, _MACHINE)
    sizes = {zone_of(each.whole): common_keys.size_in(_written(each.whole)) for each in members}
    total = Size.total(list(sizes.values()))
    keys = {
        "machineType": machine.get("instanceType"),
        "zones": list(filter(None, sizes)),
        **common_keys.size_keys(total),
    }
    if (version := value_at(deployment, f"{_MACHINE}.version")) not in (None, draft.entry["kubernetesVersion"]):
        keys["holdUpgrade"], binding["heldVersion"] = True, version
    draft.entry.setdefault("pools", {})[pool] = pruned(keys)
    draft.entry["adopt"].setdefault("pools", {})[pool] = binding
    _want(draft, pool, [item for each in members for item in each.objects])
    if len(sizes) > 1:
        shares = {zone: size.max for zone, size in sizes.items()}
        draft.guess(pool, "zoneSizes", shares, "spec.replicas", f"annotations.{MAX_SIZE}")
    guess_machine(draft, pool, machine)
    guess_kubelet(draft, pool, kubeadm)
    common_keys.guess_synced_labels(draft, pool, map_at(deployment, "spec.template.metadata.labels"))
    common_keys.guess_rollout(
        draft, pool, map_at(deployment, "spec.rollout.strategy"), map_at(deployment, f"{_MACHINE}.deletion")
    )
    taints = list_at(kubeadm, "joinConfiguration.nodeRegistration.taints")
    common_keys.guess_taints(
        draft,
        pool,
        taints,
        "nodeRegistration.taints",
        has_gpu="guestAccelerators" in machine,
        by_default="defaults" in binding,
    )


def _guess_network(draft: Draft, cluster: str, place: Json, machines: Sequence[Json]) -> None:
    network = map_at(place, "network")
    are_public = all(each.get("publicIP") is True for each in machines)
    is_new = network.get("name") == cluster and "hostProject" not in network
    keys = {
        "name": None if is_new else network.get("name", "default"),
        "egress": "public-ip" if are_public else None if is_new else "existing-nat",
    }
    draft.entry |= pruned({"network": keys})
    draft.guess(None, "network.hostProject", network.get("hostProject"), "network.hostProject")
    draft.guess(None, "network.mtu", network.get("mtu") if is_new else None, "network.mtu")
    subnet = machines[0].get("subnet")
    if is_new and (cidr := value_at(next(iter(list_at(network, "subnets")), None), "cidrBlock")):
        named: Keys = {("network", "subnet"): subnet} if subnet not in (None, cluster) else {}
        fields = ["network.subnets", "network.autoCreateSubnetworks", "spec.subnet"]
        draft.guesses.append(Guess({("network", "subnetCidr"): cidr, **named}, fields, is_for_all=True))
    elif subnet and not is_new:
        draft.guesses.append(Guess({("network", "subnet"): subnet}, ["spec.subnet"], is_for_all=True))


def _want(draft: Draft, scope: Scope, objects: Sequence[Json]) -> None:
    draft.objects += objects
    for item in objects:
        draft.wanted.setdefault((scope, item["kind"]), []).append(_compared(item))


def _referred(objects: Objects, user: Json, path: str, kind: str) -> Json:
    if (written := value_at(user, f"{path}.kind")) != kind:
        subject = f"its {user['kind']} {quoted(user['metadata']['name'])}"
        raise RefusedError(f"{subject} has {quoted(written) if written else 'nothing'} where gpufleet needs a {kind}")
    return objects.take(user, kind, value_at(user, f"{path}.name"))


def _written(item: Json) -> Json:
    return dict(with_markers(plain(item, CAPG.filled)))


def _compared(item: Json) -> Json:
    return dict(merged(_written(item), {"spec": _WITHOUT_TEMPLATE_NAMES.get(item["kind"], {})}))


def _pin(template: Json, prefix: str, named_by: Callable[[Json], Json] = dict) -> str | None:
    """None if the template has the name that we would give it, which is a hash of the part that `named_by` returns."""
    name, spec = template["metadata"]["name"], _written(template)["spec"]
    return None if name == f"{prefix}-{digest(named_by(spec))}" else str(Pin(name, digest(spec)))


def _unless(name: str, default: str) -> str | None:
    return None if name == default else name
