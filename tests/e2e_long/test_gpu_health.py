"""The real node-problem-detector reads a simulated kernel's log, and the real health check acts on what it finds."""

import time

from sandbox import smoke
from sandbox.processes import wait_for
from sandbox.workload.kernel_log import KernelLog
from tests.e2e.harness import ZONE, shared
from tests.e2e.jobs import Job, fault_of, status_of, wait_until_replaced

# The health check waits for 60 s, and is woken when those are over.
LONGER_THAN_THE_CHECK = 80


@shared
def stack(new_stack):
    stack = new_stack()
    pools = {
        "gpu": {"replicas": 2},
        "eight": {"gpu": {"type": "l4", "count": 8}, "zones": [ZONE], "healthCheck": {"gpuFaults": "report"}},
    }
    stack.add_gcp_cluster(pools=pools, controlPlane={"zones": [ZONE]})
    stack.up()
    assert stack.gpufleet("status", stack.file, "--watch", "--timeout=300").returncode == 0
    return stack


def write_xid(stack, node, number):
    KernelLog.of(stack.sandbox.folder, node).write_xid(number)


def wait_for_fault(stack, node, status):
    wait_for(f"GpuUnhealthy={status}", lambda: fault_of(stack, node) == status, 90, pause=1)


def test_xid_79_becomes_a_new_vm_and_xid_13_does_not(stack):
    healthy, broken = stack.vms("train-gpu")
    spared, lost = Job(stack, "spared", node=healthy), Job(stack, "lost", node=broken, gpus=1)
    write_xid(stack, healthy, 13)
    wait_for_fault(stack, healthy, "False")
    write_xid(stack, broken, 79)
    wait_for_fault(stack, broken, "True")
    wait_until_replaced(stack, broken, 2)
    (new,) = stack.vms("train-gpu").keys() - {healthy}
    assert smoke.gpu_nodes(stack.kubectl())[new].offers == {"nvidia.com/gpu": 1}
    assert spared.is_running and not lost.is_running and fault_of(stack, healthy) == "False"
    spared.end()


def test_a_fault_of_the_whole_pool_replaces_nothing(stack):
    before = stack.vms("train-gpu")
    for name in before:
        write_xid(stack, name, 79)
    for name in before:
        wait_for_fault(stack, name, "True")
    time.sleep(LONGER_THAN_THE_CHECK)
    assert stack.vms("train-gpu") == before
    assert sum(finding["cause"] == "gpu-fault" for finding in stack.findings()) == 2
    for name in before:
        assert stack.gpufleet("replace", name, stack.file).returncode == 0
    wait_for("new VMs", lambda: not stack.vms().keys() & before.keys(), 240, pause=2)


def test_with_report_status_names_the_missing_gpu_and_a_restart_forgets_nothing(stack):
    (node,) = stack.vms("train-eight")
    write_xid(stack, node, 79)
    wait_for_fault(stack, node, "True")
    code, status = status_of(stack)
    (machine,) = (each for each in status["machines"] if each["name"] == node)
    assert (code, machine["offered"], machine["expected"], machine["driver"]) == (1, 7, 8, "580.178.04")
    assert "7 of 8" in stack.gpufleet("status", stack.file).stdout

    stack.kubectl()("delete", "pods", "-n", "kube-system", f"--field-selector=spec.nodeName={node}")
    time.sleep(LONGER_THAN_THE_CHECK)
    assert fault_of(stack, node) == "True" and node in stack.vms()
    stack.destroy()
    stack.assert_nothing_left()
