"""Calico, for a provider that brings no CNI."""

from gpufleet.capi.addons import helm_release
from gpufleet.capi.charts import Chart
from gpufleet.capi.objects import CLUSTER_LABEL, CORE, KubeObject, Renderer
from gpufleet.capi.settings import ClusterSettings
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.checks.waivers import Waivers
from gpufleet.nvidia.facts import release
from gpufleet.pins import pins

ROLE = "cni"
_IP_HEADER_BYTES = 20
_FIRST_WITHOUT_CRDS = (3, 32)


def calico_chart(settings: ClusterSettings, network_mtu: int | None) -> Chart:
    """Calico's chart, set to IP-in-IP, which needs no routes from the cloud."""
    pods = settings.network.pods
    pool = {"cidr": str(pods), "encapsulation": "IPIP", "natOutgoing": "Enabled"}
    mtu = {"mtu": network_mtu - _IP_HEADER_BYTES} if network_mtu else {}
    values = {
        "installation": {"cni": {"type": "Calico"}, "calicoNetwork": {"bgp": "Enabled", "ipPools": [pool], **mtu}},
        "goldmane": {"enabled": False},
        "whisker": {"enabled": False},
    }
    return Chart(
        "tigera-operator",
        "tigera-operator",
        "https://docs.tigera.io/calico/charts",
        pins().calico_chart,
        values,
    )


def check_calico_version(chart: Chart, waivers: Waivers, at: At) -> None:
    """Refuses a chart that comes without Calico's CRDs, which Helm cannot install on a new cluster."""
    if release(chart.version) >= _FIRST_WITHOUT_CRDS:
        waivers.doubt(
            at,
            Rule.CHART_VERSION,
            "from v3.32 on this chart lacks Calico's CRDs, so a new cluster would get no network; "
            f"use {pins().calico_chart}",
        )


def render_calico(render: Renderer, chart: Chart) -> list[KubeObject]:
    return [helm_release(render, ROLE, chart), _drain_rule(render)]


def _drain_rule(render: Renderer) -> KubeObject:
    """Makes a drain skip Calico's operator and Typha.

    They tolerate the cordon, so once evicted they would return to the draining node, and the drain would never end.
    """
    apps = {"key": "k8s-app", "operator": "In", "values": ["tigera-operator", "calico-typha"]}
    spec = {
        "drain": {"behavior": "Skip"},
        "machines": [{"clusterSelector": {"matchLabels": {CLUSTER_LABEL: render.settings.name}}}],
        "pods": [{"selector": {"matchExpressions": [apps]}}],
    }
    return render.object(CORE, "MachineDrainRule", ROLE, {"spec": spec})
