"""A stack that format 2's own code made, taken over by today's."""

from datetime import UTC, datetime, timedelta

from sandbox.processes import wait_for
from tests.e2e import upgrades
from tests.e2e.harness import shared
from tests.releases import FORMAT_2

ADDONS = "addons.cluster.x-k8s.io/v1alpha1"


@shared
def stack(new_stack):
    return upgrades.released_stack(new_stack, FORMAT_2)


def add_carens_autoscaler(stack):
    """Returns the path of a chart like the one that CAREN makes, and never deletes."""
    marks = {"metadata": {"annotations": {"caren.nutanix.com/cluster-uuid": stack.id}}}
    stack.api.patch(stack.path("clusters", "edge"), marks)
    charts, name = stack.path("helmchartproxies", group=f"/apis/{ADDONS}"), f"cluster-autoscaler-{stack.id}"
    spec = {"clusterSelector": {"matchLabels": {"a": "b"}}, "repoURL": "https://charts.invalid", "chartName": "a"}
    stack.api.create(charts, {"apiVersion": ADDONS, "kind": "HelmChartProxy", "metadata": {"name": name}, "spec": spec})
    return f"{charts}/{name}"


def test_the_upgrade_replaces_no_worker_and_ends_no_job(stack):
    chart, before = add_carens_autoscaler(stack), stack.objects()
    stack.edit_pool("gpu", machineType="g2-standard-8")
    for refused in stack.preview(ok=False), stack.up(ok=False):
        assert "run once without the edit" in refused.output and refused.steps == set()
    assert stack.objects() == before
    stack.edit_pool("gpu", machineType=None)
    upgrades.assert_upgrade_harms_nothing(stack)
    assert not stack.api.get(chart)


def test_new_nodes_have_the_limited_scopes_and_renew_rolls_only_its_pool(stack):
    upgrades.assert_new_nodes_are_mended_and_renew_rolls_one_pool(stack)


def test_a_machine_whose_certificates_expire_soon_is_replaced_and_no_other(stack):
    stack.up()
    before, (name, *_) = upgrades.machines(stack), stack.vms("train-control-plane")
    path, soon = stack.path("machines", name), datetime.now(UTC) + timedelta(days=7)
    expiring = stack.api.get(path)["metadata"]["uid"]
    annotation = {"machine.cluster.x-k8s.io/certificates-expiry": f"{soon:%Y-%m-%dT%H:%M:%SZ}"}
    stack.api.patch(path, {"metadata": {"annotations": annotation}})
    wait_for("the machine to go", lambda: expiring not in upgrades.machines(stack), 300, pause=2)
    stack.up()
    assert before - upgrades.machines(stack) == {expiring} and len(upgrades.machines(stack)) == len(before)


def test_the_stack_can_be_destroyed(stack):
    stack.edit_gcp(deletionProtection=False)
    stack.up()
    stack.destroy()
    stack.assert_nothing_left()
