"""A running Job outranks a roll, an upgrade and a shrink, under the real Cluster API and the real node steward."""

from sandbox.processes import wait_for
from tests.e2e.harness import NO_OPERATOR, ZONE, shared
from tests.e2e.jobs import Job, kill_vm, node_named, status_of, wait_for_idle_marks, wait_until_replaced
from tests.samples import IMAGE


@shared
def stack(new_stack):
    stack = new_stack()
    stack.add_gcp_cluster(**NO_OPERATOR, pools={"gpu": {"replicas": 2}})
    stack.up()
    return stack


def test_a_job_outlives_a_roll_and_its_node_goes_when_it_ends(stack):
    before, job = stack.vms("train-gpu"), Job(stack, "roll")
    stack.edit_pool("gpu", machineType="g2-standard-8")
    assert f"a node waits for default/{job.pod} of Job roll to end" in stack.preview().output
    run = stack.up()
    assert "pool train-gpu-a waits for Job default/roll to end" in run.output and run.warnings == []
    assert job.is_running and before.keys() & stack.vms().keys() == {job.node}
    assert node_named(stack, job.node)["spec"]["unschedulable"]
    code, status = status_of(stack)
    assert (code, status["state"]) == (0, "changing")
    assert [pool["jobs"] for pool in status["pools"] if pool["name"] == "gpu"] == [["default/roll"]]
    assert stack.up().steps == set() and job.is_running

    job.end()
    wait_until_replaced(stack, job.node, 2)
    assert {vm["machineType"] for vm in stack.vms("train-gpu").values()} == {"g2-standard-8"}


def test_labels_and_taints_reach_running_nodes(stack):
    before = stack.vms()
    stack.edit_pool("gpu", labels={"example.com/billing": "ml"}, taints=[{"key": "team", "value": "ml"}])
    stack.up()
    for name in stack.vms("train-gpu"):
        node = node_named(stack, name)
        assert node["metadata"]["labels"]["example.com/billing"] == "ml"
        assert {taint["key"] for taint in node["spec"]["taints"]} == {"team", "nvidia.com/gpu"}

    stack.edit_pool("gpu", labels=None, taints=None)
    stack.up()
    for name in stack.vms("train-gpu"):
        node = node_named(stack, name)
        assert "example.com/billing" not in node["metadata"]["labels"]
        assert {taint["key"] for taint in node["spec"]["taints"]} == {"nvidia.com/gpu"}
    assert stack.vms() == before and stack.up().steps == set()


def test_a_shrink_takes_the_idle_node_and_then_waits(stack):
    job = Job(stack, "shrink")
    wait_for_idle_marks(stack, 1)
    stack.edit_pool("gpu", replicas=1)
    stack.up()
    assert list(stack.vms("train-gpu")) == [job.node]

    stack.edit_pool("gpu", replicas=0)
    assert "waits for Job default/shrink to end" in stack.up().output
    assert job.is_running
    job.end()
    wait_until_replaced(stack, job.node, 0)
    stack.edit_pool("gpu", replicas=2)
    stack.up()


def test_a_job_outlives_an_upgrade_and_a_dead_node_waits_for_none(stack):
    first, second = (Job(stack, f"upgrade-{index}", node=name) for index, name in enumerate(stack.vms("train-gpu")))
    stack.edit_gcp(kubernetesVersion="1.37.1", machineDefaults={"image": IMAGE.replace("1-36-8", "1-37-1")})
    assert "waits for Jobs default/upgrade-0 and default/upgrade-1 to end" in stack.up().output
    assert first.is_running and second.is_running
    for job in first, second:
        wait_for("a cordon", lambda job=job: node_named(stack, job.node)["spec"].get("unschedulable"), pause=1)

    kill_vm(stack, second.node)
    wait_for("the dead node to go", lambda: second.node not in stack.vms(), 300, pause=2)
    assert first.is_running
    first.end()
    wait_until_replaced(stack, first.node, 2)
    assert {machine["version"] for machine in status_of(stack)[1]["machines"]} == {"v1.37.1"}


def test_replace_waits_for_a_job_unless_it_is_told_not_to(stack):
    job = Job(stack, "replace")
    said = stack.gpufleet("replace", job.node, stack.file)
    assert said.returncode == 0 and "is replaced after Job default/replace" in said.stdout
    wait_for("the drain", lambda: node_named(stack, job.node)["spec"].get("unschedulable"), pause=1)
    assert job.is_running
    assert stack.gpufleet("replace", "--now", job.node, stack.file).returncode == 0
    wait_until_replaced(stack, job.node, 2)

    (plane,) = stack.vms("train-control-plane")
    refused = stack.gpufleet("replace", plane, stack.file)
    assert refused.returncode == 1 and "the only copy of etcd" in refused.stderr


def test_a_removed_pool_keeps_its_job_and_a_destroy_waits_for_none(stack):
    job = Job(stack, "removed")
    stack.edit_gcp(pools={"gpu": None, "cpu": {"zones": [ZONE]}})
    assert "is no longer in the file, and runs a Job" in stack.up().output
    assert job.is_running and list(stack.vms("train-gpu")) == [job.node]
    stack.destroy()
    stack.assert_nothing_left()
