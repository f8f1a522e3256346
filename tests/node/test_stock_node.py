"""A worker with no image: a guest that has neither containerd nor Kubernetes installs both, and joins."""

import contextlib
import json

import pytest

from sandbox.node import disk, packages
from sandbox.node.registries import MIRROR, Registries
from tests.e2e.harness import ZONE
from tests.node.workers import worker_of

VERSION = "1.34.3"
KUBERNETES_KEY = "DE15B14486CD377B9E876E1A234654DA9A296436"


@pytest.fixture(scope="module", params=["expired key", "own key"])
def booted(new_stack, tmp_path_factory, request):
    has_own_key = request.param == "own key"
    with contextlib.ExitStack() as servers:
        repository = servers.enter_context(
            contextlib.closing(packages.PackageRepository(tmp_path_factory.mktemp("apt"), VERSION))
        )
        registries = servers.enter_context(
            contextlib.closing(Registries(tmp_path_factory.mktemp("pki"), "robot", "password"))
        )
        stack = new_stack()
        stack.cloud(unbooted=["train-gpu"])
        stack.add_gcp_cluster(
            kubernetesVersion=VERSION,
            machineDefaults={"image": None, "os": "ubuntu-24.04"},
            packageMirror=packages.URL,
            packageSigningKey=repository.signing_key if has_own_key else None,
            # The guest gets even its pause image from here.
            registries=[{"url": MIRROR, "mirror": True, "credentials": "robot", "caBundle": registries.authority}],
            controlPlane={"zones": [ZONE]},
            driver={"source": "none"},
            wait=False,
        )
        stack.set({"gpufleet:credentials": {"robot": {"username": "robot"}}})
        stack.set_secret("gpufleet:credentials.robot.password", "password")
        stack.up()
        forwards = repository.forwards | registries.forwards
        # Only Kubernetes can sign with its key, so the guest is told to trust the sandbox's in its place.
        trusted = {KUBERNETES_KEY: repository.fingerprint}
        with worker_of(stack, tmp_path_factory.mktemp("guest"), forwards, trusted, boot_disk=disk.STOCK) as guest:
            assert any("v1.36/deb/Release.key" in path for path in repository.asked) != has_own_key
            yield stack, guest, repository


def test_it_installs_the_exact_version_joins_and_runs_a_pod(booted):
    stack, guest, _ = booted
    assert (
        guest.run("cat /run/cluster-api/bootstrap-success.complete || tail -40 /var/log/cloud-init-output.log")
        == "success\n"
    )
    stack.edit_gcp(wait=True)
    stack.up()
    (name,), kubectl = stack.vms("train-gpu"), stack.kubectl()
    assert kubectl.get("node", name)["status"]["nodeInfo"]["kubeletVersion"] == f"v{VERSION}"
    placed = json.dumps({"spec": {"nodeName": name}})
    kubectl(
        "run",
        "task",
        "--image=a.invalid/task:1",
        "--restart=Never",
        f"--overrides={placed}",
        "--command",
        "--",
        "/busybox",
        "true",
    )
    kubectl("wait", "pod/task", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=5m")


def test_the_versions_are_held_and_nothing_upgrades_by_itself(booted):
    _, guest, _ = booted
    assert guest.run("apt-mark showhold").split() == ["containerd", "kubeadm", "kubectl", "kubelet"]
    assert guest.run("systemctl is-enabled apt-daily-upgrade.timer || true").strip() == "masked"


def test_a_repository_that_another_key_signed_is_refused(booted):
    _, guest, repository = booted
    pinned = f"sed -i 's/\\.asc[^]]*]/.asc,{KUBERNETES_KEY}]/' /etc/apt/sources.list.d/gpufleet.list"
    printed = guest.run(
        f"{pinned}; rm /var/lib/apt/lists/*Release /var/lib/apt/lists/*Packages*; apt-get update || true"
    )
    assert "is not signed" in printed
    guest.run(f"sed -i s/DE15[0-9A-F]*/{repository.fingerprint}/ /etc/apt/sources.list.d/gpufleet.list")
    assert "is not signed" not in guest.run("apt-get update")
