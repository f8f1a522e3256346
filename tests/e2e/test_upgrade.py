"""A Kubernetes upgrade, carried to its end by the real control plane controller.

That controller reaches a managed etcd through a kubelet, which the sandbox lacks. So this cluster is patched
to name an external etcd, whose health the controller leaves alone.
"""

import pytest

from sandbox.pki import issue_certificates
from tests.e2e.harness import ZONE
from tests.samples import IMAGE

EXTERNAL_ETCD = {
    "endpoints": ["https://127.0.0.1:1"],
    "caFile": "/etc/kubernetes/pki/etcd/ca.crt",
    "certFile": "/etc/kubernetes/pki/apiserver-etcd-client.crt",
    "keyFile": "/etc/kubernetes/pki/apiserver-etcd-client.key",
}


@pytest.fixture(scope="module")
def stack(new_stack):
    stack = new_stack()
    certificates = issue_certificates(stack.folder / "pki")
    client = {"tls.crt": certificates.certificate.read_text(), "tls.key": certificates.key.read_text()}
    authority = {"tls.crt": certificates.authority.read_text()}
    for name, data in ("train-etcd", authority), ("train-apiserver-etcd-client", client):
        metadata = {"name": name, "labels": {"cluster.x-k8s.io/cluster-name": "train"}}
        stack.api.create(stack.path("secrets", group="/api/v1"), {"metadata": metadata, "stringData": data})
    merge = {"spec": {"kubeadmConfigSpec": {"clusterConfiguration": {"etcd": {"external": EXTERNAL_ETCD}}}}}
    stack.add_gcp_cluster(
        pools={"held": {"zones": [ZONE]}, "gpu": {"rollout": {"maxSurge": 0}}},
        patches=[{"kind": "KubeadmControlPlane", "merge": merge}],
        controlPlane={"zones": [ZONE]},
    )
    stack.up()
    return stack


def move_to(stack, version):
    stack.edit_gcp(
        kubernetesVersion=version, machineDefaults={"image": IMAGE.replace("1-34-3", version.replace(".", "-"))}
    )


def versions(stack):
    machines = stack.api.get(stack.path("machines"))["items"]
    return sorted((machine["metadata"]["name"].split("-")[1], machine["spec"]["version"]) for machine in machines)


def test_skipping_a_minor_is_refused_at_preview(stack):
    move_to(stack, "1.36.0")
    assert "cannot update Kubernetes version from v1.34.3 to v1.36.0" in stack.preview(ok=False).output


def test_the_control_plane_goes_first_and_a_held_pool_is_untouched(stack):
    held, since = stack.vms("train-held"), len(stack.cloud()["requests"])
    move_to(stack, "1.35.1")
    stack.edit_pool("held", holdUpgrade=True)
    assert stack.up().steps == {
        "replace GCPMachineTemplate train/control-plane",
        "update KubeadmControlPlane train/control-plane",
        "update ConfigMapPatch train/cloud-controller",
        f"replace GCPMachineTemplate train/gpu/{ZONE}",
        f"update MachineDeployment train/gpu/{ZONE}",
    }
    changes = [
        (request["method"], (request["body"].get("name") or request["path"].rpartition("/")[2]).split("-")[1])
        for request in stack.cloud()["requests"][since:]
        if "/instances" in request["path"]
    ]
    assert changes == [("POST", "control"), ("DELETE", "control"), ("DELETE", "gpu"), ("POST", "gpu")]
    assert stack.vms("train-held") == held
    assert versions(stack) == [("control", "v1.35.1"), ("gpu", "v1.35.1"), ("held", "v1.34.3")]


def test_lifting_the_hold_upgrades_the_pool(stack):
    stack.edit_pool("held", holdUpgrade=None)
    assert stack.up().steps == {
        f"replace GCPMachineTemplate train/held/{ZONE}",
        f"update MachineDeployment train/held/{ZONE}",
    }
    assert {version for _, version in versions(stack)} == {"v1.35.1"}
    stack.destroy()
    assert stack.cloud()["documents"] == {}
