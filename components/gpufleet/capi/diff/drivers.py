"""Keeps the drivers that running nodes have, and that a held pool's new nodes must get."""

from collections.abc import Mapping

from gpufleet.capi.addons import values_of, with_chart_values
from gpufleet.capi.baseline import Baseline
from gpufleet.capi.bindings import is_bare
from gpufleet.capi.diff.plugin_configs import operator_chart_of
from gpufleet.capi.objects import Manifests, by_kind_and_name
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.nvidia.operator import restarts_drivers
from gpufleet.nvidia.pool_drivers import (
    DRIVER_LABEL,
    driver_label_for,
    pool_drivers_in,
    why_no_pool_drivers,
    with_pool_drivers,
)
from gpufleet.values.trees import Json, value_at


def with_held_driver(labels: Mapping[str, str], earlier: Mapping[str, str], replaced: str | None) -> dict[str, str]:
    """Returns a held pool's node labels, with the label of the driver that its nodes have.

    `earlier` are the labels that it had, and `replaced` is what `replaced_driver` returns.
    """
    kept = {key: value for key, value in labels.items() if key != DRIVER_LABEL}
    if DRIVER_LABEL in earlier:
        return kept | {DRIVER_LABEL: earlier[DRIVER_LABEL]}
    return kept | {DRIVER_LABEL: driver_label_for(replaced)} if replaced else kept


def replaced_driver(cluster: Manifests, baseline: Baseline) -> str | None:
    """Returns the version that the cluster's driver had, if this edit changes it."""
    chart = operator_chart_of(cluster)
    now = value_at(values_of(chart.body), "driver.version") if chart else None
    was = value_at(_earlier_values(cluster, baseline), "driver.version")
    return str(was) if was and now and was != now else None


def keep_drivers(cluster: Manifests, baseline: Baseline, at: At) -> Manifests:
    """Keeps each pool's driver that the chart has had, and adds the cluster's old one if a held pool stays on it.

    The operator would restart the driver of any node whose NVIDIADriver went. One that selects no node costs nothing.
    """
    if not (chart := operator_chart_of(cluster)):
        return cluster
    replaced = replaced_driver(cluster, baseline)
    held = [pool for pool in cluster.pools if replaced and pool.held and pool.gpus]
    values = values_of(chart.body) or {}
    for pool in held:
        reason = why_no_pool_drivers(str(chart.body["spec"]["version"]), values)
        if restarts_drivers(values):
            reason = "driver.upgradePolicy.autoUpgrade restarts it on every node; turn that off"
        elif is_bare(pool.binding):
            reason = "an adopted pool without our defaults has only the cluster's; keep the cluster's driver as it was"
        if reason:
            message = f"this pool could not keep driver {replaced}, since {reason}, or lift the hold"
            at.move_to(pool.place).hold_upgrade.error(Rule.HOLD, message)
    versions = [replaced] if replaced and held else []
    kept = pool_drivers_in(_earlier_values(cluster, baseline))
    if not versions and not kept:
        return cluster

    return with_chart_values(cluster, chart, lambda known: with_pool_drivers(known, versions, kept))


def _earlier_values(cluster: Manifests, baseline: Baseline) -> Json | None:
    chart = operator_chart_of(cluster)
    earlier = by_kind_and_name(baseline.objects).get((chart.kind, chart.name)) if chart else None
    return values_of(earlier) if earlier else None
