"""A worker's real user data, run by real cloud-init, kubeadm, kubelet and containerd."""

import base64
import contextlib
import json
import re
import shlex
import time

import paramiko
import pytest

from sandbox.node import metadata
from sandbox.node.disk import CONTAINER_IMAGE, NGINX_IMAGE
from sandbox.node.registries import DETECTOR, GOOGLES, MIRROR, PRIVATE, PROXY_URL, PUBLIC, Registries
from sandbox.processes import LOOPBACK, wait_for
from sandbox.workload.kernel_log import xid_line
from tests.e2e.harness import ZONE
from tests.e2e.jobs import fault_of, wait_until_replaced
from tests.node.workers import worker_of
from tests.samples import CANARY, bodies, gcp_cluster, valid

POOL = {
    "autoscaling": {"min": 1, "max": 2},
    "labels": {"team": "ml", "node-role.kubernetes.io/trainer": ""},
    "taints": [{"key": "team", "value": "ml"}],
    "gpu": {"type": "t4"},
    "localSsds": 2,
    "localSsdMount": "/var/lib/containerd",
    "kubelet": {"maxPods": 37},
}
PASSWORD = f"{CANARY} {{{{ 7*7 }}}}"
SSH_KEY = paramiko.ECDSAKey.generate()


@pytest.fixture(scope="module")
def registries(tmp_path_factory):
    with contextlib.closing(Registries(tmp_path_factory.mktemp("pki"), "robot", PASSWORD)) as served:
        yield served


@pytest.fixture(scope="module")
def stack(new_stack, registries):
    stack = new_stack()
    stack.cloud(unbooted=["train-gpu"])
    # The guest has no card, and can pull no image of NVIDIA's.
    # This is the minor version of the guest's kubeadm.
    version = {"kubernetesVersion": "v1.34.3", "machineDefaults": {"image": "capi-ubuntu-2404-v1-34-3"}}
    stack.add_gcp_cluster(
        **version, pools={"gpu": POOL}, controlPlane={"zones": [ZONE]}, driver={"source": "none"}, wait=False
    )
    login = {"credentials": "registry"}
    entries = {PRIVATE: login, MIRROR: login | {"mirror": True}, PUBLIC: {}, GOOGLES: {}}
    stack.edit_gcp(
        addons={"gpuHealth": {"image": f"{PRIVATE}/{DETECTOR}:1"}, "metadataGuard": {"image": NGINX_IMAGE}},
        sshUsers=[{"name": "ops", "keys": [f"{SSH_KEY.get_name()} {SSH_KEY.get_base64()} a: {{{{ b }}}} #c"]}],
        proxy={"https": PROXY_URL, "noProxy": ["*.near.invalid"]},
        registries=[{"url": url, "caBundle": registries.authority, **keys} for url, keys in entries.items()],
    )
    stack.set({"gpufleet:credentials": {"registry": {"username": "robot"}}})
    stack.set_secret("gpufleet:credentials.registry.password", PASSWORD)
    stack.up()
    return stack


@pytest.fixture(scope="module")
def guest(stack, registries, tmp_path_factory):
    with worker_of(
        stack, tmp_path_factory.mktemp("guest"), registries.forwards, local_ssds=POOL["localSsds"]
    ) as booted:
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
    assert node["status"]["capacity"]["pods"] == "37"
    stack.assert_hints_hold("train-gpu-a")


def printed_by(stack, image, command):
    """Runs a Pod that asks for the node's GPU."""
    container = {
        "name": "task",
        "image": image,
        "command": ["/busybox", "sh", "-c", f"/busybox {command} > /dev/termination-log"],
        "resources": {"limits": {"nvidia.com/gpu": 1}},
    }
    spec = {"restartPolicy": "Never", "containers": [container], "tolerations": [{"key": "team", "operator": "Exists"}]}
    name = re.sub(r"\W", "-", image)
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
    (kubectl := stack.kubectl())("apply", "-f", "-", stdin=json.dumps(pod))

    def outcome():
        state = kubectl.get("pod", name)["status"].get("containerStatuses", [{}])[0].get("state", {})
        return state.get("terminated", {}).get("message") or state.get("waiting", {}).get("message")

    try:
        return wait_for("the Pod", outcome, 300, pause=2)
    finally:
        kubectl("delete", "pod", name)


def test_a_pod_that_asks_for_a_gpu_completes_on_it(stack, guest, node):
    assert printed_by(stack, CONTAINER_IMAGE, "uname -r") == guest.run("uname -r")


@pytest.mark.parametrize(
    ("registry", "server"),
    [(PUBLIC, PUBLIC), (PRIVATE, PRIVATE), (GOOGLES, GOOGLES), ("elsewhere.invalid", MIRROR)],
    ids=["through the proxy", "with a login and a private CA", "with the VM's token", "from the mirror"],
)
def test_it_pulls(stack, node, registry, server):
    assert printed_by(stack, f"{registry}/team/image:1", "cat /served-by") == server


@pytest.fixture(scope="module")
def in_a_pod(stack, guest, node):
    """Runs a command in a Pod, once the guard runs and the guest has its own stand-in for the metadata server."""
    metadata.serve_in(guest)
    container = {"name": "caller", "image": CONTAINER_IMAGE}
    spec = {"containers": [container], "tolerations": [{"operator": "Exists"}], "nodeName": node["metadata"]["name"]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "caller"}, "spec": spec}
    (kubectl := stack.kubectl())("apply", "-f", "-", stdin=json.dumps(pod))
    status = wait_for("the Pod", lambda: (found := kubectl.get("pod", "caller")["status"]).get("podIP") and found, 300)
    wait_for("the guard", lambda: ":9988" in guest.run("ss --listening --tcp --numeric"), 300, pause=2)
    names = guest.run("ls /run/netns").split()
    (namespace,) = (name for name in names if f" {status['podIP']}/" in guest.run(f"ip -n {name} address"))
    # The guest's plain CNI leaves out the default route that Calico gives a Pod.
    guest.run(f"ip -n {namespace} route add default via 192.168.0.1")
    yield lambda command: guest.run(f"ip netns exec {namespace} sh -c {shlex.quote(command)} 2>&1 || echo failed")
    kubectl("delete", "pod", "caller", "--ignore-not-found")


def get(path):
    """The command that sends a request just as it is written."""
    request = f"GET {path} HTTP/1.0\r\nHost: metadata.google.internal\r\nMetadata-Flavor: Google\r\n\r\n"
    encoded = base64.b64encode(request.encode()).decode()
    return f"echo {encoded} | base64 -d | socat -t 30 - TCP:{metadata.ADDRESS}:80,connect-timeout=10,shut-none"


@pytest.mark.parametrize(
    "path",
    [
        "instance/attributes/user-data",
        "instance/attributes/user%2Ddata",
        "instance/attributes//user-data",
        "instance/attributes/?recursive=true",
        "?recursive=true&alt=json",
        "instance/service-accounts/../attributes/?recursive=true",
        "instance/service-accounts/%2E%2E/attributes/?recursive=true",
    ],
)
def test_no_pod_reads_the_user_data_and_the_node_itself_can(guest, in_a_pod, path):
    answer = in_a_pod(get(f"/computeMetadata/v1/{path}"))
    assert "gpufleet keeps this from Pods" in answer and metadata.USER_DATA not in answer
    if "service-accounts" not in path and "%" not in path:
        assert metadata.USER_DATA in guest.run(get(f"/computeMetadata/v1/{path}"))


def test_a_pod_still_has_a_token_its_own_metadata_and_dns(in_a_pod):
    assert "access_token" in in_a_pod(get("/computeMetadata/v1/instance/service-accounts/default/token?scopes=a"))
    assert "email" in in_a_pod(get("/computeMetadata/v1/instance/service-accounts/default/?recursive=true"))
    assert in_a_pod(get("/computeMetadata/v1/instance/attributes/team")).endswith("ml")
    for protocol in "UDP", "TCP":
        assert in_a_pod(f"echo question | socat -t 5 - {protocol}:{metadata.ADDRESS}:53").strip() == "question"


def test_until_the_guard_has_started_a_pod_reaches_nothing(guest, in_a_pod):
    rule = guest.run("iptables -t nat -S PREROUTING | grep 9988").strip().removeprefix("-A ")
    guest.run(f"iptables -t nat -D {rule}")
    answer = in_a_pod(get("/computeMetadata/v1/instance/attributes/user-data"))
    guest.run(f"iptables -t nat -I {rule}")
    assert "timed out" in answer


def test_a_user_logs_in_and_has_sudo_and_the_proxy(guest):
    with paramiko.Transport((LOOPBACK, guest.ssh_port)) as ssh:
        ssh.banner_timeout = 120
        ssh.connect(username="ops", pkey=SSH_KEY)
        (session := ssh.open_session()).exec_command("sudo id -un; echo $https_proxy")
        assert session.makefile().read().decode().split() == ["root", PROXY_URL]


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


def test_the_guests_own_xid_79_has_it_replaced_and_xid_13_does_not(stack, guest, node):
    kubectl, name = stack.kubectl(), node["metadata"]["name"]
    # No kube-proxy runs, so the detector is given the API server's own address.
    port = stack.outputs()["gcpClusters.train.endpoint"].rpartition(":")[2]
    address = f"KUBERNETES_SERVICE_HOST={LOOPBACK}", f"KUBERNETES_SERVICE_PORT={port}"
    kubectl("set", "env", "--namespace=kube-system", "daemonset/gpu-health", *address)
    wait_for("the detector", lambda: fault_of(stack, name) == "False", 600, pause=2)
    guest.run(f"echo {shlex.quote(xid_line(13))} >/dev/kmsg")
    time.sleep(20)
    assert fault_of(stack, name) == "False"
    stack.cloud(unbooted=[])
    guest.run(f"echo {shlex.quote(xid_line(79))} >/dev/kmsg")
    wait_for("the fault", lambda: fault_of(stack, name) == "True", 60, pause=1)
    wait_until_replaced(stack, name, 1)


# This is last, since a reboot empties /run.
def test_the_local_ssds_are_one_disk_that_a_reboot_keeps(guest, node):
    mounted = "findmnt --noheadings --bytes --output SOURCE,SIZE --mountpoint /var/lib/containerd"
    device, size = guest.run(mounted).split()
    assert device.startswith("/dev/md") and int(size) > 1.5 * 2**30
    guest.run("echo kept >/var/lib/containerd/marker")
    guest.reboot()
    assert guest.run("systemctl start containerd; cat /var/lib/containerd/marker").strip() == "kept"
