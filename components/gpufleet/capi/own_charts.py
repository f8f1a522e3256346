"""The user's own Helm charts."""

import re
from collections.abc import Mapping, Sequence

from gpufleet.capi.addons import helm_release
from gpufleet.capi.args import OwnChartArgs
from gpufleet.capi.charts import Chart, check_chart
from gpufleet.capi.objects import KubeObject, Renderer
from gpufleet.capi.pool import Pool
from gpufleet.capi.settings import ClusterSettings
from gpufleet.checks.names import check_name
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.nvidia.facts import release
from gpufleet.values.wording import quoted

ROLE = "chart-"
_MOST_CHARTS = 100
_LONGEST_RELEASE = 53
_FIRST_KUEUE_WITH_POD_WEBHOOK = (0, 16)
# By an add-on that a cluster may have, the charts that would fight with it.
_RIVALS = {
    "cni": ("calico", "cilium", "flannel", "tigera-operator"),
    "gpu-operator": ("gpu-operator", "gpu-feature-discovery", "nvidia-device-plugin"),
    "node-feature-discovery": ("node-feature-discovery",),
    "autoscaler": ("cluster-autoscaler",),
    "load-balancer": ("metallb",),
}


def resolve_own_charts(
    args: Mapping[str, OwnChartArgs], settings: ClusterSettings, ours: Mapping[str, Chart | bool | None], at: At
) -> list[Chart]:
    """`ours` says which add-ons of `_RIVALS` the cluster has, each with its chart if we install it from one."""
    if len(args) > _MOST_CHARTS:
        at.reject(Rule.LIMIT, f"a cluster takes at most {_MOST_CHARTS} charts; install the rest with a GitOps tool")
        return []
    # The add-on provider labels each release with its HelmChartProxy's name.
    longest = min(_LONGEST_RELEASE, 63 - len(f"{settings.name}-{ROLE}"))
    charts = []
    for name, written in sorted(args.items()):
        chart_at = at[name]
        check_name(name, chart_at, longest=longest, why=", to fit a label", letter_first=False)
        if "namespace" in written:
            check_name(written["namespace"], chart_at.namespace, longest=63, letter_first=False)
        chart = Chart(
            name=written.get("chart", name),
            namespace=written.get("namespace", name),
            repo_url=written["repo_url"].strip(),
            version=written["version"].strip(),
            values=written.get("values", {}),
            release=name,
        )
        check_chart(chart, chart_at, example_version="1.2.3")
        _check_address(chart, chart_at, is_named="chart" in written)
        _check_beside_ours(chart, ours, chart_at)
        charts.append(chart)
    return charts


def warn_of_charts_that_cannot_run(charts: Sequence[Chart], pools: Sequence[Pool], at: At) -> None:
    """Warns of a chart whose Pods would stay pending, and of one that could keep the network from starting."""
    has_open_pool = any(pool.size.max and not pool.repels_pods for pool in pools)
    for chart in charts:
        chart_at = at[chart.release or chart.name]
        if not has_open_pool and not _has_key(chart.values, "tolerations"):
            chart_at.warn(
                Rule.CHART,
                "every node is tainted, so this chart's Pods have nowhere to run, and a webhook of theirs would refuse "
                "every request; add a pool with no taint, or give the chart tolerations in `values`",
            )
        is_new_kueue = chart.name == "kueue" and release(chart.version) >= _FIRST_KUEUE_WITH_POD_WEBHOOK
        if is_new_kueue and "managerConfig" not in chart.values:
            chart_at.warn(
                Rule.CHART,
                "while Kueue is not running, its webhook refuses the CNI's Pods, without which it cannot start; "
                "limit managedJobsNamespaceSelector to your own namespaces, in the value managerConfig",
            )


def _has_key(values: object, key: str) -> bool:
    if isinstance(values, dict):
        return bool(values.get(key)) or any(_has_key(child, key) for child in values.values())
    return isinstance(values, list) and any(_has_key(item, key) for item in values)


def render_own_charts(render: Renderer, charts: list[Chart]) -> list[KubeObject]:
    return [helm_release(render, f"{ROLE}{chart.release}", chart) for chart in charts]


def _check_address(chart: Chart, at: At, *, is_named: bool) -> None:
    if is_named and not re.fullmatch(r"[A-Za-z0-9][-\w.]{0,249}", chart.name, re.ASCII):
        at.chart.error(Rule.CHART, f"{quoted(chart.name)} is not a chart's name alone; its repository is `repoUrl`")
    if chart.repo_url.endswith(("/index.yaml", ".tgz", ".git")) or "?" in chart.repo_url:
        at.repo_url.error(Rule.URL, "expected a Helm repository, and no file, git URL or query, which may hold a token")
    elif chart.repo_url.startswith("oci://") and chart.repo_url.rstrip("/").endswith(f"/{chart.name}"):
        at.repo_url.warn(Rule.URL, f"the chart's name is added to this, so it probably must not end with {chart.name}")


def _check_beside_ours(chart: Chart, ours: Mapping[str, Chart | bool | None], at: At) -> None:
    for addon, our in ours.items():
        is_same_release = isinstance(our, Chart) and (our.name, our.namespace) == (chart.release, chart.namespace)
        if our and (is_same_release or chart.name in _RIVALS[addon]):
            at.error(
                Rule.CHART,
                f"the cluster already has its {addon}, and two would undo each other's work; "
                "remove this, or turn that one off if `addons` has a key for it",
            )
