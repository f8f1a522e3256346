"""Delivers charts and manifests into a workload cluster, from the management side.

Add-ons select their Cluster by label and are never awaited: no node becomes ready without them.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gpufleet.capi.args import ChartArgs
from gpufleet.capi.objects import CLUSTER_LABEL, KubeObject, Renderer
from gpufleet.inputs.later import TextInput, when_known
from gpufleet.inputs.problems import At
from gpufleet.inputs.trees import Json, merged
from gpufleet.inputs.wording import quoted
from gpufleet.inputs.yaml_writer import to_yaml

_LONGEST_VALUES = 256 * 1024


@dataclass(frozen=True)
class Chart:
    name: str
    namespace: str
    repo_url: str
    version: str
    values: Json


def resolve_chart(default: Chart, args: ChartArgs, at: At) -> Chart | None:
    if not args.get("enabled", True):
        return None
    repo_url = args.get("repo_url", default.repo_url)
    if not re.fullmatch(r"(https?|oci)://[^\s@/]+(/\S*)?", repo_url):
        at.repo_url.error("url", "expected an https:// or oci:// URL, with no user name or password in it")
    version = args.get("version", default.version)
    if not re.fullmatch(r"v?[0-9]+\.[0-9]+\.[0-9]+[\w.+-]*", version):
        at.version.error("version", f"{quoted(version)} is not an exact version; write it like {default.version}")
    values = merged(default.values, args.get("values", {}))
    if len(str(values)) > _LONGEST_VALUES:
        at.values.error("limit", f"chart values may take {_LONGEST_VALUES // 1024} KiB; shorten them")
    return Chart(default.name, default.namespace, repo_url, version, values)


def helm_release(render: Renderer, role: str, chart: Chart) -> KubeObject:
    spec = {
        "clusterSelector": _selector(render),
        "repoURL": chart.repo_url,
        "chartName": chart.name,
        "version": chart.version,
        "releaseName": chart.name,
        "namespace": chart.namespace,
        # An operator's upgrade brings new CRD fields, which the old CRDs would fail.
        "options": {"install": {"createNamespace": True}, "disableOpenAPIValidation": True},
        "valuesTemplate": when_known(chart.values, lambda values: _go_template_literal(to_yaml(values))),
    }
    return render.object("addons.cluster.x-k8s.io/v1alpha1", "HelmChartProxy", role, {"spec": spec})


def resource_set(render: Renderer, role: str, manifest: TextInput, *, secret: bool = False) -> Sequence[KubeObject]:
    data = {"manifest.yaml": manifest}
    if secret:
        holder = render.secret(role, data, type="addons.cluster.x-k8s.io/resource-set")
    else:
        holder = render.object("v1", "ConfigMap", role, {"data": data})
    spec = {
        "clusterSelector": _selector(render),
        "resources": [{"kind": holder.kind, "name": holder.name}],
        "strategy": "Reconcile",
    }
    api_version = "addons.cluster.x-k8s.io/v1beta2"
    return holder, render.object(api_version, "ClusterResourceSet", role, {"spec": spec}, after=[holder])


def _selector(render: Renderer) -> Json:
    return {"matchLabels": {CLUSTER_LABEL: render.settings.name}}


def _go_template_literal(text: str) -> str:
    return text.replace("{{", '{{"{{"}}')
