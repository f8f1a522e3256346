"""Image builds under the real engine: a simulated Prism Central, and a real SSH server as the builder's guest."""

import contextlib
import json
import os
import signal

import psutil
import pytest

from sandbox.prism.api import Fault
from sandbox.prism.guest import SshGuest
from sandbox.prism.showroom import furnished_prism
from sandbox.processes import wait_for
from sandbox.stand_in_class import install_class
from tests.samples import CANARY, NUTANIX_MACHINE, nutanix_cluster

SOURCE = NUTANIX_MACHINE["image"]
ENDLESS = [{"run": "touch /started; sleep 600"}]


class Builds:
    def __init__(self, stack, prism, guest):
        self.stack, self.prism, self.guest, self.state = stack, prism, guest, prism.state
        self.access = {"url": prism.url, "credentials": "prism", "caBundle": prism.ca_bundle}
        stack.set({"gpufleet:credentials": {"prism": {"username": prism.username}}})
        stack.set_secret("gpufleet:credentials.prism.password", prism.password)
        self.edit(
            prism=self.access,
            kubernetesVersion="v1.36.8",
            gpu={"name": "Ampere 40"},
            liveChecks=False,
            **NUTANIX_MACHINE,
        )
        self.edit(build={"ssh": {"port": guest.port}})

    def edit(self, **changes):
        self.stack.set({"gpufleet:nutanixImages": {"node": changes}})

    @property
    def images(self):
        return [image["name"] for image in self.state.images.values() if image["name"] != SOURCE]

    @contextlib.contextmanager
    def running(self):
        self.edit(build={"steps": ENDLESS})
        with self.stack.start("up", "--yes", "--skip-preview") as process:
            wait_for("the build's first step", lambda: (self.stack.folder / "guest/started").exists())
            yield process

    def assert_clean(self):
        assert self.state.vms == {}
        assert not any(card.holders for card in self.state.elements[0].cards)


@pytest.fixture
def builds(new_stack):
    stack = new_stack()
    with (
        contextlib.closing(SshGuest(stack.folder / "guest")) as guest,
        contextlib.closing(furnished_prism(stack.folder / "pki", (1,), guest)) as prism,
    ):
        prism.password = CANARY
        yield Builds(stack, prism, guest)


def test_a_build_a_rerun_and_a_second_version(builds):
    stack, prism = builds.stack, builds.prism
    (stack.folder / "setup.sh").write_bytes(b"#!/bin/sh\r\necho from a script\r\n")
    (stack.folder / "motd").write_bytes(b"\x00binary\r\n")
    steps = [{"nvidiaDriver": 580}, {"script": "setup.sh"}, {"upload": "motd", "to": "/etc/it's $HOME/motd"}]
    builds.edit(build={"steps": steps}, liveChecks=None)
    cluster = nutanix_cluster(
        prism=builds.access | {"addonCredentials": None},
        allow=["shared-login"],
        namespace=stack.id,
        wait=False,
        deletionProtection=False,
        liveChecks=None,
    )
    install_class(stack.api, stack.id)
    stack.set({"gpufleet:nutanixClusters": {"edge": cluster | {"pools": {"gpu": {"imageRef": "node"}}}}})
    prism.faults += [Fault(429, 1, "POST"), Fault(500, 2, "tasks")]
    prism.stale_calls = prism.stale_tasks = 2
    output = stack.pulumi("up", "--yes").output
    assert "from a script" in output and "GPU 0: NVIDIA A40" in output
    builds.assert_clean()
    (name,) = builds.images
    disk = builds.state.captured[name]
    assert name.startswith("node-kube-v1.36.8-") and disk["/etc/it's $HOME/motd"] == b"\x00binary\r\n"
    assert disk["/etc/machine-id"] == b"" and "/etc/ssh/ssh_host_ecdsa_key" not in disk
    for command in (
        b"nvidia-open-580 nvidia-container-toolkit",
        b"cloud-init clean",
        b"userdel --force --remove gpufleet-build",
    ):
        assert command in disk["/var/log/commands"]
    uuid = stack.outputs()["nutanixImages.node.uuid"]
    assert uuid in builds.state.images and uuid in json.dumps(stack.api.get(stack.path("clusters", "edge"))["spec"])
    assert '"free": 1' in stack.gpufleet("gpus", "nutanix", "--stack", "test", "--json").stdout

    prism.password = f"new-{CANARY}"
    stack.set_secret("gpufleet:credentials.prism.password", prism.password)
    assert stack.up().steps == {
        "update BuiltImage node",
        "update SecretPatch edge/pc-creds",
        "update SecretPatch edge/prism-login",
    }
    assert stack.up("--refresh").steps == set()

    builds.edit(build={"steps": [{"run": "true"}]})
    assert stack.up().steps == {"replace BuiltImage node", "update Cluster edge"}
    builds.edit(build={"steps": steps})
    assert "nothing is built" in stack.up().output
    stack.destroy()
    assert len(builds.images) == 2
    builds.assert_clean()
    stack.assert_hidden(CANARY)


def test_from_a_url_with_a_password_login_and_deleted_on_destroy(builds):
    user_data = "#cloud-config\nusers: [{name: packer, plain_text_passwd: guest-password}]"
    builds.stack.set({"gpufleet:credentials": {"guest": {"username": "packer"}}})
    builds.stack.set_secret("gpufleet:credentials.guest.password", "guest-password")
    builds.edit(image=None, gpu=None, url="https://images.invalid/a.qcow2", checksum="ab" * 32, retain=False)
    builds.edit(build={"userData": user_data, "ssh": {"credentials": "guest"}})
    builds.stack.up()
    (name,) = builds.images
    assert b"usermod --lock packer" in builds.state.captured[name]["/var/log/commands"]
    (urn,) = {
        line.split('"')[3]
        for line in builds.stack.pulumi("stack", "export").output.splitlines()
        if "BuiltImage::" in line and '"urn"' in line
    }
    assert "exists already" in builds.stack.up("--replace", urn, ok=False).output
    assert builds.images == [name]
    builds.stack.destroy()
    assert builds.images == []


def test_an_import_after_a_destroy_finds_the_image_that_was_kept(builds):
    builds.edit(**dict.fromkeys([*NUTANIX_MACHINE, "gpu", "build"]))
    builds.edit(url="https://images.invalid/a.qcow2", checksum="ab" * 32)
    builds.stack.up()
    (name,) = builds.images
    builds.stack.destroy()
    builds.stack.up()
    assert builds.images == [name]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"gpu": {"name": "A40"}}, "it has 'Ampere 40'"),
        (
            {"build": {"steps": [{"run": "echo about to fail; false; echo unreachable"}]}},
            "step 1 (run) failed with exit status 1",
        ),
        ({"build": {"steps": ENDLESS, "timeoutSeconds": 20}}, "timed out after 20 s"),
    ],
    ids=["wrong-name", "failing-script", "timeout"],
)
def test_a_failed_build_captures_nothing(builds, changes, message):
    builds.edit(**changes)
    assert message in builds.stack.up(ok=False).output
    assert builds.images == []
    builds.assert_clean()


def test_with_every_card_in_use_no_builder_is_made(builds):
    holder = builds.state.run_vm("someone-elses", cards=1)
    assert "0 free; the rest are held by someone-elses" in builds.stack.up(ok=False).output
    assert list(builds.state.vms) == [holder]


def test_ctrl_c_removes_the_builder(builds):
    with builds.running() as process:
        os.killpg(process.pid, signal.SIGINT)
        output, _ = process.communicate(timeout=90)
    assert "interrupted" in output and builds.images == []
    builds.assert_clean()


def test_ctrl_c_during_a_slow_task_removes_the_vm_that_the_task_goes_on_to_make(builds):
    builds.prism.task_seconds = 4
    with builds.stack.start("up", "--yes", "--skip-preview") as process:
        wait_for("the request for a VM", lambda: any(line.startswith("POST") for line in builds.prism.requests))
        os.killpg(process.pid, signal.SIGINT)
        process.communicate(timeout=90)
    assert any(line.startswith("DELETE") for line in builds.prism.requests)
    builds.assert_clean()


def test_the_builder_is_removed_even_if_pulumi_dies(builds):
    with builds.running() as process:
        orphans = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    wait_for("the worker's clean-up", lambda: not builds.state.vms)
    builds.assert_clean()
    for orphan in orphans:
        with contextlib.suppress(psutil.NoSuchProcess):
            orphan.kill()


def test_a_builder_left_by_a_killed_run_is_removed_by_the_next(builds):
    with builds.running() as process:
        doomed = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
        for action in psutil.Process.suspend, psutil.Process.kill:
            for member in doomed:
                action(member)
    assert len(builds.state.vms) == 1
    builds.stack.pulumi("cancel", "--yes")
    builds.edit(build={"steps": []}, liveChecks=None)
    builds.stack.up()
    assert len(builds.images) == 1
    builds.assert_clean()
