"""Tells what someone wrote in a Cluster API object from what the server and the controllers added."""

import re
from collections.abc import Mapping
from typing import Any

from gpufleet.capi.inline_secrets import AS_LIVE
from gpufleet.capi.labels import DEPLOYMENT_LABEL
from gpufleet.capi.objects import CLUSTER_LABEL
from gpufleet.capi.scaling import size_of
from gpufleet.checks.references import Placeholder
from gpufleet.values.outputs import MASKED, is_output
from gpufleet.values.trees import (
    Json,
    by_name,
    map_at,
    map_fields,
    merged,
    name_of,
    unequal_fields,
    value_at,
    with_value,
)

ANY: Any = object()
Filled = Mapping[str, Mapping[str, Any]]
"""By kind, and by a field's last two keys, the value that the field gets if it is left out."""

# The labels and annotations by which a tool tracks what it has applied, with the name of that tool.
TRACKING = {
    r"(kustomize|helm)\.toolkit\.fluxcd\.io/name(space)?": "Flux",
    r"argocd\.argoproj\.io/(tracking-id|instance)": "Argo CD",
    r"meta\.helm\.sh/release-name(space)?": "Helm",
    r"objectset\.rio\.cattle\.io/.*": "Fleet",
    r"configmanagement\.gke\.io/managed|config\.k8s\.io/owning-inventory": "Config Sync",
}
_BOOKKEEPING = re.compile(
    r"(pulumi\.com|gpufleet|kubectl\.kubernetes\.io|machinedeployment\.clusters\.x-k8s\.io)/.*"
    r"|(runtime|topology\.internal)\.cluster\.x-k8s\.io/.*|cluster\.x-k8s\.io/(conversion-data|cluster-name)"
    r"|controlplane\.cluster\.x-k8s\.io/remediation-.*|" + "|".join(TRACKING)
)
_STRATEGIES = {
    "MachineDeployment": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
    "KubeadmControlPlane": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1}},
}
_VERSIONS = {
    "MachineDeployment": "spec.template.spec.version",
    "KubeadmControlPlane": "spec.version",
    "Cluster": "spec.topology.version",
}
# Releases before v1.11 filled these in, and the objects that they made still have them.
_OF_KUBEADM = {
    "spec.format": "cloud-config",
    "kubeadmConfigSpec.format": "cloud-config",
    "nodeRegistration.imagePullPolicy": "IfNotPresent",
}
_FILLED: Filled = {
    "MachineDeployment": {"rollout.strategy": _STRATEGIES["MachineDeployment"]},
    "KubeadmControlPlane": {"rollout.strategy": _STRATEGIES["KubeadmControlPlane"], **_OF_KUBEADM},
    "KubeadmConfigTemplate": _OF_KUBEADM,
}
_UNORDERED = ("topology.variables", "workers.machineDeployments")


def content_of(item: Json) -> Json:
    """An object without its status, and without what tools and controllers keep changing."""
    metadata = {
        part: {key: value for key, value in map_at(item, f"metadata.{part}").items() if not _BOOKKEEPING.fullmatch(key)}
        for part in ("labels", "annotations")
    }
    spec = dict(map_at(item, "spec"))
    if size_of(spec, metadata["annotations"]).autoscaled:
        spec.pop("replicas", None)
    return {"kind": item["kind"], "metadata": {part: found for part, found in metadata.items() if found}, "spec": spec}


def plain(item: Json, *filled: Filled) -> Json:
    """The same for a manifest and for the object that the server made of it. `filled` are the provider's defaults."""
    defaults = {field: value for each in (_FILLED, *filled) for field, value in each.get(item["kind"], {}).items()}

    def change(field: str, value: Any) -> Any:
        is_reported = field == "spec.controlPlaneEndpoint" and (value_at(value, "host") or not value_at(value, "port"))
        if is_reported or defaults.get(field) is ANY or defaults.get(field) == value:
            return None
        return sorted(value, key=lambda each: name_of(each) or "") if field in _UNORDERED and by_name(value) else value

    found = map_fields(_without_empty(_as_webhooks_leave(item)), change)
    return {"metadata": {}, "spec": {}, **found}


def without_defaults(tree: Json, *filled: Filled) -> Json:
    """Returns any part of an object without the fields that the server would fill in, whatever the object's kind."""
    tables = [table for by_kind in (_FILLED, *filled) for table in by_kind.values()]
    defaults = {field: value for table in tables for field, value in table.items()}

    def change(field: str, value: Any) -> Any:
        return None if defaults.get(field) is ANY or defaults.get(field) == value else value

    return map_fields(_without_empty(tree), change) or {}


def changed_fields(live: Json, ours: Json, *filled: Filled) -> list[str]:
    """Returns the names of the fields in which part of a live object is known to differ from ours."""
    sides = [live, _with_unknowns_from(live, ours)]
    theirs, known = (without_defaults(side, *filled) for side in sides)
    return list(dict.fromkeys(path[-1] for path, _, _ in unequal_fields(theirs, known)))


def is_unknown(value: object) -> bool:
    """Whether a leaf stands for a secret, or for a value that is not known yet."""
    return isinstance(value, Placeholder) or is_output(value) or value in (MASKED, AS_LIVE)


def _with_unknowns_from(live: Any, ours: Any) -> Any:
    """Returns our tree with the live value wherever ours is a secret or an id that is not known yet."""
    if isinstance(ours, dict) and isinstance(live, dict):
        return {key: _with_unknowns_from(live.get(key), child) for key, child in ours.items()}
    if isinstance(ours, list) and isinstance(live, list) and len(ours) == len(live):
        return list(map(_with_unknowns_from, live, ours))
    return live if is_unknown(ours) else ours


def with_server_set(ours: Any, live: Any, written: Any) -> Any:
    """Our object, with all that the live one has beyond `written`, its plain form.

    Pulumi's provider takes over the fields that kubectl owned, defaults included, and then prunes those that we omit.
    """
    if ours == written:
        return live
    if isinstance(ours, dict) and isinstance(live, dict) and isinstance(written, dict):
        filled = {key: value for key, value in live.items() if key not in written}
        return filled | {
            key: with_server_set(value, live[key], written.get(key, {})) if key in live else value
            for key, value in ours.items()
        }
    own, theirs, known = by_name(ours), by_name(live), by_name(written)
    if own and theirs and known:
        items = {
            name: with_server_set(each, theirs[name], known[name]) if name in known else each
            for name, each in own.items()
        }
        return [items[name] for name in (theirs if list(own) == list(known) else own)]
    return ours


def _as_webhooks_leave(item: Json) -> Json:
    kind, found = item["kind"], content_of(item)
    version = value_at(found, path) if (path := _VERSIONS.get(kind, "")) else None
    if isinstance(version, str):
        found = with_value(found, path, f"v{version.removeprefix('v')}")
    # An item of a topology is patched as a MachineDeployment too, but no webhook fills it in.
    if kind not in _STRATEGIES or "apiVersion" not in item:
        return found
    spec = found["spec"]
    if (strategy := map_at(spec, "rollout.strategy")).get("type", "RollingUpdate") == "RollingUpdate":
        spec = with_value(spec, "rollout.strategy", merged(_STRATEGIES[kind], strategy))
    if spec.get("replicas") is None and not size_of(spec, map_at(found, "metadata.annotations")).autoscaled:
        spec = {**spec, "replicas": 1}
    if kind == "MachineDeployment":
        labels = {CLUSTER_LABEL: spec.get("clusterName")}
        if not any(map_at(spec, "selector").values()):
            labels[DEPLOYMENT_LABEL] = item["metadata"]["name"]
        spec = merged(spec, {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}})
    return {**found, "spec": spec}


def _without_empty(tree: Any) -> Any:
    """An empty value means something in a topology's variable, and as taints, where it lifts kubeadm's own."""
    if isinstance(tree, list):
        return list(map(_without_empty, tree))
    if not isinstance(tree, dict):
        return tree
    children = {key: child if key == "value" else _without_empty(child) for key, child in tree.items()}
    return {key: child for key, child in children.items() if key in ("value", "taints") or child not in (None, {}, [])}
