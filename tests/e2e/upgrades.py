"""The steps that upgrade a stack which an earlier release's own code made, while a Job runs on it."""

import json
import re

import yaml

from sandbox import smoke
from sandbox.processes import wait_for
from tests import samples
from tests.e2e.harness import ZONE, with_class

# This is the program of format 1, which its users keep when they upgrade the library.
FIRST_PROGRAM = "from gpufleet import stack\n\nstack.declare()\n"
LIMITED = ["logging.write", "monitoring.write"]


def released_stack(new_stack, commit, **gpu_pool):
    """A protected cluster on each cloud, with no `edition`, and a Job that holds the one GPU."""
    stack = new_stack(prepare=with_class, program=FIRST_PROGRAM)
    pools = {
        "gpu": {"sharing": {"timeSlices": 2}, "provisioning": "spot", **gpu_pool},
        "cpu": {"zones": [ZONE], "autoscaling": {"min": 1, "max": 2}},
    }
    defaults = {"controlPlane": None, "liveChecks": None}
    stack.add_gcp_cluster(pools=pools, **defaults, deletionProtection=True, createTimeoutSeconds=600)
    edge = stack.nutanix_cluster(namespace=stack.id, wait=False, deletionProtection=False)
    del edge["prism"]["addonCredentials"]
    stack.set({"gpufleet:nutanixClusters": {"edge": edge}, "gpufleet:credentials": {"prism": {"username": "admin"}}})
    stack.set_secret("gpufleet:credentials.prism.password", samples.CANARY)
    with stack.on_release(commit):
        stack.up()
    job = yaml.safe_load(smoke.JOB.read_text())
    job["spec"]["template"]["spec"]["containers"][0]["command"] = ["sleep", "infinity"]
    stack.kubectl()("apply", "-f", "-", stdin=json.dumps(job))
    wait_for("the Job's Pod", lambda: running_pods(stack, "default"), 300, pause=2)
    return stack


def running_pods(stack, namespace, *selector):
    pods = stack.kubectl().get("pods", "-n", namespace, "--field-selector=status.phase=Running", *selector)["items"]
    return {pod["metadata"]["uid"] for pod in pods if "deletionTimestamp" not in pod["metadata"]}


def machines(stack, prefix="train"):
    items = stack.api.get(stack.path("machines"))["items"]
    return {each["metadata"]["uid"] for each in items if each["metadata"]["name"].startswith(prefix)}


def nutanix_pools(stack):
    pools = stack.api.get(stack.path("clusters", "edge"))["spec"]["topology"]["workers"]["machineDeployments"]
    return [pool["variables"] for pool in pools]


def what_runs(stack):
    """Each of these must be the same after an upgrade, and none may be empty."""
    return {
        "workers": machines(stack, ("train-gpu", "train-cpu")),
        "VMs": stack.vms(("train-gpu", "train-cpu")),
        "the Job's Pod": running_pods(stack, "default"),
        "drivers": running_pods(stack, "gpu-operator", "-l", "app.kubernetes.io/component=nvidia-driver"),
        "Nutanix pools": nutanix_pools(stack),
    }


def scopes_of(vm):
    return [scope.rpartition("/")[2] for scope in vm["scopes"]]


def assert_upgrade_harms_nothing(stack):
    before, plane = what_runs(stack), machines(stack, "train-control-plane")
    assert all(before.values()) and all(scopes_of(vm) == ["cloud-platform"] for vm in before["VMs"].values())
    preview = stack.preview()
    assert not re.search(r"(train|edge)/\S+ (rolls, so|is removed|is replaced)", preview.output), preview.output
    assert "kept back from train/gpu" in preview.output and what_runs(stack) == before
    stack.up()
    assert plane < machines(stack, "train-control-plane") and len(machines(stack, "train-control-plane")) == 3
    assert stack.up().steps == stack.up("--refresh").steps == set()
    assert what_runs(stack) == before


def assert_new_nodes_are_mended_and_renew_rolls_one_pool(stack):
    stack.up()
    before = what_runs(stack)
    stack.scale("train-cpu-a", 2)
    (new,) = wait_for("a new VM", lambda: stack.vms("train-cpu").keys() - before["VMs"].keys())
    # Jobs may rely on reading buckets, so that scope goes only with a roll.
    assert scopes_of(stack.vms()[new]) == ["devstorage.read_only", *LIMITED]
    exposed = " ".join(each["detail"] for each in stack.findings() if each["cause"] == "kept-back")
    assert all(name in exposed for name in before["VMs"]) and new not in exposed
    others, old = machines(stack, ("train-gpu", "train-control-plane")), machines(stack, "train-cpu")
    stack.edit_pool("cpu", renew="1")
    stack.up()
    assert machines(stack, ("train-gpu", "train-control-plane")) == others and not old & machines(stack, "train-cpu")
    assert all(scopes_of(vm) == LIMITED for vm in stack.vms("train-cpu").values())
    assert running_pods(stack, "default") == before["the Job's Pod"]
    assert stack.up().steps == set()
