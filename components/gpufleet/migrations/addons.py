"""Moves a live cluster's add-ons from earlier defaults to today's, where that evicts no Pod."""

from dataclasses import replace

from gpufleet.capi.addons import values_of, with_chart_values
from gpufleet.capi.baseline import Baseline
from gpufleet.capi.diff.plugin_configs import operator_chart_of
from gpufleet.capi.objects import Deletion, KeptBack, Manifests
from gpufleet.nvidia.facts import chart_needed_for
from gpufleet.values.trees import item_at, map_at, value_at, with_item

_FOR_EACH_SYSTEM = ("driver", "nvidiaDriverCRD")
_CARENS_AUTOSCALER = ("spec", "topology", "variables", "clusterConfig", "value", "addons", "clusterAutoscaler")


def keep_one_driver(cluster: Manifests, baseline: Baseline) -> Manifests:
    """Leaves the operator with one driver for all systems, if moving to one for each would restart every driver.

    The pinned chart hands running drivers over. An older one does not, and nor does one that upgrades drivers itself.
    """
    chart = operator_chart_of(cluster)
    live = baseline.find(chart.kind, chart.name) if chart else None
    was = values_of(live) if live else None
    if not chart or not value_at(was, "driver.enabled") or item_at(was, _FOR_EACH_SYSTEM) is not None:
        return cluster
    written = cluster.settings.operator_values
    is_old = chart_needed_for("hands_over_driver_pods", str(chart.body["spec"]["version"]))
    upgrades_drivers = value_at(written, "driver.upgradePolicy.autoUpgrade")
    if not (is_old or upgrades_drivers) or item_at(written, _FOR_EACH_SYSTEM) is not None:
        return cluster
    kept = KeptBack(
        f"{cluster.settings.entry}/gpu-operator",
        "every GPU node gets the driver image of one operating system, since changing that would restart each driver",
        "use a chart of v26.7.0 or later, with driver.upgradePolicy.autoUpgrade off",
    )
    cluster = with_chart_values(cluster, chart, lambda values: with_item(values, _FOR_EACH_SYSTEM, None))
    return replace(cluster, kept_back=[*cluster.kept_back, kept])


def remove_carens_autoscaler(cluster: Manifests, baseline: Baseline) -> Manifests:
    """Deletes the chart of CAREN's autoscaler once the Cluster stops asking for it, since CAREN never does."""
    live = baseline.find("Cluster", cluster.settings.name)
    if item_at(live, _CARENS_AUTOSCALER) is None or item_at(cluster.cluster.body, _CARENS_AUTOSCALER) is not None:
        return cluster
    uuid = map_at(live, "metadata.annotations").get("caren.nutanix.com/cluster-uuid")
    # On a management cluster that manages itself, the chart is in that cluster's namespace.
    if not (chart := baseline.find("HelmChartProxy", f"cluster-autoscaler-{uuid}", in_any_namespace=True)):
        return cluster
    changed = {cluster.cluster: replace(cluster.cluster, deletes_first=Deletion.of(chart))}
    notice = f"{cluster.settings.entry} loses CAREN's autoscaler. gpufleet's own scales any pool that has `autoscaling`"
    return replace(cluster.with_objects(changed), notices=[*cluster.notices, notice])
