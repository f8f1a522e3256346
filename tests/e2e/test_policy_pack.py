"""The pack in an environment of its own, under the real engine, with a stand-in for the gcp provider."""

import json

import pytest

from sandbox.policy_pack import install_policy_pack
from tests.e2e.harness import ZONE, with_echo_provider
from tests.e2e.installs import OUTSIDE

RAW = """
import pulumi
import pulumi_kubernetes as k8s
from pulumi_gcp import compute

NIC, TERMINATE = [{"network": "default"}], {"on_host_maintenance": "TERMINATE"}

def template(name, **inputs):
    usual = {"machine_type": "g2-standard-48", "disks": [{"disk_type": "pd-ssd"}], "scheduling": TERMINATE}
    return compute.InstanceTemplate(name, **usual | inputs)

good = template("good")
compute.InstanceGroupManager("four", base_instance_name="a", target_size=4, versions=[{"instance_template": good.id}])
template("unknown", disks=[{"disk_type": good.id}], scheduling={"on_host_maintenance": good.id})
template("defaults", disks=[{}], scheduling=None, description=good.id)
compute.Instance(
    "three",
    machine_type=pulumi.Output.secret("zones/us-central1-a/machineTypes/n1-standard-8"),
    guest_accelerators=[{"type": "nvidia-tesla-v100", "count": 3}],
    scheduling=TERMINATE,
    boot_disk={},
    network_interfaces=NIC,
)
k8s.apiextensions.CustomResource(
    "capg",
    api_version="infrastructure.cluster.x-k8s.io/v1beta1",
    kind="GCPMachineTemplate",
    spec={"template": {"spec": {"instanceType": "g2-standard-4", "rootDeviceType": "pd-ssd"}}},
)
"""


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    return install_policy_pack(tmp_path_factory.mktemp("pack") / "policy", OUTSIDE)


def violations(stack, pack, *, ok, **settings):
    with_echo_provider(stack)
    (file := stack.folder / "policy.json").write_text(json.dumps(settings))
    run = stack.preview(f"--policy-pack={pack}", f"--policy-pack-config={file}", ok=ok)
    events = filter(None, (json.loads(line).get("policyEvent") for line in run.events.splitlines()))
    return {
        (each["resourceUrn"].rpartition("::")[2], each["policyName"], each["enforcementLevel"]): each["message"]
        for each in events
    }


def test_raw_resources_are_judged_and_each_level_can_be_set(new_stack, pack):
    stack = new_stack(program=RAW)
    found = violations(stack, pack, ok=False)
    assert found.keys() == {
        ("defaults", "disk-type", "mandatory"),
        ("defaults", "maintenance", "mandatory"),
        ("three", "gpu-count", "mandatory"),
        ("capg", "maintenance", "mandatory"),
        ("capg", "disk-size-doubt", "advisory"),
    }
    assert "disks[0].diskType: g2-standard-48 cannot boot" in found["defaults", "disk-type", "mandatory"]
    levels = {"all": "disabled", "gpu-count": "advisory"}
    assert violations(stack, pack, ok=True, **levels).keys() == {("three", "gpu-count", "advisory")}
    budget = {"gpu-budget": {"enforcementLevel": "mandatory", "gpus": 18}}
    (message,) = violations(stack, pack, ok=False, all="disabled", **budget).values()
    assert "runs 19 GPUs" in message and "four (16)" in message


def test_what_our_components_declare_passes_within_its_budget(new_stack, pack):
    stack = new_stack()
    stack.add_gcp_cluster(pools={"gpu": {"autoscaling": {"min": 0, "max": 3}}})
    template = {"gpu": {"type": "l4", "count": 2}, "provisioning": "spot"}
    group = {"templateRef": "t", "zones": [ZONE], "replicas": 2}
    stack.set({"gcp:project": stack.id, "gpufleet:gcpTemplates": {"t": template}, "gpufleet:gcpGroups": {"g": group}})
    assert violations(stack, pack, ok=True, **{"gpu-budget": {"gpus": 7}, "gpu-budget-doubt": "mandatory"}) == {}
    (message,) = violations(stack, pack, ok=False, **{"gpu-budget": {"gpus": 6}}).values()
    assert "runs 7 GPUs" in message
