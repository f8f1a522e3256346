"""Pods get GPUs from NVIDIA's real chart and operator, on one cluster with a pool of each kind."""

import json
import tomllib

import pytest
import yaml

from sandbox import smoke
from sandbox.processes import wait_for
from tests.e2e.harness import ZONE, shared
from tests.e2e.toolkit import ROOT_CONFIGS, configure_containerd
from tests.samples import IMAGE

DRIVER = "nvcr.io/nvidia/driver:580.178.04"
MIG_READY = {"nvidia.com/mig.config.state": "success"}
ONE = {"zones": [ZONE], "autoscaling": {"min": 1, "max": 2}}
POOLS = {
    "gpu": {**ONE, "gpu": {"type": "l4", "count": 2}, "sharing": {"timeSlices": 3}},
    "mig": {**ONE, "gpu": {"type": "a100", "count": 2}, "sharing": {"migProfile": "1g.10gb"}},
    "older": {**ONE, "gpu": {"type": "v100"}, "image": IMAGE.replace("2404", "2204"), "taints": [{"key": "team"}]},
}


@shared
def stack(new_stack):
    stack = new_stack()
    stack.add_gcp_cluster(pools=POOLS, controlPlane={"zones": [ZONE]})
    stack.up()
    return stack


def run_job(stack, pool, gpus=1, **labels):
    """The example Job, kept to one pool."""
    job = yaml.safe_load(smoke.JOB.read_text())
    job["metadata"]["name"] = name = f"{pool}-{gpus}"
    pod = job["spec"]["template"]["spec"]
    pod["nodeSelector"] = {"node.cluster.x-k8s.io/pool": pool, **labels}
    # The API server adds the toleration of the GPU taint.
    pod["tolerations"] = [{"key": "team", "operator": "Exists"}]
    pod["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] = gpus
    (kubectl := stack.kubectl())("apply", "-f", "-", stdin=json.dumps(job))
    return smoke.completed_on(kubectl, name)


def toolkit_pod(stack):
    query = "pods", "-n", "gpu-operator", "-l", "app=nvidia-container-toolkit-daemonset"
    return wait_for("the toolkit's Pod", lambda: stack.kubectl().get(*query)["items"], pause=2)[0]


def test_time_slices_let_a_pod_ask_for_more_than_the_cards(stack):
    assert run_job(stack, "gpu", gpus=3).driver_image == f"{DRIVER}-ubuntu24.04"
    stack.assert_hints_hold("train-gpu-a")


def test_mig_instances_are_offered_once_the_layout_is_applied(stack):
    assert run_job(stack, "mig", gpus=3, **MIG_READY).driver_image == f"{DRIVER}-ubuntu24.04"
    stack.assert_hints_hold("train-mig-a")


def test_a_second_system_gets_a_driver_of_its_own(stack):
    assert run_job(stack, "older").driver_image == f"{DRIVER}-ubuntu22.04"
    stack.assert_hints_hold("train-older-a")
    wait_for("every GPU", lambda: "train: ready" in stack.gpufleet("status", "--stack", "test").stdout)


@pytest.mark.parametrize("version", ROOT_CONFIGS)
def test_containerd_loads_what_the_toolkit_writes(stack, version, tmp_path):
    loaded = configure_containerd(toolkit_pod(stack), ROOT_CONFIGS[version], tmp_path)
    assert loaded.returncode == 0, loaded.stderr
    runtimes = tomllib.loads(loaded.stdout)["plugins"]["io.containerd.cri.v1.runtime"]["containerd"]["runtimes"]
    assert runtimes["nvidia"]["options"]["BinaryName"].startswith("/usr/local/nvidia/toolkit/")
    for name in "runc", "nvidia":
        assert (runtimes[name]["runtime_type"], runtimes[name]["options"]["SystemdCgroup"]) == (
            "io.containerd.runc.v2",
            True,
        )


def test_without_our_setting_the_toolkit_stops_containerd(stack, tmp_path):
    container = (pod := toolkit_pod(stack))["spec"]["containers"][0]
    container["env"] = [each for each in container["env"] if each["name"] != "RUNTIME_CONFIG_SOURCE"]
    assert "higher than root config version 3" in configure_containerd(pod, ROOT_CONFIGS[3], tmp_path).stderr


def test_sharing_changes_in_place_and_hints_follow_the_charts_values(stack):
    before = stack.vms()
    stack.edit_pool("gpu", sharing={"timeSlices": 5})
    stack.edit_gcp(addons={"gpuOperator": {"values": {"mig": {"strategy": "mixed"}}}})
    stack.up()
    run_job(stack, "gpu", gpus=7)
    wait_for("MIG names", lambda: "nvidia.com/mig-" in str(smoke.gpu_nodes(stack.kubectl())), pause=2)
    for deployment in "train-gpu-a", "train-mig-a":
        stack.assert_hints_hold(deployment)
    assert stack.vms() == before


def test_status_names_a_node_whose_system_has_no_driver_image(stack):
    stack.edit_pool("older", image=IMAGE.replace("2404", "2604"))
    assert "NVIDIA publishes no image of the 580 driver" in stack.preview(ok=False).output
    stack.edit_pool("older", allow=["driver-image"])
    stack.up()
    (finding,) = wait_for("the failed pull", stack.findings, pause=2)
    assert finding["cause"] == "no-gpu" and f"ImagePullBackOff on {DRIVER}-ubuntu26.04" in finding["detail"]


def test_a_chart_that_cannot_be_installed_fails_up_and_is_named(stack):
    stack.edit_gcp(addons={"cni": {"version": "v3.31.99"}}, createTimeoutSeconds=10)
    assert "missing: chart train-cni is not installed" in stack.up(ok=False).output
    # On a busy machine the controller may not have tried the chart yet, so only a later `up` is sure to know why.
    stack.wait_for_finding("chart")
    assert "chart: tigera-operator" in " ".join(stack.up().warnings)
    stack.destroy()
    stack.assert_nothing_left()
