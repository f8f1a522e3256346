"""Reads and writes the sets of nodes of a cluster that has no ClusterClass."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gpufleet.capi.baseline import Baseline
from gpufleet.capi.diff.holds import keep_held
from gpufleet.capi.diff.machine_sets import first_name_of
from gpufleet.capi.diff.plugin_configs import configs_named_by_templates, keep_configs
from gpufleet.capi.labels import joined, split_labels
from gpufleet.capi.marks import from_annotation, to_annotation
from gpufleet.capi.node_sets import CONTROL_PLANE, MARK, NodeSet, key_of_pool
from gpufleet.capi.node_settings import (
    is_stewarded,
    rolling_part,
    settings_in,
    settings_of,
    with_in_place_part,
    with_removals,
    with_settings,
)
from gpufleet.capi.objects import KubeObject, Manifests, NodeSetBackend, by_kind_and_name
from gpufleet.capi.pool import HINT
from gpufleet.checks.report import At
from gpufleet.values.trees import Json, item_at, map_at, merged, value_at, with_item, with_value

# By the kind of a set's object, and by part, where it refers to a template.
_REFERENCES = {
    "KubeadmControlPlane": {"machine": "spec.machineTemplate.spec.infrastructureRef"},
    "MachineDeployment": {
        "machine": "spec.template.spec.infrastructureRef",
        "bootstrap": "spec.template.spec.bootstrap.configRef",
    },
}
# Cluster API changes CoreDNS in place, so this is no part of what a control plane's nodes are made from.
_DNS = ("clusterConfiguration", "dns")
BOOTSTRAP = ("bootstrap", "template", "spec")
"""Where kubeadm's configuration is in the spec of any set."""
NODE_LABELS = (*BOOTSTRAP, "joinConfiguration", "nodeRegistration", "kubeletExtraArgs", "node-labels", "value")


def _declared_in(manifests: Manifests) -> Iterator[NodeSet]:
    for item in manifests.objects:
        if item.kind in _REFERENCES:
            templates = {part: template.body for part, template in _templates_of(item).items()}
            yield _node_set(manifests.settings.name, item.body, templates)


def _found_in(cluster: str, objects: Sequence[Json]) -> Iterator[NodeSet]:
    index = by_kind_and_name(objects)
    for owner in objects:
        if owner["kind"] not in _REFERENCES:
            continue
        templates = {}
        for part, path in _REFERENCES[owner["kind"]].items():
            reference = map_at(owner, path)
            if template := index.get((reference.get("kind", ""), reference.get("name", ""))):
                templates[part] = template
        yield _node_set(cluster, owner, templates)


def _written_to(manifests: Manifests, sets: Mapping[str, NodeSet]) -> Manifests:
    bodies: dict[KubeObject, Json] = {}
    for item in manifests.objects:
        if item.kind not in _REFERENCES:
            continue
        new = sets[_key(item.body)]
        body = with_item(item.body, ("metadata", "annotations", MARK), to_annotation(new.mark))
        for part, template in _templates_of(item).items():
            body = with_value(body, f"{_REFERENCES[item.kind][part]}.name", new.templates[part])
            spec = new.spec[part]
            if part == "bootstrap" and is_stewarded(body["spec"]["template"]):
                spec = with_in_place_part(spec, template.body["spec"])
                body = _with_hints_for(body, {part: template.body["spec"]}, {part: spec})
            bodies[template] = with_value({**template.body, "spec": spec}, "metadata.name", new.templates[part])
        if item.kind == "KubeadmControlPlane":
            dns = item_at(body["spec"]["kubeadmConfigSpec"], _DNS)
            body = with_value(body, "spec.kubeadmConfigSpec", with_item(item_at(new.spec, BOOTSTRAP), _DNS, dns))
        bodies[item] = body
    return manifests.with_bodies(bodies)


def _key(owner: Json) -> str:
    return CONTROL_PLANE if owner["kind"] == "KubeadmControlPlane" else key_of_pool(owner["metadata"]["name"])


def _templates_of(item: KubeObject) -> dict[str, KubeObject]:
    """By part, the templates of ours that an object refers to. A patch may have pointed it at others."""
    templates = {}
    for part, path in _REFERENCES[item.kind].items():
        reference = map_at(item.body, path)
        for template in item.after:
            if (template.kind, template.name) == (reference.get("kind"), reference.get("name")):
                templates[part] = template
    return templates


def _node_set(cluster: str, owner: Json, templates: Mapping[str, Json]) -> NodeSet:
    is_pool = owner["kind"] == "MachineDeployment"
    spec: Json = {
        "version": value_at(owner, "spec.template.spec.version" if is_pool else "spec.version"),
        "rolloutAfter": value_at(owner, "spec.rollout.after"),
    }
    if not is_pool:
        spec = with_item(spec, BOOTSTRAP, with_item(map_at(owner, "spec.kubeadmConfigSpec"), _DNS, None))
    names: dict[str, Any] = {}
    for part, path in _REFERENCES[owner["kind"]].items():
        names[part] = value_at(owner, f"{path}.name")
        # Of a template that is not at hand, only the name can be compared.
        spec[part] = templates[part]["spec"] if part in templates else {"missingTemplate": names[part]}
    if "bootstrap" in templates and is_stewarded(map_at(owner, "spec.template")):
        spec["bootstrap"] = rolling_part(spec["bootstrap"])
    mark = from_annotation(map_at(owner, "metadata.annotations").get(MARK))
    return NodeSet(_key(owner), first_name_of(cluster, owner) if is_pool else None, spec, names, mark)


def _with_hints_for(deployment: Json, rendered: Json, kept: Json) -> Json:
    """Tells the autoscaler of the labels that new nodes will really have."""
    path = ("metadata", "annotations", f"{HINT}/labels")
    hint, ours, theirs = item_at(deployment, path), item_at(rendered, NODE_LABELS), item_at(kept, NODE_LABELS)
    if not hint or ours == theirs:
        return deployment
    change = dict.fromkeys(split_labels(ours)) | split_labels(theirs)
    return dict(with_item(deployment, path, joined(merged(split_labels(hint), change))))


def _keep_running(cluster: Manifests, baseline: Baseline, at: At) -> Manifests:
    cluster = _with_removed_settings(keep_held(cluster, baseline, at), baseline)
    return keep_configs(cluster, baseline, configs_named_by_templates(baseline)) if baseline.is_live else cluster


def _with_removed_settings(cluster: Manifests, baseline: Baseline) -> Manifests:
    """Tells the steward to remove each label and taint that a pool's nodes were given, and the file has dropped."""
    earlier, bodies = by_kind_and_name(baseline.objects), {}
    for item in cluster.objects:
        machine = map_at(item.body, "spec.template")
        if item.kind != "MachineDeployment" or not is_stewarded(machine):
            continue
        was = earlier.get((item.kind, item.name))
        template = earlier.get(("KubeadmConfigTemplate", value_at(was, "spec.template.spec.bootstrap.configRef.name")))
        wanted = settings_in(_templates_of(item)["bootstrap"].body["spec"])
        settings = with_removals(wanted, settings_of(map_at(was, "spec.template")))
        settings = with_removals(settings, settings_in(map_at(template, "spec")))
        if settings != wanted:
            bodies[item] = with_value(item.body, "spec.template", with_settings(machine, settings))
    return cluster.with_bodies(bodies)


KUBEADM_NODE_SETS = NodeSetBackend(_declared_in, _found_in, _written_to, _keep_running)
