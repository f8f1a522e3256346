"""A stack that format 1's own code made, taken over by today's."""

import json
import re

from sandbox import smoke
from sandbox.processes import wait_for
from tests import samples
from tests.e2e.harness import ZONE, shared, with_class
from tests.releases import FORMAT_1, check_out


@shared
def stack(new_stack):
    # This is the program of format 1, which its users keep when they upgrade the library.
    stack = new_stack(prepare=with_class, program="from gpufleet import stack\n\nstack.declare()\n")
    pools = {
        "gpu": {"sharing": {"timeSlices": 2}, "provisioning": "spot"},
        "cpu": {"zones": [ZONE], "autoscaling": {"min": 1, "max": 2}},
    }
    stack.add_gcp_cluster(edition=None, pools=pools, deletionProtection=True, createTimeoutSeconds=400)
    edge = stack.nutanix_cluster(edition=None, namespace=stack.id, wait=False, deletionProtection=False)
    stack.set({"gpufleet:nutanixClusters": {"edge": edge}, "gpufleet:credentials": {"prism": {"username": "admin"}}})
    stack.set_secret("gpufleet:credentials.prism.password", samples.CANARY)
    todays = stack.environment
    stack.environment = todays | {"PYTHONPATH": str(check_out(FORMAT_1, stack.folder / "format-1"))}
    stack.up()
    stack.environment = todays
    return stack


def machines(stack):
    return {machine["metadata"]["name"] for machine in stack.api.get(stack.path("machines"))["items"]}


def topology(stack):
    return stack.api.get(stack.path("clusters", "edge"))["spec"]["topology"]


def driver_pods(stack):
    pods = stack.kubectl().get("pods", "-n", "gpu-operator", "-l", "app.kubernetes.io/component=nvidia-driver")
    return {pod["metadata"]["uid"] for pod in pods["items"]}


def test_todays_code_replaces_nothing_and_rolls_no_machine(stack):
    (kubectl := stack.kubectl())("apply", "-f", str(smoke.JOB))
    smoke.completed_on(kubectl, "gpu-smoke")
    before = stack.vms(), machines(stack), topology(stack), driver_pods(stack)
    # Format 1's record keeps the stack's first name.
    stack.pulumi("stack", "rename", "renamed")
    stack.file = stack.file.with_name("Pulumi.renamed.yaml")
    preview, steps = stack.preview(), stack.up().steps
    planned = preview.steps
    assert not re.search("rolls, so|is removed|is replaced", preview.output), preview.output
    assert planned == steps and "update HelmChartProxy train/gpu-operator" in steps
    logins = {f"create {kind} edge/prism-login" for kind in ("Secret", "SecretPatch", "ClusterResourceSet")}
    assert {step for step in steps if not step.startswith("update ")} == {"create MachineDrainRule train/cni", *logins}
    assert stack.up("--refresh").steps == set()
    assert (stack.vms(), machines(stack), topology(stack), driver_pods(stack)) == before and all(before)


def test_protection_holds(stack):
    before = stack.objects(), stack.vms()
    assert "set-deletionProtection-false" in stack.destroy(ok=False).output
    assert (stack.objects(), stack.vms()) == before


def test_raising_the_edition_rolls_the_pools_that_diff_names(stack):
    # With an account of its own, this pool has no reason to roll.
    stack.edit_pool("own", zones=[ZONE], serviceAccount=f"nodes@{stack.id}.iam.gserviceaccount.com")
    stack.up()
    (old := stack.folder / "old.yaml").write_text(stack.file.read_text())
    stack.edit_gcp(edition=2, deletionProtection=False)
    report = json.loads(stack.gpufleet("diff", old, stack.file, "--json").stdout)
    named = {change["name"].removeprefix("train/") for change in report["changes"] if "roll" in change["actions"]}
    before = machines(stack)
    stack.up()
    rolled = {name.split("-")[1] for name in before - machines(stack)}
    assert rolled == named == {"cpu", "gpu"}
    wait_for("the GPUs", lambda: all(node.offers for node in smoke.gpu_nodes(stack.kubectl()).values()), pause=2)


def test_raising_the_edition_on_nutanix_waits_for_carens_autoscaler_to_go_and_adds_no_encryption(stack):
    stack.edit_gcp(deletionProtection=False)
    stack.up()
    stack.api.patch(
        stack.path("clusters", "edge"), {"metadata": {"annotations": {"caren.nutanix.com/cluster-uuid": stack.id}}}
    )
    charts, name = (
        stack.path("helmchartproxies", group="/apis/addons.cluster.x-k8s.io/v1alpha1"),
        f"cluster-autoscaler-{stack.id}",
    )
    spec = {
        "clusterSelector": {"matchLabels": {"a": "b"}},
        "repoURL": "https://charts.invalid",
        "chartName": "autoscaler",
    }
    stack.api.create(
        charts,
        {
            "apiVersion": "addons.cluster.x-k8s.io/v1alpha1",
            "kind": "HelmChartProxy",
            "metadata": {"name": name},
            "spec": spec,
        },
    )
    stack.set({"gpufleet:nutanixClusters": {"edge": {"edition": 2}}})
    for run in stack.preview(ok=False), stack.up(ok=False):
        assert f"delete helmchartproxy {name}" in run.output and run.steps == set()
    stack.api.request("DELETE", f"{charts}/{name}")
    wait_for("the chart to go", lambda: not stack.api.get(f"{charts}/{name}"))
    stack.up()
    config = topology(stack)["variables"][0]["value"]
    assert "dns" in config and "encryptionAtRest" not in config
    stack.destroy()
    stack.assert_nothing_left()
