"""A Kubernetes upgrade, carried to its end by the real control plane controller."""

from tests.e2e.harness import OTHER_ZONE, ZONE, shared
from tests.samples import IMAGE


@shared
def stack(new_stack):
    stack = new_stack()
    stack.add_gcp_cluster(
        pools={"held": {"zones": [ZONE]}, "gpu": {"rollout": {"maxSurge": 0}}}, controlPlane={"zones": [ZONE]}
    )
    stack.up()
    return stack


def move_to(stack, version):
    stack.edit_gcp(
        kubernetesVersion=version, machineDefaults={"image": IMAGE.replace("1-36-8", version.replace(".", "-"))}
    )


def versions(stack):
    machines = stack.api.get(stack.path("machines"))["items"]
    return sorted((machine["metadata"]["name"].split("-")[1], machine["spec"]["version"]) for machine in machines)


def test_skipping_a_minor_is_refused_at_preview(stack):
    move_to(stack, "1.38.0")
    assert "cannot update Kubernetes version from v1.36.8 to v1.38.0" in stack.preview(ok=False).output


def test_an_upgrade_that_replaced_no_machine_can_be_reverted(stack):
    before = stack.vms()
    move_to(stack, "1.37.1")
    # The simulator does not sell this type, so no machine of the new version comes to run.
    stack.edit_gcp(controlPlane={"machineType": "c3-standard-4"}, createTimeoutSeconds=10)
    assert "still upgrading" in stack.up(ok=False).output
    assert "the pools do not move to v1.37.1 in this run" in stack.up().output
    move_to(stack, "1.36.8")
    stack.edit_gcp(controlPlane={"machineType": None}, createTimeoutSeconds=300)
    stack.up()
    assert stack.vms() == before


def test_the_control_plane_goes_first_and_a_held_pool_waits_until_it_is_released(stack):
    held, since = stack.vms("train-held"), len(stack.cloud()["requests"])
    move_to(stack, "1.37.1")
    stack.edit_pool("held", holdUpgrade=True)
    assert stack.up().steps == {
        "replace GCPMachineTemplate train/control-plane",
        "update KubeadmControlPlane train/control-plane",
        "update ConfigMapPatch train/cloud-controller",
        f"replace GCPMachineTemplate train/gpu/{ZONE}",
        f"update MachineDeployment train/gpu/{ZONE}",
        f"update MachineDeployment train/held/{ZONE}",
    }
    changes = [
        (request["method"], (request["body"].get("name") or request["path"].rpartition("/")[2]).split("-")[1])
        for request in stack.cloud()["requests"][since:]
        if "/instances" in request["path"]
    ]
    assert changes == [("POST", "control"), ("DELETE", "control"), ("DELETE", "gpu"), ("POST", "gpu")]
    assert stack.vms("train-held") == held
    assert versions(stack) == [("control", "v1.37.1"), ("gpu", "v1.37.1"), ("held", "v1.36.8")]

    stack.edit_pool("held", zones=[ZONE, OTHER_ZONE], replicas=2)
    stack.up()
    assert versions(stack)[2:] == [("held", "v1.36.8")] * 2 and stack.findings() == []
    assert all(stack.image_of(vm) == IMAGE for vm in stack.vms("train-held"))

    move_to(stack, "1.36.8")
    assert "cannot go back from v1.37.1" in stack.preview(ok=False).output
    move_to(stack, "1.37.1")

    stack.edit_pool("held", holdUpgrade=None)
    assert stack.up().steps == {
        f"{step} train/held/{zone}"
        for step in ("replace GCPMachineTemplate", "update MachineDeployment")
        for zone in (ZONE, OTHER_ZONE)
    }
    assert {version for _, version in versions(stack)} == {"v1.37.1"}
    stack.destroy()
    stack.assert_nothing_left()
