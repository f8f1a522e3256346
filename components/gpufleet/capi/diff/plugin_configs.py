"""Keeps the device plugin's configs that running nodes name, since the plugin fails on a node whose config has gone."""

from collections.abc import Collection

from gpufleet.capi import gpu_operator
from gpufleet.capi.addons import values_of, with_chart_values
from gpufleet.capi.diff.baseline import Baseline
from gpufleet.capi.diff.kubeadm_node_sets import NODE_LABELS
from gpufleet.capi.labels import split_labels
from gpufleet.capi.objects import KubeObject, Manifests, by_kind_and_name
from gpufleet.nvidia.operator import with_plugin_configs
from gpufleet.nvidia.sharing import PLUGIN_CONFIG_LABEL, SHARED_CONFIG_PREFIX
from gpufleet.values.trees import Json, item_at, map_at


def config_named_by(template: Json) -> str | None:
    """Returns the config that the nodes of a bootstrap template name."""
    labels = item_at({"bootstrap": template["spec"]}, NODE_LABELS)
    return split_labels(labels).get(PLUGIN_CONFIG_LABEL) if isinstance(labels, str) else None


def keep_shared_configs(cluster: Manifests, baseline: Baseline) -> Manifests:
    """Keeps each config that is named after its count, if a template names it. A new `timeSlices` would drop it."""
    templates = (item for item in baseline.objects if item["kind"] == "KubeadmConfigTemplate")
    names = filter(None, map(config_named_by, templates))
    shared = {name for name in names if name.startswith(SHARED_CONFIG_PREFIX)}
    return with_earlier_configs(cluster, baseline, shared, overrides=False)


def with_earlier_configs(
    cluster: Manifests, baseline: Baseline, names: Collection[str], *, overrides: bool
) -> Manifests:
    """Returns the cluster with these configs as its chart had them. With `overrides`, they replace the file's."""
    if not names or not (chart := operator_chart_of(cluster)):
        return cluster
    earlier = by_kind_and_name(baseline.objects).get((chart.kind, chart.name), {})
    configs = map_at(values_of(earlier), "devicePlugin.config.data")

    def with_kept(values: Json) -> Json | None:
        own = () if overrides else map_at(values, "devicePlugin.config.data")
        kept = {name: configs[name] for name in sorted(names) if name in configs and name not in own}
        return with_plugin_configs(values, kept) if kept else None

    return with_chart_values(cluster, chart, with_kept)


def operator_chart_of(cluster: Manifests) -> KubeObject | None:
    """Returns the HelmChartProxy of the cluster's GPU Operator."""
    name = f"{cluster.settings.name}-{gpu_operator.CHART}"
    return next((item for item in cluster.objects if item.kind == "HelmChartProxy" and item.name == name), None)
