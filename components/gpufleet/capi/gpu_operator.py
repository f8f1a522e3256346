"""The GPU Operator as an add-on of any cluster that has a GPU pool."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from gpufleet.capi.addons import helm_release, resource_set
from gpufleet.capi.args import ChartArgs
from gpufleet.capi.bindings import is_bare
from gpufleet.capi.charts import Chart, resolve_chart
from gpufleet.capi.labels import Taint
from gpufleet.capi.objects import KubeObject, Renderer
from gpufleet.capi.patches import Patch
from gpufleet.capi.pool import Pool
from gpufleet.capi.proxy import Proxy
from gpufleet.capi.settings import ClusterSettings
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.nvidia.args import DriverArgs, DriverSource
from gpufleet.nvidia.driver import Driver, resolve_driver
from gpufleet.nvidia.offer import MIG_READY, Offer, UnknownOfferError, declared_offer, offer_under
from gpufleet.nvidia.operator import (
    CONFIG_SOURCE,
    NAMESPACE,
    driver_secrets,
    operator_values,
    restarts_drivers,
    with_driver_env,
    with_required_env,
)
from gpufleet.nvidia.pool_drivers import why_no_pool_drivers, with_pool_drivers
from gpufleet.nvidia.sharing import GPU_RESOURCE, MIG_CONFIG_LABEL, NodeGpus
from gpufleet.nvidia.support import GpuNode, Installation, check_cuda, check_support
from gpufleet.pins import pins
from gpufleet.steward.names import SHARING_TAINT
from gpufleet.values.trees import map_at, value_at

CHART = "gpu-operator"
_VALUES = "spec.valuesTemplate"
_REPOSITORY = "https://helm.ngc.nvidia.com/nvidia"


@dataclass(frozen=True)
class GpuOperator:
    driver: Driver
    chart: Chart | None
    offers: Mapping[str, Offer]
    """What a node of each GPU pool offers, by the pool's name."""

    @property
    def managed_pools(self) -> list[str]:
        """The pools whose GPUs our operator manages. With the operator off, there are none."""
        return list(self.offers) if self.chart else []

    def with_sharing_taint(self, pool: Pool) -> Pool:
        """Returns the pool with the taint that keeps Pods off a new node until MIG or MPS is in place, if it needs one.

        Until then the node offers whole GPUs, and a waiting Pod would take one. The taint's value is the layout, so a
        new layout also replaces the nodes, one drained node at a time. The steward removes the taint.
        """
        layout = _sharing_layout(self.chart, pool) if self.chart else None
        return replace(pool, startup_taints=(Taint(SHARING_TAINT, layout),)) if layout else pool

    @property
    def runs_nfd(self) -> bool:
        return bool(self.chart and value_at(self.chart.values, "nfd.enabled", True))


def gives_pools_own_sharing_configs(driver_args: DriverArgs, chart_args: ChartArgs) -> bool:
    """Whether each pool gets a device plugin config of its own.

    That is safe only where we write the configs, since the plugin fails on a node whose label names one that it lacks.
    """
    config = value_at(chart_args, "values.devicePlugin.config", {})
    overrides_ours = any(re.fullmatch(r"whole|time-slices-[0-9]+", str(name)) for name in map_at(config, "data"))
    is_ours = isinstance(config, dict) and config.keys() <= {"data"} and not overrides_ours
    is_installed = chart_args.get("enabled", True) and driver_args.get("source") is not DriverSource.NONE
    return is_installed and is_ours


def resolve_gpu_operator(
    driver_args: DriverArgs,
    chart_args: ChartArgs,
    settings: ClusterSettings,
    pools: Sequence[Pool],
    nodes: Sequence[GpuNode],
    at: At,
    *,
    proxy: Proxy | None,
    cluster_has_nfd: bool,
    vgpu_needs_license: bool,
) -> GpuOperator:
    if not chart_args.get("enabled", True):
        driver_args = {**driver_args, "source": DriverSource.NONE}
    gpus = [node.gpus for node in nodes]
    driver = resolve_driver(
        driver_args,
        [each.cards for each in gpus],
        at.driver,
        default_version=pins().driver_version,
        vgpu_needs_license=vgpu_needs_license,
    )
    for node in nodes:
        check_cuda(node)
    if driver.source is DriverSource.NONE or not nodes:
        for node in nodes:
            if node.gpus.advertised != node.gpus.cards.count:
                node.at.sharing.warn(Rule.SHARING, "the GPU Operator is off, so your own install must apply this")
        _refuse_own_drivers(pools, "the GPU Operator is off; turn it on", at)
        return GpuOperator(driver, None, {node.pool: declared_offer(node.gpus) for node in nodes})
    ours = operator_values(driver, gpus, with_nfd=not cluster_has_nfd)
    default = Chart(CHART, NAMESPACE, _REPOSITORY, pins().gpu_operator_chart, ours)
    chart = resolve_chart(default, chart_args, nodes[0].waivers, at.addons.gpu_operator)
    assert chart
    chart = replace(
        chart,
        values=with_driver_env(with_required_env(chart.values, gpus), _proxy_variables(proxy, chart, at.proxy.http)),
    )
    _check_feature_discovery(chart, at.addons.gpu_operator.values["nfd"], cluster_has_nfd=cluster_has_nfd)
    _check_patched_values(settings, at)
    installation = Installation(chart.version, chart.values, chart_args.get("values", {}), at)
    own_drivers = {pool.name: pool.driver_version for pool in pools if pool.driver_version is not None}
    check_support(installation, nodes, own_drivers)
    if reason := why_no_pool_drivers(chart.version, chart.values):
        _refuse_own_drivers(pools, reason, at)
    chart = replace(chart, values=with_pool_drivers(chart.values, own_drivers.values()))
    return GpuOperator(
        driver,
        chart,
        {pool.name: _offer(chart, settings, pool, pool.gpus, at.move_to(pool.place)) for pool in pools if pool.gpus},
    )


def render_gpu_operator(render: Renderer, operator: GpuOperator) -> list[KubeObject]:
    if not operator.chart:
        return []
    objects = [helm_release(render, CHART, operator.chart)]
    if (secrets := driver_secrets(operator.driver)) is not None:
        objects += resource_set(render, "driver-secrets", secrets, secret=True)
    return objects


def _sharing_layout(chart: Chart, pool: Pool) -> str | None:
    """Returns the pool's MIG or MPS layout, if the operator is sure to apply it under the start-up taint and say so."""
    if not pool.gpus or is_bare(pool.binding):
        return None
    taints = [taint.manifest for taint in (Taint(SHARING_TAINT), *pool.taints)]
    try:
        offer = offer_under(chart.values, pool.gpus, pool.labels, taints)
    except UnknownOfferError:
        return None
    if offer.labels:
        return pool.gpus.labels.get(MIG_CONFIG_LABEL)
    is_shared = offer.count > pool.gpus.cards.count
    return pool.gpus.mps_config if is_shared and value_at(chart.values, "gfd.enabled", True) else None


def _refuse_own_drivers(pools: Sequence[Pool], reason: str, at: At) -> None:
    for pool in pools:
        if pool.driver_version is not None:
            at.move_to(pool.place).driver.error(Rule.DRIVER, f"{reason}, or remove this")


def _check_feature_discovery(chart: Chart, at: At, *, cluster_has_nfd: bool) -> None:
    if cluster_has_nfd and chart.values.get("nfd") != {"enabled": False}:
        at.error(
            Rule.NFD, "the cluster already runs node-feature-discovery, and two undo each other's labels; remove this"
        )
    elif not cluster_has_nfd and value_at(chart.values, "nfd.enabled") is False:
        at.warn(
            Rule.NFD, "the operator finds GPU nodes through node-feature-discovery; install your own, or remove this"
        )


def _values_patches(settings: ClusterSettings) -> list[Patch]:
    return [each for each in settings.patches if each.kind == "HelmChartProxy" and each.value_for(_VALUES)]


def _check_patched_values(settings: ClusterSettings, at: At) -> None:
    for patch in _values_patches(settings):
        if isinstance(text := patch.value_for(_VALUES), str) and CONFIG_SOURCE not in text:
            patch.content_at(at).warn(
                Rule.TOOLKIT,
                f"this replaces our values, and without {CONFIG_SOURCE}=file the toolkit can stop containerd; "
                "use `addons.gpuOperator.values`",
            )


def _proxy_variables(proxy: Proxy | None, chart: Chart, at: At) -> Mapping[str, str]:
    """The proxy's variables for the driver's build, which fetches kernel headers over plain HTTP.

    It uses the HTTPS proxy for that if it has no other. The exception is where the user has the operator restart
    drivers on any change, since adding the variable would then evict running Pods.
    """
    if not proxy or not value_at(chart.values, "driver.enabled", True):
        return {}
    if not proxy.http and restarts_drivers(chart.values):
        at.warn(Rule.PROXY, "the driver's build fetches kernel headers over plain HTTP; set this too")
        return proxy.variables
    return replace(proxy, http=proxy.http or proxy.https).variables


def _offer(chart: Chart, settings: ClusterSettings, pool: Pool, gpus: NodeGpus, at: At) -> Offer:
    """The GPU resources that the autoscaler should expect of a new node.

    Warns if the chart's values leave that in doubt, or make it differ from what the pool asks for.
    """
    declared = declared_offer(gpus)
    try:
        if _values_patches(settings):
            raise UnknownOfferError("a patch replaces the chart's values")
        offer = offer_under(chart.values, gpus, pool.labels, [taint.manifest for taint in pool.taints])
    except UnknownOfferError as reason:
        hinted = ", as the autoscaler is told" if pool.size.autoscaled else ""
        at.warn(Rule.GPU_OFFER, f"these nodes may not offer {declared}{hinted}: {reason}")
        return declared
    if offer.resource != GPU_RESOURCE and pool.size.autoscaled:
        at.warn(
            Rule.GPU_OFFER,
            f"the chart's values make these nodes offer {offer}. The autoscaler is told so, but it takes a GPU node "
            f"for unready until it offers {GPU_RESOURCE}; keep that name, or give the pool a fixed size",
        )
    elif offer.count != declared.count and (gpus.mig_profile or gpus.advertised > gpus.cards.count):
        at.sharing.warn(
            Rule.GPU_OFFER, f"the chart's values make these nodes offer {offer}, not {declared}; change one"
        )
    if offer.labels and pool.size.autoscaled and not _sharing_layout(chart, pool):
        ((label, value),) = MIG_READY.items()
        at.sharing.mig_profile.warn(
            Rule.MIG_RACE,
            "a new node offers whole GPUs until MIG is applied, and a waiting Pod would take one; "
            f"have Pods select {label}={value}",
        )
    if gpus.shared_config and not gpus.pool_config:
        at.sharing.time_slices.warn(
            Rule.SHARING_CONFIG,
            "changing this later takes the device plugin's config away from nodes that still use it; "
            "leave the chart value devicePlugin.config to gpufleet",
        )
    return offer
