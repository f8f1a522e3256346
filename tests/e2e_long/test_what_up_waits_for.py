"""`up` waits for what it changed, and keeps every pool behind its control plane."""

from sandbox.processes import wait_for
from tests.e2e.harness import NO_OPERATOR, ZONE, shared
from tests.e2e.jobs import Job, kill_vm, status_of, wait_until_replaced
from tests.samples import IMAGE


@shared
def stack(new_stack):
    stack = new_stack()
    pools = {"gpu": {"replicas": 2, "healthCheck": False}, "cpu": {"zones": [ZONE]}, "spare": {"zones": [ZONE]}}
    stack.add_gcp_cluster(**NO_OPERATOR, pools=pools, deletionProtection=True)
    stack.up()
    return stack


def versions(stack):
    return {(machine["pool"], machine["version"]) for machine in status_of(stack)[1]["machines"]}


def test_a_protected_pool_goes_only_once_it_is_empty(stack):
    original = stack.file.read_text()
    stack.edit_gcp(pools={"spare": None})
    refused = stack.up(ok=False)
    assert "first give it `replicas: 0`" in refused.output and refused.steps == set()
    stack.file.write_text(original)
    stack.edit_pool("spare", replicas=0)
    stack.up()
    assert not stack.vms("train-spare")


def test_trouble_that_a_run_did_not_cause_neither_fails_it_nor_blocks_its_removals(stack):
    stack.edit_pool("spare", replicas=0)
    stack.edit_gcp(
        addons={"charts": {"bad": {"repoUrl": "https://charts.invalid", "chart": "none", "version": "1.0.0"}}}
    )
    stack.edit_gcp(createTimeoutSeconds=30)
    stack.cloud(stock={"nvidia-l4": 2})
    stack.edit_pool("gpu", replicas=3)
    assert "missing: pool train-gpu-a" in stack.up(ok=False).output
    kill_vm(stack, dead := next(iter(stack.vms("train-gpu"))))
    wait_for("the dead node", lambda: sum(each["ready"] for each in status_of(stack)[1]["machines"]) == 3, pause=2)

    stack.edit_gcp(pools={"spare": None, "cpu": {"replicas": 2}}, createTimeoutSeconds=300)
    run = stack.up()
    assert f"delete MachineDeployment train/spare/{ZONE}" in run.steps and len(stack.vms("train-cpu")) == 2
    trouble = " ".join(text for text in run.warnings if "this run did not cause" in text)
    assert "pool train-gpu-a" in trouble and "train-chart-bad" in trouble

    stack.cloud(stock={})
    stack.edit_gcp(addons={"charts": None}, pools={"gpu": {"replicas": 1}, "cpu": {"replicas": 1}})
    stack.up()
    wait_until_replaced(stack, dead, 1)


def test_a_drain_waits_for_a_job_no_longer_than_the_users_limit(stack):
    job = Job(stack, "limited", "cpu")
    stack.edit_pool("cpu", rollout={"drainTimeoutSeconds": 20})
    stack.up()
    stack.edit_pool("cpu", machineType="e2-standard-8")
    assert f"a node waits up to 20 s for default/{job.pod}" in stack.up().output
    wait_until_replaced(stack, job.node, 1, "train-cpu")


def test_no_pool_is_ahead_of_its_control_plane_under_target_or_without_waiting(stack):
    before, kubeconfig = versions(stack), stack.outputs()["gcpClusters.train.kubeconfig"]
    stack.edit_gcp(kubernetesVersion="1.37.1", machineDefaults={"image": IMAGE.replace("1-36-8", "1-37-1")})
    stack.up("--target", "**::train/cpu/**")
    assert (
        stack.api.get(stack.path("machinedeployments", "train-cpu-a"))["spec"]["template"]["spec"]["version"]
        == "v1.36.8"
    )
    assert versions(stack) == before

    stack.edit_gcp(wait=False)
    assert "the pools do not move to v1.37.1 in this run" in stack.up().output
    assert stack.outputs()["gcpClusters.train.kubeconfig"] == kubeconfig
    upgraded = {(pool, "v1.37.1" if pool == "control-plane" else version) for pool, version in before}
    wait_for("the control plane", lambda: versions(stack) == upgraded, 300, pause=3)

    stack.edit_gcp(wait=None, deletionProtection=False)
    stack.up()
    assert {version for _, version in versions(stack)} == {"v1.37.1"}
    stack.destroy()
    stack.assert_nothing_left()
