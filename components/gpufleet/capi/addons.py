"""Delivers charts and manifests into a workload cluster, from the management side.

Add-ons select their Cluster by label, and are made before it: no node becomes ready without them.
"""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence

from gpufleet.capi.args import ImageAddonArgs
from gpufleet.capi.charts import Chart
from gpufleet.capi.objects import CLUSTER_LABEL, KubeObject, Manifests, Renderer
from gpufleet.checks.names import Version
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.config.yaml_reader import read_map
from gpufleet.values.outputs import TextInput, when_known
from gpufleet.values.trees import Json, value_at, with_value
from gpufleet.values.wording import quoted
from gpufleet.values.yaml_writer import to_yaml

_LITERAL_BRACES = '{{"{{"}}'


def resolve_image(
    args: ImageAddonArgs, repository: str, tags: Mapping[str, str], version: Version | None, at: At
) -> str | None:
    """The add-on's image, or None if it is off. `tags` has the default tag for each Kubernetes minor."""
    if version is None or not args.get("enabled", True):
        return None
    if "image" in args:
        return checked_image(args["image"], f"{repository}:TAG", at.image)
    nearest = min(tags, key=lambda minor: abs(int(minor) - version.minor))
    if int(nearest) != version.minor:
        at.image.warn(
            Rule.VERSION, f"no release is pinned for {version}, so {tags[nearest]} runs; set an image to choose"
        )
    return f"{repository}:{tags[nearest]}"


def checked_image(written: str | None, default: str, at: At) -> str:
    """Returns the image that the file names, or else the default."""
    if written is not None and not re.fullmatch(r"[a-z0-9][\w.:/@-]{0,500}", written, re.ASCII):
        at.error(Rule.IMAGE, f"{quoted(written)} is not an image; write it like {default}")
    return written or default


def helm_release(render: Renderer, role: str, chart: Chart) -> KubeObject:
    spec = {
        "clusterSelector": _selector(render),
        "repoURL": chart.repo_url,
        "chartName": chart.name,
        "version": chart.version,
        "releaseName": chart.release or chart.name,
        "namespace": chart.namespace,
        # An operator's upgrade brings new CRD fields, which the old CRDs would fail.
        "options": {"install": {"createNamespace": True}, "disableOpenAPIValidation": True},
        "valuesTemplate": when_known(chart.values, values_template),
    }
    return render.object("addons.cluster.x-k8s.io/v1alpha1", "HelmChartProxy", role, {"spec": spec})


def resource_set(
    render: Renderer, role: str, manifest: TextInput, *, secret: bool = False, awaited: bool = False
) -> Sequence[KubeObject]:
    """`awaited` makes `pulumi up` wait until the manifest is applied, for one that no node's readiness shows."""
    data = {"manifest.yaml": manifest}
    if secret:
        holder = render.secret(role, data, type="addons.cluster.x-k8s.io/resource-set")
    else:
        holder = render.object("v1", "ConfigMap", role, {"data": data})
    if awaited:
        render.awaited[holder.name] = f"sha256:{hashlib.sha256(str(manifest).encode()).hexdigest()}"
    spec = {
        "clusterSelector": _selector(render),
        "resources": [{"kind": holder.kind, "name": holder.name}],
        "strategy": "Reconcile",
    }
    api_version = "addons.cluster.x-k8s.io/v1beta2"
    return holder, render.object(api_version, "ClusterResourceSet", role, {"spec": spec}, after=[holder])


def _selector(render: Renderer) -> Json:
    return {"matchLabels": {CLUSTER_LABEL: render.settings.name}}


def values_template(values: Json) -> str:
    """The add-on provider runs the values as a Go template, in which users' text must stay text."""
    return to_yaml(values).replace("{{", _LITERAL_BRACES)


def values_of(proxy: Json) -> Json | None:
    """A HelmChartProxy's values, or None if they are not known yet, or are a real template that a patch gave."""
    text = value_at(proxy, "spec.valuesTemplate", "{}")
    return read_map(text.replace(_LITERAL_BRACES, "{{")) if isinstance(text, str) else None


def with_chart_values(cluster: Manifests, chart: KubeObject, change: Callable[[Json], Json | None]) -> Manifests:
    """Returns the cluster with a chart's values as `change` leaves them, once they are known.

    The chart keeps its text if `change` returns None, or if that text is a real template that a patch gave.
    """

    def text(proxy: Json) -> object:
        values = values_of(proxy)
        changed = change(values) if values else None
        return value_at(proxy, "spec.valuesTemplate") if changed is None else values_template(changed)

    return cluster.with_bodies({chart: with_value(chart.body, "spec.valuesTemplate", when_known(chart.body, text))})
