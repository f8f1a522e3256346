"""A flex-start order under the real engine, with a stand-in for the gcp provider and the simulated Compute API."""

from tests.e2e.harness import ZONE, with_echo_provider
from tests.samples import IMAGE

GROUP = f"zones/{ZONE}/instanceGroupManagers/g"
TEMPLATE = {"gpu": {"type": "l4"}, "provisioning": "flex-start"}


def test_only_a_run_that_places_the_new_order_cancels_the_queued_one(new_stack):
    stack = new_stack()
    with_echo_provider(stack)
    group = {"templateRef": "t", "project": stack.id, "zones": [ZONE], "replicas": 2, "liveChecks": False}
    stack.set({"gpufleet:gcpTemplates": {"t": TEMPLATE}, "gpufleet:gcpGroups": {"g": group}})
    stack.up()
    # The stand-in makes nothing, so the simulator is given what that run declared.
    project = f"/compute/v1/projects/{stack.id}"
    disk = {"boot": True, "initializeParams": {"sourceImage": IMAGE, "diskType": "pd-balanced"}}
    machine = {"machineType": "g2-standard-4", "disks": [disk], "scheduling": {"onHostMaintenance": "TERMINATE"}}
    versions = [{"instanceTemplate": f"projects/{stack.id}/global/instanceTemplates/t"}]
    create = stack.sandbox.compute.create
    create(f"{project}/global/instanceTemplates", {"name": "t", "properties": machine})
    create(f"{project}/zones/{ZONE}/instanceGroupManagers", {"name": "g", "versions": versions})
    create(f"{project}/{GROUP}/resizeRequests", {"name": "g-1a2b3c4", "resizeBy": 2})

    def state():
        return stack.cloud()["documents"][f"{GROUP}/resizeRequests/g-1a2b3c4"]["state"]

    stack.set({"gpufleet:gcpTemplates": {"other": TEMPLATE}, "gpufleet:gcpGroups": {"g": {"replicas": 4}}})
    assert "this cancels the queued request for 2 VMs" in stack.preview().output
    assert not any("g-1" in step for step in stack.up("--target", "**::other").steps) and state() == "ACCEPTED"
    order = stack.up().order
    assert order.index("create Cancellation g/cancel-1") < order.index("create ResizeRequest g-1")
    assert state() == "CANCELLED" and stack.up().steps == set()
