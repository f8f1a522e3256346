"""What someone has done to our objects with kubectl, and what the next `up` makes of it."""

import base64
import json

from sandbox.processes import wait_for
from tests.e2e.harness import NO_OPERATOR, ZONE, shared
from tests.samples import CANARY


@shared
def stack(new_stack):
    stack = new_stack()
    stack.add_gcp_cluster(**NO_OPERATOR, registries=[{"url": "docker.io", "credentials": "hub"}])
    stack.set({"gpufleet:credentials": {"hub": {"username": "acme"}}})
    stack.set_secret("gpufleet:credentials.hub.password", CANARY)
    stack.up()
    return stack


def live(stack, kind, name):
    return json.loads(stack.by_hand("get", kind, name, "--output=json"))


def patch(stack, kind, name, body):
    stack.by_hand("patch", kind, name, "--type=merge", "--patch", json.dumps(body))


def test_a_label_that_was_added_by_hand_stays_until_it_is_removed_by_hand(stack):
    stack.by_hand("label", "cluster", "train", "monitoring=on")
    stack.edit_gcp(clusterLabels={"env": "prod"})
    assert "keeps what was added by hand: metadata.labels.monitoring" in stack.preview().output
    stack.up()
    stack.edit_gcp(clusterLabels={"env": None, "tier": "gold"})
    stack.up()
    labels = live(stack, "cluster", "train")["metadata"]["labels"]
    assert (labels["monitoring"], labels["tier"]) == ("on", "gold") and "env" not in labels
    assert stack.up().steps == set()
    stack.by_hand("label", "cluster", "train", "monitoring-")
    stack.up()
    assert "monitoring" not in live(stack, "cluster", "train")["metadata"]["labels"]


def test_what_is_paused_stays_paused(stack):
    paused = {"cluster": "train", "machinedeployment": "train-gpu-a"}
    for kind, name in paused.items():
        patch(stack, kind, name, {"spec": {"paused": True}})
    stack.edit_gcp(clusterLabels={"paused": "too"}, pools={"gpu": {"rollout": {"maxSurge": 2}}})
    assert "train is paused, and stays so" in stack.up().output
    for kind, name in paused.items():
        assert live(stack, kind, name)["spec"]["paused"]
        patch(stack, kind, name, {"spec": {"paused": None}})
    stack.up()
    assert not any(live(stack, kind, name)["spec"].get("paused") for kind, name in paused.items())


def test_a_command_that_was_added_to_the_control_plane_is_not_rolled_away(stack):
    (first,) = stack.vms("train-control-plane")
    added = {"kubeadmConfigSpec": {"postKubeadmCommands": ["echo theirs"]}}
    patch(stack, "kubeadmcontrolplane", "train-control-plane", {"spec": added})
    wait_for("their own roll", lambda: first not in stack.vms(), 300, pause=2)
    before = stack.vms().keys()
    for is_retained in True, None:
        stack.edit_gcp(retainOnDelete=is_retained, controlPlane={"healthCheck": not is_retained})
        stack.up()
    spec = live(stack, "kubeadmcontrolplane", "train-control-plane")["spec"]
    assert spec["kubeadmConfigSpec"]["postKubeadmCommands"] == ["echo theirs"] and stack.vms().keys() == before


def test_after_an_older_copy_is_put_back_a_plain_up_applies_the_file(stack):
    older = live(stack, "machinedeployment", "train-gpu-a")
    del older["metadata"]["resourceVersion"]
    stack.edit_pool("gpu", gpu={"count": 2})
    stack.up()
    stack.by_hand("replace", "-f", "-", stdin=json.dumps(older))
    assert f"update MachineDeployment train/gpu/{ZONE}" in stack.up().steps
    assert [vm["acceleratorCount"] for vm in stack.vms("train-gpu").values()] == [2]


def test_what_kubectl_leaves_on_a_secret_reaches_no_state_in_clear(stack):
    secrets = json.loads(stack.by_hand("get", "secrets", "--output=json"))["items"]
    (ours,) = (each for each in secrets if each["metadata"]["name"].startswith("train-registry-logins"))
    stack.apply_by_hand([ours | {"metadata": {"name": ours["metadata"]["name"]}}])
    stack.pulumi("refresh", "--yes")
    stack.up()
    texts = [base64.b64decode(value).decode() for value in ours["data"].values()]
    stack.assert_hidden(CANARY)
    state = stack.saved_state()
    assert texts and not any(value in state for value in ours["data"].values())


def test_a_pool_that_someone_has_made_their_own_is_not_deleted_with_its_name(stack):
    stack.edit_pool("moved", zones=[ZONE])
    stack.up()
    spec = live(stack, "machinedeployment", "train-moved-a")["spec"]
    stack.by_hand("delete", "machinedeployment", "train-moved-a")
    theirs = {"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "MachineDeployment", "spec": spec}
    theirs["metadata"] = {"name": "train-moved-a"}
    stack.by_hand("apply", "--server-side", "--field-manager=flux", "-f", "-", stdin=json.dumps(theirs))
    vms = wait_for("their VM", lambda: stack.vms("train-moved"))
    stack.edit_gcp(pools={"moved": None})
    assert "MachineDeployment/train-moved-a is no longer ours" in stack.up().output
    stack.up()
    assert "deletionTimestamp" not in live(stack, "machinedeployment", "train-moved-a")["metadata"]
    assert stack.vms("train-moved").keys() == vms.keys()
    stack.destroy()
    stack.assert_nothing_left()
