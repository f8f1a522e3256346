"""Keeps the device plugin's configs that running nodes name, since the plugin fails on a node whose config has gone."""

from collections.abc import Collection, Iterable

from gpufleet.capi import gpu_operator
from gpufleet.capi.addons import values_of, with_chart_values
from gpufleet.capi.baseline import Baseline
from gpufleet.capi.node_settings import labels_in
from gpufleet.capi.objects import KubeObject, Manifests, by_kind_and_name
from gpufleet.nvidia.operator import with_plugin_configs
from gpufleet.nvidia.sharing import MPS_CONFIG_PREFIX, PLUGIN_CONFIG_LABEL, SHARED_CONFIG_PREFIX
from gpufleet.values.trees import Json, map_at


def config_named_by(template: Json) -> str | None:
    """Returns the config that the nodes of a bootstrap template name."""
    return (labels_in(template["spec"]) or {}).get(PLUGIN_CONFIG_LABEL)


def configs_named_by_templates(baseline: Baseline) -> list[str | None]:
    """Returns the configs that any bootstrap template names, including the old ones that running nodes came from."""
    return [config_named_by(item) for item in baseline.objects if item["kind"] == "KubeadmConfigTemplate"]


def keep_configs(cluster: Manifests, baseline: Baseline, names: Iterable[str | None]) -> Manifests:
    """Keeps those of these configs that are named after their count. A new count would drop them."""
    counted = {name for name in names if name and name.startswith((SHARED_CONFIG_PREFIX, MPS_CONFIG_PREFIX))}
    return with_earlier_configs(cluster, baseline, counted, overrides=False)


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
