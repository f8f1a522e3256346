"""A destroy of a cluster whose workloads have a load balancer and a disk, which simulated controllers made."""

import json

import pytest

from sandbox.processes import wait_for
from tests.e2e.harness import NO_OPERATOR, ZONE

SERVICE = {"type": "LoadBalancer", "ports": [{"port": 80}]}
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}}
POD = {
    "containers": [{"name": "database", "image": "database.invalid/server"}],
    "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}],
    "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
}


def documents(stack, part):
    return [path for path in stack.cloud()["documents"] if part in path]


@pytest.mark.parametrize("volumes", ["keep", "delete"])
def test_a_destroy_stops_for_a_disk_and_then_leaves_what_the_file_says(new_stack, volumes):
    stack = new_stack()
    stack.add_gcp_cluster(**NO_OPERATOR)
    stack.edit_gcp(addons={"storage": True})
    stack.up()
    for kind, spec in {"Service": SERVICE, "PersistentVolumeClaim": CLAIM, "Pod": POD}.items():
        item = {"apiVersion": "v1", "kind": kind, "metadata": {"name": "data"}, "spec": spec}
        stack.kubectl()("apply", "-f", "-", stdin=json.dumps(item))
    wait_for("the claim", lambda: stack.kubectl().get("pvc", "data")["status"]["phase"] == "Bound", pause=1)
    disks, before = documents(stack, "/disks/pvc-"), documents(stack, "")
    assert disks and documents(stack, "/firewalls/k8s-fw-")

    assert "nothing was deleted, since there are disks for default/data" in stack.destroy(ok=False).output
    assert documents(stack, "") == before

    stack.edit_gcp(onDestroy={"volumes": volumes})
    stack.up()
    one_pool = "--target", f"**MachineDeployment::train/gpu/{ZONE}", "--target-dependents"
    assert "may leave the cluster running" in stack.pulumi("destroy", "--yes", *one_pool, ok=False).output
    assert documents(stack, "") == before

    assert ("is kept, and goes on billing" in stack.destroy().output) == (volumes == "keep")
    stack.assert_nothing_left(documents=disks if volumes == "keep" else ())
