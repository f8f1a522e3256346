"""Edits that are judged against the objects that are live."""

import pytest

from gpufleet.checks.report import Report
from tests.samples import nutanix_cluster, valid, varied

UUID = {"metadata": {"annotations": {"caren.nutanix.com/cluster-uuid": "u"}}}
CARENS_CHART = {"metadata": {"name": "cluster-autoscaler-u", "namespace": "elsewhere"}}
SCALED = {"gpu": {"autoscaling": {"min": 1, "max": 2}}}


def manifests(**changes):
    return valid(nutanixClusters={"edge": nutanix_cluster(pools=SCALED, **changes)}).clusters[0]


def refusals(edited, cluster, chart=None):
    def before(kind, name, *, in_any_namespace=False):
        if kind == "HelmChartProxy":
            return chart if in_any_namespace and chart and name == chart["metadata"]["name"] else None
        return cluster

    edited.check_edit(before, (report := Report()).root)
    return [problem.rule for problem in report.problems]


@pytest.mark.parametrize(
    ("edition", "marks", "chart", "refused"),
    [
        (2, UUID, CARENS_CHART, ["autoscaler"]),
        (2, UUID, None, []),
        (2, {}, CARENS_CHART, []),
        (1, UUID, CARENS_CHART, []),
    ],
)
def test_our_autoscaler_waits_until_carens_is_gone(edition, marks, chart, refused):
    live = varied(manifests(edition=1).cluster.body, marks)
    assert refusals(manifests(edition=edition), live, chart) == refused


def test_a_live_cluster_cannot_lose_its_encryption():
    encrypted = manifests().cluster.body
    assert refusals(manifests(edition=1), encrypted) == ["encryption"]
    assert refusals(manifests(edition=1), manifests(edition=1).cluster.body) == []
