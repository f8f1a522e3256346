"""A stack changes and deletes only what it made."""

import json

from sandbox.processes import wait_for
from tests import samples
from tests.e2e.harness import NO_OPERATOR, shared


@shared
def owner(new_stack):
    stack = new_stack(name="owner")
    stack.add_gcp_cluster(**NO_OPERATOR, pools={"gpu": None})
    stack.up()
    return stack


def versions(stack):
    """Changes with any write to what a stack declares, and not with a controller's status."""
    items = json.loads(stack.by_hand("get", "cluster,gcpcluster,kubeadmcontrolplane,configmap", "-o", "json"))["items"]
    return [
        (each["metadata"]["uid"], each["metadata"].get("annotations"), each.get("spec"), each.get("data"))
        for each in items
    ]


def assert_refused(intruder, victim, *words):
    before = victim.cloud(), victim.objects(), versions(victim)
    for run in intruder.preview(ok=False), intruder.up(ok=False):
        assert all(word in run.output for word in words), run.output
    intruder.destroy()
    assert (victim.cloud(), victim.objects(), versions(victim)) == before


def test_a_cluster_that_another_tool_made_is_never_touched(new_stack):
    stack = new_stack()
    stack.add_gcp_cluster(**NO_OPERATOR, pools={"gpu": None})
    stack.apply_by_hand(stack.rendered_by_someone_else())
    stack.by_hand("wait", "--for=condition=Available", "cluster/train", "--timeout=240s")
    assert_refused(stack, stack, "Cluster train", "kubectl-client-side-apply", "clusterName")
    stack.by_hand("delete", "cluster", "train")


def test_another_stack_cannot_take_the_cluster_even_once_its_record_is_gone(owner, new_stack):
    def intruder():
        stack = new_stack()
        stack.add_gcp_cluster(**NO_OPERATOR, pools={"gpu": None}, namespace=owner.id, project=owner.id)
        return stack

    assert_refused(intruder(), owner, "gpufleet/owner", "train-identity", "clusterName")
    owner.by_hand("delete", "configmap", "train-identity")
    assert_refused(intruder(), owner, "gpufleet/owner", "Cluster train", "clusterName")
    owner.up("--refresh")


def test_another_namespace_cannot_take_the_name_or_the_network(owner, new_stack):
    stack = new_stack()
    stack.add_gcp_cluster(project=owner.id, network={"name": "own", "egress": "new-nat"})
    assert_refused(stack, owner, "the name train", f"{owner.id}/train", "gpufleet/owner")
    stack.edit_gcp(clusterName="next", network={"name": "train", "egress": "existing-nat"})
    assert_refused(stack, owner, "the network train", "[shared-network]")


def test_a_pool_cannot_take_a_deployment_that_someone_added(owner):
    owner.edit_pool("theirs", zones=["us-central1-a"], replicas=0)
    owner.apply_by_hand([each for each in owner.rendered_by_someone_else() if "theirs" in each["metadata"]["name"]])
    run = owner.up(ok=False)
    assert "MachineDeployment train-theirs-a" in run.output and run.steps == set()
    owner.edit_gcp(pools={"theirs": None})
    owner.up()
    (finding,) = owner.findings()
    assert finding["cause"] == "extra"
    owner.by_hand("delete", "machinedeployment", "train-theirs-a")


def test_an_entry_that_is_renamed_by_mistake_loses_nothing_even_unprotected(owner):
    original, before = owner.file.read_text(), owner.vms()
    owner.file.write_text(original.replace("    train:\n", "    renamed:\n      clusterName: train\n"))
    for run in owner.preview(ok=False), owner.up(ok=False):
        assert "belongs to the entry train" in run.output
    owner.file.write_text(original)
    owner.up()
    assert owner.vms() == before


def test_the_maker_of_a_shared_network_cannot_be_removed(owner):
    user = samples.gcp_cluster(
        **NO_OPERATOR, machineDefaults={"allow": ["shared-network"]}, project=owner.id, namespace=owner.id
    )
    user["network"] = {"name": "train", "egress": "existing-nat"}
    original, before = owner.file.read_text(), owner.cloud()
    owner.set({"gpufleet:gcpClusters": {"train": None, "next": user}})
    run = owner.up(ok=False)
    owner.file.write_text(original)
    assert "which gcpClusters.next still uses" in run.output and owner.cloud() == before


def test_a_renamed_stack_keeps_its_cluster(owner):
    before = owner.vms()
    owner.pulumi("stack", "rename", "renamed")
    owner.file = owner.file.with_name("Pulumi.renamed.yaml")
    assert all(step.startswith("update ") for step in owner.preview().steps | owner.up().steps)
    assert owner.vms() == before
    owner.destroy()
    wait_for("the VMs to go", lambda: not owner.vms())


def test_an_empty_shell_that_outlived_its_record_is_taken_back(new_stack):
    """An interrupted first run can leave one outside the state, and a destroy then deletes only the record."""
    stack = new_stack()
    stack.add_gcp_cluster(**NO_OPERATOR, pools={"gpu": None})
    rendered = json.loads(stack.gpufleet("render", stack.file, "--json").stdout)["items"]
    (whole,) = (each for each in rendered if each["kind"] == "ConfigMap" and "cloud" in each["metadata"]["name"])
    shell = json.dumps({key: value for key, value in whole.items() if key != "data"})
    stack.by_hand("apply", "--server-side", "--field-manager=pulumi-kubernetes-0a1b2c3d", "-f", "-", stdin=shell)
    stack.up()
    assert stack.api.get(stack.path("configmaps", whole["metadata"]["name"], "/api/v1"))["data"] == whole["data"]
    stack.destroy()
    stack.assert_nothing_left()
