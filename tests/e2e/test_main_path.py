"""The dev stack, from an empty management cluster to an empty one."""

import json
import shutil
import subprocess

import yaml

from sandbox import smoke
from sandbox.processes import wait_for
from tests.e2e.harness import ZONE, shared, with_class
from tests.samples import ROOT


@shared
def stack(new_stack):
    stack = new_stack(prepare=with_class)
    shutil.copy(ROOT / "Pulumi.dev.yaml", stack.file)
    stack.edit_gcp(project=stack.id, namespace=stack.id)
    stack.set({"gpufleet:nutanixClusters": {"edge": {"namespace": stack.id, "prism": {"url": stack.prism}}}})
    stack.first_preview, stack.objects_after_preview = stack.preview(), stack.objects()
    stack.first_up = stack.up()
    return stack


def test_first_preview_works_on_an_empty_management_cluster(stack):
    assert {"create Cluster train", "create Cluster edge"} <= stack.first_preview.steps
    assert stack.objects_after_preview == []


def test_up_returns_once_capg_has_made_the_gpu_vms(stack):
    assert stack.first_up.warnings == []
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
    assert len(stack.vms()) == 5
    assert requested == {
        ("e2-standard-4", None, 0, None, None),
        ("n1-standard-8", f"{accelerators}/nvidia-tesla-v100", 1, "TERMINATE", None),
        ("g2-standard-24", f"{accelerators}/nvidia-l4", 2, "TERMINATE", "SPOT"),
    }
    assert all(request["made"] for request in stack.cloud()["requests"])


def test_the_leak_check_sees_kinds_that_only_an_older_api_version_serves(stack):
    kinds = {name.partition("/")[0] for name in stack.objects()}
    assert {"GCPCluster", "GCPMachine", "GCPMachineTemplate", "HelmChartProxy", "HelmReleaseProxy"} <= kinds


def test_the_kubeconfig_is_secret_and_reaches_the_endpoint(stack):
    outputs = stack.outputs()
    kubeconfig = yaml.safe_load(outputs["gcpClusters.train.kubeconfig"])
    assert kubeconfig["clusters"][0]["cluster"]["server"] == outputs["gcpClusters.train.endpoint"]
    assert len(stack.kubectl(outputs["gcpClusters.train.kubeconfig"]).get("nodes")["items"]) == 5
    stack.assert_hidden(kubeconfig["users"][0]["user"]["client-key-data"][60:120], "not-a-password")


def test_the_stack_exports_what_the_cost_command_prints(stack):
    printed = json.loads(stack.gpufleet("cost", "--stack", "test", "--json").stdout)
    assert stack.outputs()["cost"] == printed["totals"]


def test_the_cloud_controller_has_its_rights(stack):
    account = "--as=system:serviceaccount:kube-system:cloud-controller-manager"
    assert stack.kubectl()("auth", "can-i", "patch", "nodes", account).strip() == "yes"


def test_up_returned_with_each_chart_installed(stack):
    releases = stack.kubectl().get("secrets", "-A", "-l", "owner=helm,status=deployed")["items"]
    assert {release["metadata"]["labels"]["name"] for release in releases} == {"tigera-operator", "gpu-operator"}


def test_the_smoke_job_completes_on_a_gpu_node(stack):
    (kubectl := stack.kubectl())("apply", "-f", str(smoke.JOB))
    assert smoke.completed_on(kubectl, "gpu-smoke").driver_image == "nvcr.io/nvidia/driver:580.178.04-ubuntu24.04"


def test_feature_discovery_finds_a_place_though_every_pool_is_tainted(stack):
    selection = "-n", "gpu-operator", "-l", "app.kubernetes.io/name=node-feature-discovery"
    stack.kubectl()("wait", "pods", *selection, "--for=condition=Ready", "--timeout=2m")
    pods = stack.kubectl().get("pods", *selection)
    assert {pod["metadata"]["labels"]["role"] for pod in pods["items"]} == {"gc", "master", "worker"}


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


def grow_from_zero(stack):
    stack.scale("train-l4-b", 2)
    wait_for("two nodes", lambda: len(stack.vms("train-l4-b")) == 2)
    wait_for(
        "the pool",
        lambda: stack.api.get(stack.path("machinedeployments", "train-l4-b"))["status"].get("availableReplicas") == 2,
    )


def test_a_pool_scaled_from_zero_gets_gpu_nodes_that_match_its_hints(stack):
    assert not stack.vms("train-l4-b")
    grow_from_zero(stack)
    wait_for("the GPUs", lambda: "train: ready" in stack.gpufleet("status", "--stack", "test").stdout)
    stack.assert_hints_hold("train-l4-b")


def test_preempted_vms_are_replaced_even_when_all_go_at_once(stack):
    grow_from_zero(stack)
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
