"""NVIDIA's real chart and operator give each pool its driver, and no edit takes one from a running node."""

from sandbox import smoke
from sandbox.processes import wait_for
from tests.e2e.harness import ZONE, shared
from tests.e2e.jobs import Job, node_named, wait_until_replaced
from tests.e2e.upgrades import running_pods

DEFAULT, OWN, NEWER = "580.178.04", "580.95.05", "595.91.07"
L4 = {"gpu": {"type": "l4"}, "zones": [ZONE]}


@shared
def stack(new_stack):
    stack = new_stack()
    pools = {"own": L4 | {"driver": {"version": OWN}}, "held": L4}
    stack.add_gcp_cluster(pools=pools, controlPlane={"zones": [ZONE]})
    stack.up()
    return stack


def drivers(stack):
    """Returns each pool's driver versions, sorted, once every node offers its GPUs."""
    watched = stack.gpufleet("status", stack.file, "--watch", "--timeout=240")
    assert watched.returncode == 0, watched.stdout[-3000:]
    found = {}
    for name, node in smoke.gpu_nodes(stack.kubectl()).items():
        found.setdefault(name.split("-")[1], []).append(node.driver_image.partition(":")[2].partition("-")[0])
    return {pool: sorted(versions) for pool, versions in found.items()}


def driver_pods(stack):
    return running_pods(stack, "gpu-operator", "-l", "app.kubernetes.io/component=nvidia-driver")


def test_a_pool_has_a_driver_of_its_own(stack):
    assert drivers(stack) == {"gpu": [DEFAULT], "held": [DEFAULT], "own": [OWN]}


def test_a_new_driver_reaches_only_new_nodes_and_none_of_a_held_pool(stack):
    drivers(stack)
    before, vms = driver_pods(stack), stack.vms()
    stack.edit_gcp(driver={"version": NEWER}, pools={"held": {"holdUpgrade": True}, "own": {"driver": None}})
    stack.up()
    stack.edit_gcp(pools={name: {"replicas": 2} for name in ("gpu", "held", "own")})
    stack.up()
    assert drivers(stack) == {"gpu": [DEFAULT, NEWER], "held": [DEFAULT, DEFAULT], "own": [OWN, NEWER]}
    assert before < driver_pods(stack) and vms.keys() < stack.vms().keys()


def test_a_new_mig_layout_waits_for_the_job_and_a_new_node_opens_once_it_is_split(stack):
    mig = {"gpu": {"type": "a100"}, "zones": [ZONE], "sharing": {"migProfile": "1g.10gb"}}
    stack.edit_gcp(pools={"mig": mig, "gpu": None, "held": None, "own": None})
    stack.up()
    job = Job(stack, "mig", "mig", gpus=1)
    assert smoke.gpu_nodes(stack.kubectl())[job.node].offers == {"nvidia.com/gpu": 4}
    stack.edit_pool("mig", sharing={"migProfile": "1g.5gb"})
    stack.up()
    assert (
        job.is_running and node_named(stack, job.node)["metadata"]["labels"]["nvidia.com/mig.config"] == "all-1g.10gb"
    )
    job.end()
    wait_until_replaced(stack, job.node, 1, "train-mig")
    (new,) = smoke.gpu_nodes(stack.kubectl()).values()
    assert new.offers == {"nvidia.com/gpu": 7}
    wait_for("the taint to go", lambda: len(node_named(stack, new.name)["spec"]["taints"]) == 1, pause=1)
    stack.destroy()
    stack.assert_nothing_left()
