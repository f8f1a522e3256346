"""The dev stack, from an empty management cluster to an empty one. The tests run in order on one stack."""

import json
import shutil
import subprocess

import pytest
import yaml

from sandbox.processes import wait_for
from tests.e2e.harness import ZONE
from tests.samples import ROOT

HINT = "capacity.cluster-autoscaler.kubernetes.io"


@pytest.fixture(scope="module")
def stack(new_stack):
    stack = new_stack(with_class=True)
    shutil.copy(ROOT / "Pulumi.dev.yaml", stack.file)
    stack.edit_gcp(project=stack.id, namespace=stack.id)
    stack.set({"gpufleet:nutanixClusters": {"edge": {"namespace": stack.id}}})
    return stack


def workload(stack, *arguments, stdin=None):
    return stack.kubectl(stack.outputs()["gcpClusters.train.kubeconfig"], *arguments, stdin=stdin)


def nodes(stack, deployment):
    found = json.loads(workload(stack, "get", "nodes", "-o", "json"))["items"]
    return [node for node in found if node["metadata"]["name"].startswith(deployment)]


def test_first_preview_works_on_an_empty_management_cluster(stack):
    assert {"create Cluster train", "create Cluster edge"} <= stack.preview().steps
    assert stack.objects() == []


def test_up_returns_once_capg_has_made_the_gpu_vms(stack):
    stack.up()
    accelerators = f"projects/{stack.id}/zones/{ZONE}/acceleratorTypes"
    requested = {
        (
            vm["machineType"],
            vm["acceleratorType"],
            vm["acceleratorCount"],
            vm["onHostMaintenance"],
            vm["provisioningModel"],
        )
        for vm in stack.vms().values()
    }
    assert len(stack.vms()) == 3
    assert requested == {
        ("e2-standard-4", None, 0, None, None),
        ("n1-standard-8", f"{accelerators}/nvidia-tesla-v100", 1, "TERMINATE", None),
        ("g2-standard-24", f"{accelerators}/nvidia-l4", 2, "TERMINATE", "SPOT"),
    }
    assert all(request["made"] for request in stack.cloud()["requests"])


def test_the_kubeconfig_is_secret_and_reaches_the_endpoint(stack):
    outputs = stack.outputs()
    kubeconfig = yaml.safe_load(outputs["gcpClusters.train.kubeconfig"])
    assert kubeconfig["clusters"][0]["cluster"]["server"] == outputs["gcpClusters.train.endpoint"]
    assert len(nodes(stack, "train")) == 3
    stack.assert_hidden(kubeconfig["users"][0]["user"]["client-key-data"][60:120], "not-a-password")


def test_the_stack_exports_what_the_cost_command_prints(stack):
    printed = json.loads(stack.gpufleet("cost", "--stack", "test", "--json").stdout)
    assert stack.outputs()["cost"] == printed["totals"]


def test_the_workload_cluster_accepts_the_cloud_controller_and_the_smoke_job(stack):
    assert "cloud-controller-manager" in workload(stack, "-n", "kube-system", "get", "daemonsets")
    account = "--as=system:serviceaccount:kube-system:cloud-controller-manager"
    assert workload(stack, "auth", "can-i", "patch", "nodes", account).strip() == "yes"
    assert "created" in workload(stack, "create", "-f", str(ROOT / "examples/gpu-smoke-job.yaml"))


def test_the_helm_controller_makes_a_release_of_each_chart(stack):
    releases = stack.api.get(stack.path("helmreleaseproxies", group="/apis/addons.cluster.x-k8s.io/v1alpha1"))["items"]
    values = {
        release["spec"]["chartName"]: yaml.safe_load(release["spec"]["values"])
        for release in releases
        if release["spec"]["clusterRef"]["name"] == "train"
    }
    assert set(values) == {"tigera-operator", "gpu-operator"}
    assert "time-slices-4" in values["gpu-operator"]["devicePlugin"]["config"]["data"]


def test_the_autoscaler_may_scale_its_own_pools_and_little_else(stack):
    def allowed(*request):
        command = ["kubectl", "--context=gpufleet-sandbox", "-n", stack.id, "auth", "can-i", *request]
        account = f"--as=system:serviceaccount:{stack.id}:train-autoscaler"
        return subprocess.run([*command, account], env=stack.environment, capture_output=True).returncode == 0

    assert allowed("patch", "machinedeployments/train-l4-b", "--subresource=scale")
    assert allowed("list", "gcpmachinetemplates")
    assert not allowed("patch", "machinedeployments/train-v100-a", "--subresource=scale")
    assert not allowed("delete", "machines")
    assert not allowed("get", "secrets")


def test_a_pool_scaled_from_zero_gets_gpu_nodes_that_match_its_hints(stack):
    assert not stack.vms("train-l4-b")
    stack.scale("train-l4-b", 2)
    wait_for("two nodes", lambda: len(stack.vms("train-l4-b")) == 2)
    wait_for(
        "the pool",
        lambda: stack.api.get(stack.path("machinedeployments", "train-l4-b"))["status"].get("availableReplicas") == 2,
    )
    assert "train: ready" in stack.gpufleet("status", "--stack", "test").stdout
    hints = stack.api.get(stack.path("machinedeployments", "train-l4-b"))["metadata"]["annotations"]
    found = nodes(stack, "train-l4-b")
    assert len(found) == 2
    for node in found:
        labels = {
            k: v
            for k, v in node["metadata"]["labels"].items()
            if k not in ("kubernetes.io/hostname", "kubernetes.io/os")
        }
        assert labels == dict(pair.split("=") for pair in hints[f"{HINT}/labels"].split(","))
        taints = ",".join(f"{taint['key']}={taint['value']}:{taint['effect']}" for taint in node["spec"]["taints"])
        assert taints == hints[f"{HINT}/taints"] == "nvidia.com/gpu=present:NoSchedule"
        assert int(node["status"]["capacity"]["nvidia.com/gpu"]) * 4 == int(hints[f"{HINT}/gpu-count"]) == 8


def test_preempted_vms_are_replaced_even_when_all_go_at_once(stack):
    lost = stack.vms("train-l4-b")
    for name in lost:
        stack.sandbox.compute.create(f"/simulator/projects/{stack.id}/zones/us-central1-b/instances/{name}/preempt", {})
    wait_for("replacements", lambda: len(now := stack.vms("train-l4-b")) == 2 and not now.keys() & lost.keys(), 240)
    assert {vm["status"] for vm in stack.vms().values()} == {"RUNNING"}


def test_nothing_changes_after_a_refresh(stack):
    stack.pulumi("refresh", "--yes", "--skip-preview")
    assert stack.preview("--expect-no-changes").steps == set()


def test_destroy_leaves_nothing(stack):
    stack.destroy()
    stack.assert_nothing_left()
    deleted = [request["path"] for request in stack.cloud()["requests"] if request["method"] == "DELETE"]
    last_vm = max(index for index, path in enumerate(deleted) if "/instances/" in path)
    assert "control-plane" in deleted[last_vm]
    assert all("/instances/" in path for path in deleted[:last_vm])
