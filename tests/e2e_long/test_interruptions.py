"""Runs that are killed, and a cluster that never boots."""

import psutil

from sandbox.processes import wait_for
from tests.e2e.harness import NO_OPERATOR, ZONE


def kill_midway(stack, command, midway):
    with stack.start(command, "--yes", "--skip-preview") as process:
        wait_for(f"{command} to get going", midway, seconds=240)
        stack.kill(process)


def test_killed_runs_converge_and_an_existing_network_stays(new_stack):
    stack = new_stack()
    stack.sandbox.compute.create(f"/compute/v1/projects/{stack.id}/global/networks", {"name": "shared"})
    stack.add_gcp_cluster(network={"name": "shared", "egress": "public-ip"}, controlPlane={"zones": [ZONE]})
    kill_midway(stack, "up", lambda: len(stack.cloud()["documents"]) > 2)
    stack.up()
    assert sorted(name.split("-")[1] for name in stack.vms()) == ["control", "gpu"]

    # A second field manager, left by the killed run, would make this edit a conflict.
    stack.edit_gcp(patches=[{"kind": "Cluster", "merge": {"metadata": {"labels": {"team": "ml"}}}}], wait=False)
    assert "update Cluster train" in stack.up().steps

    kill_midway(stack, "destroy", lambda: not stack.vms())
    stack.destroy()
    stack.assert_nothing_left(documents=["global/networks/shared"])


def test_a_cluster_whose_control_plane_never_boots_is_destroyed(new_stack):
    stack = new_stack()
    # The simulator does not sell this type.
    stack.add_gcp_cluster(controlPlane={"machineType": "c3-standard-4", "zones": [ZONE]}, createTimeoutSeconds=50)
    assert "missing: the control plane has not started" in stack.up(ok=False).output
    (finding,) = wait_for("CAPG's refusal", stack.findings)
    assert "Machine type with name 'c3-standard-4' does not exist" in finding["detail"]
    stack.destroy()
    stack.assert_nothing_left()


def test_the_program_ends_when_pulumi_alone_is_stopped_during_the_wait(new_stack):
    stack = new_stack()
    stack.cloud(unbooted=["train"])
    stack.add_gcp_cluster(**NO_OPERATOR)
    with stack.start("up", "--yes", "--skip-preview") as process:
        wait_for("the control plane's VM", stack.vms, seconds=240)
        family = psutil.Process(process.pid).children(recursive=True)
        (program,) = (each for each in family if "pulumi-language-python-exec" in " ".join(each.cmdline()))
        process.terminate()
        try:
            wait_for("the program to end", lambda: not _is_alive(program), seconds=60)
        finally:
            for member in filter(_is_alive, family):
                member.kill()


def _is_alive(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
