"""A worker's real user data, run by real cloud-init, kubeadm, kubelet and containerd."""

import contextlib
import json
import shlex

import pytest

from sandbox.compute.user_data import read_user_data
from sandbox.node.disk import CONTAINER_IMAGE
from sandbox.node.guest import Guest
from sandbox.node.kubeadm import prepare_for_joins
from sandbox.processes import wait_for
from tests.e2e.harness import ZONE
from tests.samples import bodies, gcp_cluster, valid

POOL = {
    "autoscaling": {"min": 1, "max": 2},
    "labels": {"team": "ml", "node-role.kubernetes.io/trainer": ""},
    "taints": [{"key": "team", "value": "ml"}],
}


@pytest.fixture(scope="module")
def stack(new_stack):
    stack = new_stack()
    stack.cloud(unbooted=["train-gpu"])
    # The guest has no card, and can pull no image.
    stack.add_gcp_cluster(pools={"gpu": POOL}, controlPlane={"zones": [ZONE]}, driver={"source": "none"}, wait=False)
    stack.up()
    return stack


def user_data(stack, prefix):
    (name,) = wait_for(prefix, lambda: stack.vms(prefix), 300)
    return name, read_user_data(stack.cloud()["documents"][f"zones/{ZONE}/instances/{name}"])


@pytest.fixture(scope="module")
def guest(stack, tmp_path_factory):
    folder, worker = tmp_path_factory.mktemp("guest"), user_data(stack, "train-gpu")
    prepare_for_joins(user_data(stack, "train-control-plane")[1], stack.kubectl().kubeconfig, folder)
    with contextlib.closing(Guest(folder, *worker)) as booted:
        booted.wait_for_cloud_init()
        yield booted


@pytest.fixture(scope="module")
def node(stack, guest):
    """The guest's Node, once `up` has found it ready and it offers a GPU."""
    stack.edit_gcp(wait=True)
    stack.up()
    (name,) = stack.vms("train-gpu")
    # No device plugin runs, so the GPU is advertised as any extended resource can be.
    offer = json.dumps({"status": {"capacity": {"nvidia.com/gpu": "1"}}})
    stack.kubectl()("patch", "node", name, "--subresource=status", "--type=merge", "--patch", offer)
    wait_for("kubelet", lambda: "nvidia.com/gpu" in stack.kubectl().get("node", name)["status"]["allocatable"], pause=2)
    return stack.kubectl().get("node", name)


def test_the_node_joins_with_our_labels_and_taints(stack, guest, node):
    assert guest.run("cat /run/cluster-api/bootstrap-success.complete").strip() == "success"
    assert node["status"]["nodeInfo"]["osImage"].startswith("Debian")
    stack.assert_hints_hold("train-gpu-a")


def test_a_pod_that_asks_for_a_gpu_completes_on_it(stack, guest, node):
    container = {
        "name": "task",
        "image": CONTAINER_IMAGE,
        "command": ["/busybox", "sh", "-c", "/busybox uname -r > /dev/termination-log"],
        "resources": {"limits": {"nvidia.com/gpu": 1}},
    }
    spec = {"restartPolicy": "Never", "containers": [container], "tolerations": [{"key": "team", "operator": "Exists"}]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "task"}, "spec": spec}
    (kubectl := stack.kubectl())("apply", "-f", "-", stdin=json.dumps(pod))
    kubectl("wait", "pod/task", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=5m")
    ended = kubectl.get("pod", "task")["status"]["containerStatuses"][0]["state"]["terminated"]
    assert ended["message"] == guest.run("uname -r")


def test_a_vm_behind_an_internal_endpoint_calls_the_load_balancer_only_while_it_joins(guest):
    network = {"name": "shared", "egress": "existing-nat", "apiFrom": ["10.0.0.0/8"]}
    fleet = valid(gcpClusters={"train": gcp_cluster(network=network, controlPlane={"endpointAccess": "internal"})})
    steps = bodies(fleet, "KubeadmControlPlane")[0]["spec"]["kubeadmConfigSpec"]
    (file,), address = steps["files"], "10.9.9.9"
    guest.run(f"printf %s {shlex.quote(file['content'])} | install -D /dev/stdin {file['path']}")
    guest.run(f"sed -i s/127.0.0.1/{address}/ /run/kubeadm/kubeadm-join-config.yaml")
    # This is the route that Google's guest agent adds for a load balancer.
    guest.run(f"ip route add to local {address}/32 scope host dev lo proto 66")
    rules, route = guest.run("ip rule"), f"ip route get {address}"
    assert guest.run(route).startswith("local ")
    guest.run(*steps["preKubeadmCommands"])
    guest.run("networkctl reload")
    assert guest.run(route).startswith(f"{address} via 10.0.2.2")
    assert guest.run("ip route get 10.0.2.15").startswith("local ")
    guest.run(*steps["postKubeadmCommands"])
    assert guest.run(route).startswith("local ") and guest.run("ip rule") == rules
