"""A Nutanix cluster on the real API server and Cluster API webhooks. CAREN and CAPX do not run, so no machine does."""

import json
import threading

import pytest
import yaml

from sandbox.controllers import CRDS
from sandbox.processes import wait_for
from tests import samples
from tests.e2e.harness import CAPI, shared, with_class
from tests.samples import CANARY

FINALIZER = "infrastructure.cluster.x-k8s.io/nutanixclustercredential"
HOLD = "example.com/hold"
INFRASTRUCTURE = "/apis/infrastructure.cluster.x-k8s.io/v1beta1"
UNDER_CALLERS_PROVIDER = """
import pulumi, pulumi_kubernetes, gpufleet
config = pulumi.Config()
provider = pulumi_kubernetes.Provider("mine", context="gpufleet-sandbox")
args = config.require_object("args")
args["prism"]["credentials"] = {"username": "admin", "password": config.require_secret("password")}
gpufleet.NutanixCluster("edge", args, pulumi.ResourceOptions(provider=provider))
"""


def edit(stack, **changes):
    stack.set({"gpufleet:nutanixClusters": {"edge": changes}})


def pools(stack):
    topology = stack.api.get(stack.path("clusters", "edge"))["spec"]["topology"]
    return {pool["name"]: pool for pool in topology["workers"]["machineDeployments"]}


def prism_secret(stack):
    return stack.path("secrets", "edge-pc-creds", "/api/v1")


def finalizers(stack, path):
    return stack.api.get(path)["metadata"]["finalizers"]


@shared
def stack(new_stack):
    stack = new_stack(prepare=with_class)
    edit(
        stack,
        **stack.nutanix_cluster(wait=False, storageContainer="s", pools={"cpu": {"replicas": 2}}),
    )
    stack.set_prism_logins()
    stack.pulumi("up", "--yes")
    stack.api.patch(prism_secret(stack), {"metadata": {"finalizers": [FINALIZER]}})
    return stack


def test_the_password_arrives_intact_and_rotates_in_place(stack):
    uid, data = stack.secret("edge-pc-creds")
    assert json.loads(data["credentials"])[0]["data"]["prismCentral"]["password"] == CANARY
    stack.set_secret("gpufleet:credentials.prism.password", f"new-{CANARY}")
    assert stack.up().steps == {"update SecretPatch edge/pc-creds"}
    stack.set_secret("gpufleet:credentials.addons.password", f"new-{CANARY}")
    assert (
        stack.preview().steps
        == stack.up().steps
        == {f"update SecretPatch edge/{role}" for role in ("pc-creds-for-addons", "pc-creds-for-csi", "prism-login")}
    )
    assert stack.secret("edge-pc-creds")[0] == uid
    assert stack.secret("edge-pc-creds-for-csi")[1] == {"key": f"{stack.id}.invalid:9440:addons:new-{CANARY}"}
    assert stack.up("--refresh").steps == set()


@pytest.mark.parametrize(
    "change",
    [
        {"gpu": {"count": 2}},
        {"taints": [{"key": "team"}]},
        {"image": "ubuntu-2404-kube-v1.36.8-b"},
        {"autoscaling": {"min": 0, "max": 3}},
        {"autoscaling": None, "replicas": 2},
        {"holdUpgrade": True},
    ],
    ids=json.dumps,
)
def test_a_pools_edit_touches_only_its_own_entry(stack, change):
    before = pools(stack)
    edit(stack, pools={"gpu": change})
    assert {step for step in stack.up().steps if not step.endswith("/autoscaler")} == {"update Cluster edge"}
    after = pools(stack)
    assert after["cpu"] == before["cpu"] and after["gpu"] != before["gpu"]
    assert ("replicas" in after["gpu"]) != any(
        "max-size" in key for key in after["gpu"]["metadata"].get("annotations", {})
    )


def test_the_endpoint_cannot_change_and_protection_holds(stack):
    before, original = stack.objects(), stack.file.read_text()
    edit(stack, controlPlaneEndpoint={"host": "10.0.0.51"})
    assert "controlPlaneEndpoint.host: this cannot change" in stack.up(ok=False).output
    stack.file.write_text(original)
    stack.up()
    assert "set-deletionProtection-false" in stack.destroy(ok=False).output
    assert stack.objects() == before


def test_a_copy_of_the_stack_can_neither_take_the_cluster_over_nor_destroy_it(stack, new_stack):
    objects, before, copy = stack.objects(), pools(stack), new_stack(name="copy")
    cluster = stack.nutanix_cluster(wait=False, deletionProtection=False)
    edit(copy, **cluster)
    copy.set_prism_logins()
    assert "belongs to the entry edge of the stack organization/gpufleet/test" in copy.up(ok=False).output
    copy.destroy()
    # The controllers may still be adding objects of their own.
    assert set(stack.objects()) >= set(objects) and pools(stack) == before


def test_removing_a_pool_leaves_the_other(stack):
    before = pools(stack)
    edit(stack, pools={"cpu": None})
    assert stack.up().steps == {"update Cluster edge"}
    assert pools(stack) == {"gpu": before["gpu"]}


def test_status_names_what_is_missing_and_a_machine_with_no_card(stack):
    assert {finding["cause"] for finding in stack.findings()} == {"missing-controller"}
    (file,) = samples.reference_data("contracts").glob("capx-*/*_nutanixmachines.yaml")
    stack.api.create(CRDS, yaml.safe_load(file.read_text()))
    machines = stack.path("nutanixmachines", group=INFRASTRUCTURE)
    wait_for("the CRD", lambda: stack.api.get(machines))
    sizes = {
        "vcpuSockets": 2,
        "vcpusPerSocket": 1,
        "memorySize": "4Gi",
        "systemDiskSize": "40Gi",
        "imageLookup": {"baseOS": "rocky"},
    }
    metadata = {"name": "stuck", "labels": {"cluster.x-k8s.io/cluster-name": "edge"}}
    stack.api.create(
        machines,
        {
            "apiVersion": INFRASTRUCTURE.removeprefix("/apis/"),
            "kind": "NutanixMachine",
            "metadata": metadata,
            "spec": sizes,
        },
    )
    stack.api.patch(
        f"{machines}/stuck/status", {"status": {"failureMessage": "no available GPUs found in Prism Element"}}
    )
    assert ("NutanixMachine/stuck", "no-free-gpu") in {
        (finding["subject"], finding["cause"]) for finding in stack.findings()
    }
    stack.api.request("DELETE", f"{machines}/stuck")


def test_destroy_takes_the_cluster_first_names_a_blocking_finalizer_and_resumes(stack):
    edit(stack, deletionProtection=False, deleteTimeoutSeconds=10)
    stack.up()
    # A Cluster can need more than this timeout on a busy machine, so it is held, and always runs out of time.
    cluster = stack.path("clusters", "edge")
    stack.api.patch(cluster, {"metadata": {"finalizers": [HOLD, *finalizers(stack, cluster)]}})
    steps = stack.destroy(ok=False).steps
    assert "delete Cluster edge" in steps and "delete Secret edge/pc-creds" not in steps
    wait_for("Cluster API to let go", lambda: finalizers(stack, cluster) == [HOLD])
    stack.api.patch(cluster, {"metadata": {"finalizers": None}})
    assert "delete Secret edge/pc-creds" in stack.destroy(ok=False).steps
    (blocked,) = (finding for finding in stack.findings() if finding["cause"] == "finalizer")
    assert blocked["subject"] == "Secret/edge-pc-creds" and FINALIZER in blocked["detail"]
    stack.api.patch(prism_secret(stack), {"metadata": {"finalizers": None}})
    stack.destroy()
    stack.assert_nothing_left()
    stack.assert_hidden(CANARY)


def test_status_names_a_missing_cluster_class(new_stack):
    stack = new_stack()
    edit(stack, **stack.nutanix_cluster(wait=False))
    stack.set_prism_logins()
    stack.up()
    stack.wait_for_finding("missing-cluster-class")


def callers_args(stack):
    return {
        "namespace": stack.id,
        "kubernetes_version": "v1.36.8",
        "prism": {"url": stack.prism},
        "allow": ["shared-login"],
        "control_plane_endpoint": {"host": "10.0.0.50"},
        "machine_defaults": {"prism_element": "pe-1", "subnets": ["vlan-10"], "image": "v1.36.8"},
        **dict.fromkeys(("wait", "live_checks", "deletion_protection"), False),
    }


def test_rotation_is_in_place_under_a_callers_provider_too(new_stack):
    stack = new_stack(program=UNDER_CALLERS_PROVIDER)
    stack.set({"gpufleet:args": callers_args(stack), "pulumi:disable-default-providers": ["*"]})
    stack.set_secret("password", CANARY)
    stack.up()
    stack.api.patch(prism_secret(stack), {"metadata": {"finalizers": [FINALIZER]}})
    stack.set_secret("password", f"new-{CANARY}")
    assert stack.up().steps == {"update SecretPatch edge/pc-creds", "update SecretPatch edge/prism-login"}

    def release_as_capx_does():
        wait_for("the Cluster to go", lambda: not stack.api.get(stack.path("clusters", "edge", CAPI)))
        stack.api.patch(prism_secret(stack), {"metadata": {"finalizers": None}})

    threading.Thread(target=release_as_capx_does, daemon=True).start()
    stack.destroy()
    stack.assert_nothing_left()
    stack.assert_hidden(CANARY)


def test_a_component_that_is_renamed_by_alias_keeps_its_objects(new_stack):
    stack = new_stack(program=UNDER_CALLERS_PROVIDER, prepare=with_class)
    stack.set({"gpufleet:args": callers_args(stack) | {"cluster_name": "edge"}})
    stack.set_secret("password", CANARY)
    stack.up()
    uid = stack.api.get(stack.path("clusters", "edge"))["metadata"]["uid"]
    renamed = UNDER_CALLERS_PROVIDER.replace('("edge", args', '("renamed", args')
    (stack.folder / "__main__.py").write_text(
        renamed.replace("=provider)", '=provider, aliases=[pulumi.Alias("edge")])')
    )
    assert all(step.startswith("update ") for step in stack.preview().steps | stack.up().steps)
    assert stack.api.get(stack.path("clusters", "edge"))["metadata"]["uid"] == uid
    stack.destroy()
    stack.assert_nothing_left()
