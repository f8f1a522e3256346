"""What the node steward decides. `tests/e2e/test_long_jobs.py` runs it against the real Cluster API."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from gpufleet.steward import names
from gpufleet.steward.passes import Steward
from gpufleet.steward.workers import Worker
from tests.samples import varied

NOW = datetime(2026, 1, 1, tzinfo=UTC)
LABELS = {names.POOL: "gpu", names.WAITS_FOR_JOBS: "true", "cluster.x-k8s.io/deployment-name": "gpu-a"}
DEPLOYMENT = {"metadata": {}, "spec": {"replicas": 3, "rollout": {"strategy": {"type": "RollingUpdate"}}}}
AUTOSCALED = varied(
    DEPLOYMENT, {"metadata": {"annotations": {"cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size": "9"}}}
)
DELETE_FIRST = "cluster.x-k8s.io/delete-machine"


def machine_set(name, replicas, labels=LABELS):
    return {
        "metadata": {"name": name},
        "spec": {"replicas": replicas, "template": {"metadata": {"labels": labels}}},
    }


OLD, NEW = machine_set("old", 2), machine_set("new", 1)


def ago(seconds):
    return (NOW - timedelta(seconds=seconds)).isoformat()


def conditions(seconds=0, **states):
    since = {"lastTransitionTime": ago(seconds)}
    found = [
        {"type": name, "status": state, "reason": f"Not{name}" if state == "False" else name, **since}
        for name, state in states.items()
    ]
    return {"status": {"conditions": found}}


def worker(name, *, busy=False, of_set=NEW, deleted=None, machine=None, node=None, **states):
    """`deleted` is how many seconds ago its drain began. `states` are conditions of the Machine."""
    states = {"UpToDate": str(of_set is not OLD), "Available": "True"} | states
    metadata = {"name": name, "labels": LABELS, **({} if deleted is None else {"deletionTimestamp": ago(deleted)})}
    spec = {} if deleted is None else {"unschedulable": True}
    own = {"metadata": {"name": name, "resourceVersion": "1"}, "spec": spec, **conditions(Ready="True")}
    return Worker(
        varied({"metadata": metadata, **conditions(**states)}, machine or {}), of_set, varied(own, node or {}), busy
    )


def steps(*workers, deployment=DEPLOYMENT, steward=None, now=NOW):
    groups = (steward or Steward("default", "c")).decide(workers, {"gpu-a": deployment}, now)
    return [step for group in groups for step in group]


def names_in(found, text):
    return [step.name for step in found if text in json.dumps(step.patch)]


def deleted_in(found):
    return [step.name for step in found if step.patch is None]


@pytest.mark.parametrize(
    ("keys", "is_released"),
    [
        ({"busy": True}, False),
        ({}, True),
        ({"node": {"spec": {"unschedulable": None}}}, False),
        ({"busy": True, "HealthCheckSucceeded": "False"}, True),
        ({"busy": True, "node": conditions(60, Ready="Unknown")}, False),
        ({"busy": True, "node": conditions(700, Ready="Unknown")}, True),
        ({"busy": True, "of_set": machine_set("waits-no-more", 1, {})}, True),
    ],
    ids=["busy", "free", "not cordoned yet", "broken", "silent for a moment", "dead", "the pool stops waiting"],
)
def test_a_drain_is_released_only_when_no_job_can_be_lost_or_saved(keys, is_released):
    assert names_in(steps(worker("a", deleted=10, **keys)), names.EVICT) == ["a"] * is_released


def test_only_a_broken_node_has_its_drain_cut_short():
    found = steps(
        worker("slow", deleted=999),
        worker("broken", deleted=999, HealthCheckSucceeded="False"),
        worker("just-broken", deleted=10, HealthCheckSucceeded="False"),
    )
    assert names_in(found, "exclude-node-draining") == ["broken"]


def test_every_idle_node_is_marked_to_go_first_while_another_is_busy():
    busy, idle, dead = worker("busy", busy=True), worker("idle"), worker("dead", node=conditions(Ready="False"))
    assert names_in(steps(busy, idle, dead), DELETE_FIRST) == ["idle", "dead"]
    assert steps(idle, dead) == []


def test_a_silent_node_goes_before_one_that_works_unless_it_may_still_run_a_job():
    silent = {"node": conditions(Ready="Unknown")}
    assert names_in(steps(worker("working"), worker("silent", **silent)), DELETE_FIRST) == ["silent"]
    assert names_in(steps(worker("working"), worker("silent", busy=True, **silent)), DELETE_FIRST) == ["working"]


def test_in_an_autoscaled_pool_only_outdated_nodes_are_marked_and_the_autoscaler_is_kept_off_jobs():
    workers = worker("busy", busy=True, of_set=OLD), worker("old", of_set=OLD), worker("new")
    found = steps(*workers, deployment=AUTOSCALED)
    assert names_in(found, DELETE_FIRST) == ["old"] and names_in(found, "scale-down-disabled") == ["busy"]
    (kept,) = steps(worker("a", busy=True), deployment=AUTOSCALED)
    (freed,) = steps(worker("a", node=kept.patch), deployment=AUTOSCALED)
    assert set(freed.patch["metadata"]["annotations"].values()) == {None}


def test_a_kubelet_of_another_patch_version_is_no_rollout():
    other_patch = {"status": {"conditions": [{"type": "UpToDate", "status": "False", "reason": "Updating"}]}}
    assert steps(worker("a", busy=True, machine=other_patch)) == []


def test_no_idle_node_goes_whose_replacement_has_no_room():
    waiting = [worker(f"waiting-{index}", busy=True, of_set=OLD, deleted=60) for index in range(3)]
    assert deleted_in(steps(*waiting, worker("a", of_set=OLD), worker("b", of_set=OLD))) == []


def test_a_node_that_waits_does_not_count_as_unhealthy_until_it_is():
    (spared,) = steps(worker("a", busy=True, deleted=60))
    assert "skip-remediation" in str(spared.patch)
    for trouble in conditions(Ready="Unknown"), conditions(Ready="True", GpuUnhealthy="True"):
        (judged,) = steps(worker("a", busy=True, deleted=60, machine=spared.patch, node=trouble))
        assert list(judged.patch["metadata"]["annotations"].values()) == [None]


def test_a_mark_goes_when_a_job_arrives_unless_someone_else_made_it():
    (mark,) = steps(worker("busy", busy=True), worker("a"))
    theirs = worker("b", busy=True, machine={"metadata": {"annotations": {DELETE_FIRST: "yes"}}})
    (step,) = steps(worker("a", busy=True, machine=mark.patch), theirs)
    assert (step.name, step.patch) == ("a", {"metadata": {"annotations": {DELETE_FIRST: None}}})


def test_a_busy_outdated_node_is_cordoned_until_it_has_long_been_idle_or_the_edit_is_reverted():
    steward = Steward("default", "c")
    (cordon,) = steps(worker("a", busy=True, of_set=OLD), steward=steward)
    assert cordon.patch["spec"] == {"unschedulable": True}
    idle = worker("a", of_set=OLD, node=cordon.patch)
    assert steps(idle, steward=steward) == []
    (after_a_while,) = steps(idle, steward=steward, now=NOW + timedelta(hours=1))
    (reverted,) = steps(worker("a", busy=True, node=cordon.patch))
    assert after_a_while.patch["spec"] == reverted.patch["spec"] == {"unschedulable": None}


def test_a_cordon_that_someone_else_made_stays():
    assert steps(worker("a", node={"spec": {"unschedulable": True}})) == []


def test_an_idle_outdated_node_goes_while_another_waits_for_its_job():
    waiting, idle = worker("waiting", busy=True, of_set=OLD, deleted=60), worker("idle", of_set=OLD)
    other = worker("other", busy=True, of_set=OLD)
    found = steps(waiting, idle, other, worker("new"))
    assert deleted_in(found) == ["idle"] and (found[-1].name, found[-1].patch) == ("old", {"spec": {"replicas": 1}})
    assert deleted_in(steps(waiting, idle, other, worker("new", Available="False"))) == []
    on_delete = varied(DEPLOYMENT, {"spec": {"rollout": {"strategy": {"type": "OnDelete"}}}})
    assert deleted_in(steps(waiting, idle, other, worker("new"), deployment=on_delete)) == []


def test_an_outdated_node_that_failed_its_health_check_goes_with_its_job():
    assert deleted_in(steps(worker("a", busy=True, of_set=OLD, OwnerRemediated="False"))) == ["a"]


def test_a_pool_is_spared_only_while_every_one_of_several_nodes_has_a_fault():
    fault = conditions(Ready="True", GpuUnhealthy="True")
    first, second = worker("a", node=fault), worker("b", node=fault)
    assert names_in(steps(first, second), "skip-remediation") == ["a", "b"]
    assert steps(first) == steps(first, second, worker("c")) == []
    (lifted,) = steps(worker("a", node=fault, machine=steps(first, second)[0].patch), worker("b"))
    assert list(lifted.patch["metadata"]["annotations"].values()) == [None]


def test_settings_are_applied_once_and_leave_other_taints_alone():
    settings = json.dumps(
        {"labels": {"a": "b", "gone": None}, "taints": {"new:NoSchedule": "", "old:NoSchedule": None}}
    )
    machine = {"metadata": {"annotations": {names.NODE_SETTINGS: settings}}}
    taints = [{"key": key, "effect": "NoSchedule"} for key in ("old", "theirs")]
    on_node, on_machine = steps(worker("a", machine=machine, node={"spec": {"taints": taints}}))
    assert on_node.patch["metadata"] == {"labels": {"a": "b", "gone": None}, "resourceVersion": "1"}
    assert [taint["key"] for taint in on_node.patch["spec"]["taints"]] == ["theirs", "new"]
    assert steps(worker("a", machine=varied(machine, on_machine.patch))) == []


@pytest.mark.parametrize(
    ("layout", "labels", "is_lifted"),
    [
        ("all-1g.5gb", {"mig.config": "all-1g.5gb", "mig.config.state": "success"}, True),
        ("all-1g.5gb", {"mig.config": "all-1g.5gb", "mig.config.state": "pending"}, False),
        ("all-1g.5gb", {"mig.config": "all-disabled", "mig.config.state": "success"}, False),
        ("mps-4", {"device-plugin.config": "mps-4", "mps.capable": "true"}, True),
        ("mps-4", {"device-plugin.config": "mps-4"}, False),
    ],
)
def test_a_new_node_opens_once_its_gpus_are_split(layout, labels, is_lifted):
    node = {
        "metadata": {"labels": {f"nvidia.com/{key}": value for key, value in labels.items()}},
        "spec": {"taints": [{"key": names.SHARING_TAINT, "value": layout, "effect": "NoSchedule"}]},
    }
    assert [step.patch["spec"] for step in steps(worker("a", node=node))] == [{"taints": []}] * is_lifted
