"""The GPU Operator as an add-on of any cluster that has a GPU pool."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpufleet.capi.addons import Chart, helm_release, resolve_chart, resource_set
from gpufleet.capi.args import ChartArgs
from gpufleet.capi.objects import KubeObject, Renderer
from gpufleet.capi.pool import Pool
from gpufleet.inputs.problems import At
from gpufleet.nvidia.args import DriverArgs, DriverSource
from gpufleet.nvidia.driver import Driver, resolve_driver
from gpufleet.nvidia.operator import NAMESPACE, driver_secrets, operator_values

_REPOSITORY = "https://helm.ngc.nvidia.com/nvidia"
_VERSION = "v26.7.0"


@dataclass(frozen=True)
class GpuOperator:
    driver: Driver
    chart: Chart | None


def resolve_gpu_operator(
    driver_args: DriverArgs,
    chart_args: ChartArgs,
    pools: Sequence[Pool],
    at: At,
    *,
    cluster_has_nfd: bool,
    vgpu_needs_license: bool,
) -> GpuOperator:
    if not chart_args.get("enabled", True):
        driver_args = {**driver_args, "source": DriverSource.NONE}
    nodes = [pool.gpus for pool in pools if pool.gpus]
    cards = [node.cards for node in nodes]
    driver = resolve_driver(driver_args, cards, at.driver, vgpu_needs_license=vgpu_needs_license)
    if driver.source is DriverSource.NONE or not nodes:
        for pool in pools:
            if pool.gpus and pool.gpus.advertised != pool.gpus.cards.count:
                pool.at.sharing.warn("sharing", "the GPU Operator is off, so your own install must apply this")
        return GpuOperator(driver, None)
    values = operator_values(driver, nodes, with_nfd=not cluster_has_nfd)
    default = Chart("gpu-operator", NAMESPACE, _REPOSITORY, _VERSION, values)
    chart = resolve_chart(default, chart_args, at.addons.gpu_operator)
    if chart and cluster_has_nfd and chart.values.get("nfd") != values["nfd"]:
        at.addons.gpu_operator.values["nfd"].error(
            "nfd", "the cluster already runs node-feature-discovery, and two undo each other's labels; remove this"
        )
    return GpuOperator(driver, chart)


def render_gpu_operator(render: Renderer, operator: GpuOperator) -> list[KubeObject]:
    if not operator.chart:
        return []
    objects = [helm_release(render, "gpu-operator", operator.chart)]
    if (secrets := driver_secrets(operator.driver)) is not None:
        objects += resource_set(render, "driver-secrets", secrets, secret=True)
    return objects
