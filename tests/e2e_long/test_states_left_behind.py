"""States that a failed, interrupted or targeted run leaves, and edits by hand."""

import json
import re

from sandbox.processes import wait_for
from tests.e2e.harness import NO_OPERATOR, OTHER_ZONE, ZONE, shared
from tests.samples import IMAGE


@shared
def stack(new_stack):
    stack = new_stack()
    stack.add_gcp_cluster(**NO_OPERATOR, deletionProtection=True, credentials="google")
    stack.set_secret("gpufleet:credentials.google.serviceAccountKey", stack.sandbox.google_key.read_text())
    stack.up()
    return stack


def deployment(stack, name="train-gpu-a"):
    return stack.api.get(stack.path("machinedeployments", name))


def urn(stack, kind, name):
    urns = (each["urn"] for each in json.loads(stack.saved_state())["deployment"]["resources"])
    return next(each for each in urns if each.endswith(f":{kind}::{name}"))


def test_a_plain_up_reverts_an_edit_that_never_reached_the_state(stack):
    original, saved, secret = stack.file.read_text(), stack.saved_state(), stack.secret("train-gcp-credentials")
    stack.edit_pool("gpu", gpu={"count": 2}, labels={"node-role.kubernetes.io/added": ""})
    stack.set_secret("gpufleet:credentials.google.serviceAccountKey", stack.sandbox.google_key.read_text() + " ")
    told = stack.preview().output
    assert re.search(r"train/gpu rolls.*instanceType.*2 x nvidia-l4 to spare", told), told
    stack.up()
    stack.lose_state_since(saved)
    stack.file.write_text(original)
    assert "train/gpu rolls" in stack.up().output
    assert [vm["acceleratorCount"] for vm in stack.vms("train-gpu").values()] == [1]
    assert "added" not in str(deployment(stack)["spec"]) and stack.secret("train-gcp-credentials") == secret
    assert stack.up().steps == set()


def test_status_names_a_missing_pool_and_a_plain_up_brings_it_back(stack):
    stack.by_hand("delete", "machinedeployment", "train-gpu-a")
    assert [each["cause"] for each in stack.findings()] == ["missing"]
    watched = stack.gpufleet("status", stack.file, "--watch", "--timeout", "1")
    assert watched.returncode == 1 and "train: drifted" in watched.stdout
    stack.up()
    assert len(stack.vms("train-gpu")) == 1 and stack.findings() == [] and stack.up().steps == set()


def test_an_edit_by_hand_is_named_and_stays_until_a_refresh(stack):
    stack.by_hand("scale", "machinedeployment", "train-gpu-a", "--replicas=2")
    stack.by_hand(
        "patch",
        "machinedeployment",
        "train-gpu-a",
        "--type=merge",
        "--field-manager=someone",
        "-p",
        json.dumps({"spec": {"rollout": {"strategy": {"rollingUpdate": {"maxSurge": 3}}}}}),
    )
    (finding,) = stack.findings()
    assert (finding["cause"], finding["advice"]) == ("edited", "pulumi up --refresh") and "replicas" in finding[
        "detail"
    ]
    planned = stack.preview()
    assert planned.steps == set() and "was edited by hand" in planned.warnings[0]
    stack.pulumi("up", "--yes", "--refresh")
    assert len(stack.vms("train-gpu")) == 1 and stack.findings() == []


def test_a_pool_that_a_killed_run_left_is_named_with_the_command_that_removes_it(stack):
    original, saved = stack.file.read_text(), stack.saved_state()
    stack.edit_pool("left", zones=[ZONE])
    stack.up()
    stack.lose_state_since(saved)
    stack.file.write_text(original)
    (finding,) = stack.findings()
    assert finding["cause"] == "extra" and "would delete the pool left" in stack.up(ok=False).output
    stack.by_hand(*re.search(r"kubectl -n \S+ (delete .+)", finding["advice"])[1].split())
    stack.by_hand(*re.search(r"kubectl -n \S+ (delete [^[]+)", stack.up().output)[1].split())
    assert not stack.vms("train-left") and stack.findings() == []


def test_a_target_cannot_point_a_pool_at_a_template_that_was_left_out(stack):
    original, before = stack.file.read_text(), deployment(stack)["spec"]["template"]
    stack.edit_pool("gpu", image=f"{IMAGE}-targeted")
    stack.edit_gcp(wait=False)
    stack.up("--target", urn(stack, "MachineDeployment", f"train/gpu/{ZONE}"))
    assert deployment(stack)["spec"]["template"] == before
    stack.file.write_text(original)
    stack.up()


def test_a_pool_that_a_failed_up_added_survives_a_destroy(stack):
    original = stack.file.read_text()
    # The API server refuses the second pool, so the run ends before it has declared its guard.
    refused = [{"kind": "MachineDeployment", "merge": {"spec": {"paused": "perhaps"}}}]
    stack.edit_gcp(pools={"added": {"zones": [ZONE]}, "refused": {"zones": [ZONE], "patches": refused}})
    stack.up("--continue-on-error", ok=False, traceback_ok=True)
    wait_for("the new pool's VM", lambda: stack.vms("train-added"))
    before = stack.vms().keys()
    stack.destroy(ok=False)
    assert "deletionTimestamp" not in deployment(stack, "train-added-a")["metadata"] and stack.vms().keys() == before
    stack.edit_gcp(pools={"refused": None})
    stack.up()
    assert stack.vms().keys() == before
    stack.edit_pool("added", replicas=0)
    stack.up()
    stack.file.write_text(original)
    stack.up()


def test_a_zone_shrinks_only_once_the_new_one_is_up(stack):
    stack.edit_pool("gpu", replicas=2)
    stack.up()
    before = stack.vms("train-gpu")
    stack.cloud(stock={"nvidia-l4": 2})
    stack.edit_pool("gpu", zones=[ZONE, OTHER_ZONE])
    stack.edit_gcp(createTimeoutSeconds=10)
    for _ in range(2):
        assert "no other zone of its pool shrinks" in stack.up(ok=False).output
        assert deployment(stack)["spec"]["replicas"] == 2 and stack.vms("train-gpu") == before
    stack.cloud(stock={})
    stack.edit_gcp(createTimeoutSeconds=300)
    stack.up()
    assert sorted(vm["zone"][-1] for vm in stack.vms("train-gpu").values()) == ["a", "b"]


def test_a_renamed_pool_keeps_its_nodes(stack):
    before, pool = (
        stack.vms(),
        json.loads(stack.pulumi("config", "get", "--path", "gpufleet:gcpClusters.train.pools.gpu").output),
    )
    stack.edit_gcp(pools={"gpu": None, "l4": pool | {"renamedFrom": "gpu"}})
    assert all(step.startswith("update MachineDeployment") for step in stack.up().steps)
    assert stack.vms() == before
    wait_for("the label", lambda: stack.kubectl().get("nodes", "-l", "node.cluster.x-k8s.io/pool=l4")["items"])
    stack.edit_pool("l4", renamedFrom=None)
    assert "write `renamedFrom: gpu`" in stack.preview(ok=False).output
    stack.edit_gcp(pools={"gpu": pool, "l4": None}, deletionProtection=False)
    stack.up()
    assert stack.vms() == before
    stack.destroy()
    stack.assert_nothing_left()
