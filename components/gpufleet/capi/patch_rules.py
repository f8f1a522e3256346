"""Judges each object as its patches leave it."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from gpufleet.capi import cloud_init
from gpufleet.capi.inline_secrets import AS_LIVE, has_marker
from gpufleet.capi.labels import label_fault
from gpufleet.capi.objects import PAYLOAD_KEYS, Manifests
from gpufleet.capi.patches import Patch, Patched
from gpufleet.checks.losses import ESSENTIAL, FREE, How, Loss, Modelled, ModelledPaths, losses
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.checks.waivers import Waivers
from gpufleet.values.outputs import is_output
from gpufleet.values.trees import Json, list_at, map_at, value_at
from gpufleet.values.wording import flow_style, quoted, suggestion

_OF_ANY_KIND = {
    "spec.template": ESSENTIAL,
    "template.spec": ESSENTIAL,
    # A further label in a selector would match nothing, and an add-on that matches no cluster is uninstalled.
    "spec.clusterSelector": Modelled(no_additions=True),
    "spec.selector": Modelled(no_additions=True),
    # No patch can reach this, and a template gets its name only once it has been patched.
    "metadata.name": FREE,
}
_OF_MACHINES = {
    "spec.replicas": Modelled("replicas", no_additions=True),
    "spec.version": Modelled("kubernetesVersion", no_additions=True),
    "spec.failureDomain": Modelled("zones"),
    "rollout.strategy": Modelled("rollout"),
}
_OF_KUBEADM = {
    "kubeletExtraArgs": Modelled("kubelet.extraArgs"),
    "kubeletExtraArgs.cloud-provider": Modelled(),
    "kubeletExtraArgs.node-labels": Modelled("labels"),
    "nodeRegistration.taints": Modelled("taints"),
    "apiServer.extraArgs": Modelled("controlPlane.apiServer.extraArgs"),
    "apiServer.certSANs": Modelled("controlPlane.apiServer.certNames"),
    "users": Modelled("sshUsers"),
    "timeouts": FREE,
    "bootCommands": FREE,
}
_BY_KIND: dict[str, dict[str, Modelled]] = {
    "MachineDeployment": _OF_MACHINES
    | {"spec.deletion": Modelled("rollout.drainTimeoutSeconds"), "spec.healthCheck": FREE},
    "KubeadmControlPlane": _OF_MACHINES | _OF_KUBEADM | {"spec.deletion": FREE, "rollout.before": FREE},
    "KubeadmConfigTemplate": _OF_KUBEADM,
    "MachineHealthCheck": {"spec.checks": FREE, "spec.remediation": FREE},
    "Deployment": {"resources": FREE, "image": Modelled("addons.autoscaler.image")},
    "HelmChartProxy": {
        "spec.valuesTemplate": Modelled("addons.NAME.values"),
        "spec.version": Modelled("addons.NAME.version"),
        "spec.repoURL": Modelled("addons.NAME.repoUrl"),
    },
    "Cluster": {
        "clusterNetwork.pods": Modelled("podCidr"),
        "clusterNetwork.services": Modelled("serviceCidr"),
        "clusterNetwork.serviceDomain": Modelled("serviceDomain"),
        "spec.topology": ESSENTIAL,
        "topology.variables": ESSENTIAL,
        "topology.version": Modelled("kubernetesVersion"),
        "topology.classRef": Modelled("clusterClass"),
        "workers.machineDeployments": Modelled("pools"),
        "replicas": Modelled("replicas", no_additions=True),
        "controlPlane.healthCheck": FREE,
    },
}


def check_patches(manifests: Manifests, waivers: Waivers, at: At, of_control_plane: Sequence[Patch] = ()) -> None:
    """`waivers` are for the objects of the whole cluster. Those of a pool are judged with the pool's own."""
    settings, by_pool = manifests.settings, {pool.name: pool for pool in manifests.pools}
    kinds: dict[str | None, set[str]] = {}
    for pool_name, patched in manifests.patched:
        kind = patched.ours["kind"]
        if kind not in PAYLOAD_KEYS:
            kinds.setdefault(pool_name, set()).add(kind)
        if patched.steps and kind not in PAYLOAD_KEYS:
            modelled = {**_OF_ANY_KIND, **_BY_KIND.get(kind, {}), **settings.infrastructure.modelled}
            if settings.is_adopted and kind == "MachineDeployment":
                # Its selector is whatever its author chose.
                modelled["spec.selector"] = Modelled()
            _check_result(patched, modelled, by_pool[pool_name].waivers if pool_name else waivers, at)
    _check_kinds(settings.patches, set().union(*kinds.values()), at)
    _check_kinds(of_control_plane, ["KubeadmControlPlane", settings.infrastructure.template_kind], at)
    patches = [*settings.patches, *of_control_plane, *(patch for pool in manifests.pools for patch in pool.patches)]
    for patch in () if settings.is_adopted else patches:
        if has_marker([patch.merge, list(patch.operations)]):
            patch.content_at(at).error(Rule.ADOPT, f"only an adopted cluster can fill in {AS_LIVE}; give the value")
    for pool in (each for each in manifests.pools if each.name in kinds):
        _check_kinds(pool.patches, kinds[pool.name], at)


def _check_kinds(patches: Iterable[Patch], kinds: Collection[str], at: At) -> None:
    for patch in patches:
        if patch.kind not in kinds:
            fix = suggestion(patch.kind, sorted(kinds))
            at.move_to(patch.place).kind.error(Rule.PATCH, f"no object here has the kind {quoted(patch.kind)}; {fix}")


def _check_result(patched: Patched, modelled: ModelledPaths, waivers: Waivers, at: At) -> None:
    """Reports each fault of the final object, at the first patch after which the object had it."""
    lost = {loss.path for loss in losses(patched.ours, patched.final, modelled)}
    malformed = set(_malformed(patched.final)) - set(_malformed(patched.ours))
    for step in patched.steps:
        patch_at = step.patch.content_at(at)
        if step.fault:
            patch_at.error(Rule.PATCH, step.fault)
        for loss in losses(patched.ours, step.result, modelled) if lost else ():
            if loss.path in lost:
                lost.remove(loss.path)
                way_to_add = _operation_that_adds(loss, patched.ours) if loss.how is How.ITEMS_DROPPED else ""
                loss.report(patch_at, Rule.PATCH, waivers, way_to_add=way_to_add)
        for message in sorted(malformed.intersection(_malformed(step.result))):
            malformed.remove(message)
            patch_at.error(Rule.PATCH, message)


def _operation_that_adds(loss: Loss, body: Json) -> str:
    """The path of a loss goes through a list's items by name, where a JSON pointer needs their index."""
    steps: list[str] = []
    node: Any = body
    for step in loss.path:
        is_named_item = isinstance(node, list) and isinstance(step, str)
        key = [value_at(item, "name") for item in node].index(step) if is_named_item else step
        steps.append(str(key).replace("~", "~0").replace("/", "~1"))
        node = node[key]
    return f"add to it with `json: [{{op: add, path: /{'/'.join(steps)}/-, value: ...}}]`"


def _malformed(body: Json) -> Iterator[str]:
    """What the API server would refuse, in places where gpufleet may have rendered nothing to compare with."""
    for metadata in "metadata", "spec.template.metadata", "spec.machineTemplate.metadata":
        for part in "labels", "annotations":
            for key, value in map_at(body, f"{metadata}.{part}").items():
                if not isinstance(value, str) and not is_output(value):
                    yield f"{quoted(key)} in {metadata}.{part} takes text; put its value in quotes"
                elif fault := label_fault(key, value if part == "labels" and isinstance(value, str) else ""):
                    yield f"in {metadata}.{part}, {fault}"
    if body["kind"] in cloud_init.KINDS:
        yield from _misshapen_flags(body)
    for pool in list_at(body, "spec.topology.workers.machineDeployments"):
        if not isinstance(value_at(pool, "name"), str):
            yield "each item of machineDeployments is a map with a name and a class"


def _misshapen_flags(tree: Json) -> Iterator[str]:
    """Cluster API's older version took flags as a map, and most examples still show that."""
    for key, value in tree.items():
        if key == "extraArgs" and isinstance(value, dict):
            sample = [{"name": next(iter(value), "FLAG"), "value": "TEXT"}]
            yield f"extraArgs takes a list, such as {flow_style(sample)}"
        elif key in ("extraArgs", "kubeletExtraArgs") and isinstance(value, list) and not all(map(_is_flag, value)):
            yield f'each item of {key} is written like {{name: max-pods, value: "30"}}'
        elif isinstance(value, dict):
            yield from _misshapen_flags(value)


def _is_flag(item: object) -> bool:
    parts = (value_at(item, key) for key in ("name", "value"))
    return all(isinstance(part, str) or is_output(part) for part in parts)
