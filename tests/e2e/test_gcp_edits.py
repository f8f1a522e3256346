"""Day-two edits to one live cluster."""

import json

import pytest
import yaml

from sandbox.handle import CONTEXT
from sandbox.processes import wait_for
from tests.e2e.harness import ZONE, shared
from tests.samples import IMAGE

KEY_ID = "canary-key-id-5c1e7b90d4"


def google_key(stack, key_id):
    return json.dumps(json.loads(stack.sandbox.google_key.read_text()) | {"private_key_id": key_id})


@shared
def stack(new_stack):
    stack = new_stack()
    pools = {
        "gpu": {"machineType": "n1-standard-8", "gpu": {"type": "v100"}, "zones": [ZONE], "replicas": 2},
        "other": {"gpu": {"type": "l4"}, "zones": [ZONE, "us-central1-b"], "replicas": 1},
    }
    stack.add_gcp_cluster(pools=pools, credentials="google", deletionProtection=True)
    stack.set_secret("gpufleet:credentials.google.serviceAccountKey", google_key(stack, KEY_ID))
    stack.up()
    return stack


def pools_in_file(stack):
    return yaml.safe_load(stack.file.read_text())["config"]["gpufleet:gcpClusters"]["train"]["pools"]


def vm_count_range(stack, prefix, since):
    """The fewest and the most VMs that a pool had, from the requests that Compute Engine carried out."""
    count, seen = 0, []
    for index, request in enumerate(stack.cloud()["requests"]):
        name = request["body"].get("name") or request["path"].rpartition("/")[2]
        if request["made"] and "/instances" in request["path"] and name.startswith(prefix):
            count += 1 if request["method"] == "POST" else -1
            seen += [count] if index >= since else []
    return min(seen), max(seen)


@pytest.mark.parametrize(
    ("edit", "rotated"),
    [
        ({"gpu": {"count": 2}}, "GCPMachineTemplate"),
        ({"image": f"{IMAGE}-b"}, "GCPMachineTemplate"),
        ({"taints": [{"key": "team", "value": "ml", "effect": "NoExecute"}]}, "KubeadmConfigTemplate"),
    ],
    ids=["gpu", "image", "taint"],
)
def test_an_edit_rolls_only_its_pool_and_up_waits_for_the_end(stack, edit, rotated):
    before, since = stack.vms(), len(stack.cloud()["requests"])
    stack.edit_pool("gpu", **edit)
    assert stack.up().steps == {f"replace {rotated} train/gpu/{ZONE}", f"update MachineDeployment train/gpu/{ZONE}"}
    after = stack.vms()
    assert before.keys() & after.keys() == {name for name in before if not name.startswith("train-gpu")}
    count = pools_in_file(stack)["gpu"]["gpu"].get("count", 1)
    assert [vm["acceleratorCount"] for vm in stack.vms("train-gpu").values()] == [count, count]
    assert vm_count_range(stack, "train-gpu", since) == (2, 3)


def test_reordering_and_spelling_out_defaults_changes_nothing(stack):
    pool = pools_in_file(stack)["gpu"]
    stack.edit_gcp(pools={"gpu": None})
    stack.edit_pool("gpu", **dict(reversed(pool.items())))
    stack.edit_pool(
        "gpu",
        taints=[{"effect": "NoSchedule", **taint} for taint in pool.get("taints", [])],
        image=f"https://www.googleapis.com/compute/v1/{pool.get('image', IMAGE)}",
        replicas="2",
        gpu={"type": "NVIDIA-Tesla-V100"},
    )
    stack.edit_pool(
        "other",
        zones=["us-central1-b", ZONE],
        machineType="g2-standard-4",
        provisioning="standard",
        bootDisk={"type": "pd-balanced", "sizeGib": 100},
        gpuTaint=True,
    )
    assert stack.up("--expect-no-changes").steps == set()


def test_adding_a_zone_and_resizing_rotate_no_template(stack):
    before = stack.vms()
    stack.edit_pool("other", zones=[ZONE, "us-central1-b", "us-central1-c"], replicas=3)
    kinds = ("GCPMachineTemplate", "KubeadmConfigTemplate", "MachineDeployment", "MachineHealthCheck")
    assert stack.up().steps == {
        "update MachineDeployment train/other/us-central1-b",
        # How many nodes may be replaced at once follows the pool's size.
        *(f"update MachineHealthCheck train/other/{zone}" for zone in (ZONE, "us-central1-b")),
        *(f"create {kind} train/other/us-central1-c" for kind in kinds),
    }
    assert before.keys() < stack.vms().keys()
    assert sorted(vm["zone"][-1] for vm in stack.vms("train-other").values()) == ["a", "b", "c"]


def test_fixed_to_autoscaled_and_back_loses_no_node(stack):
    pool = f"update MachineDeployment train/gpu/{ZONE}"
    autoscaler = {f"{kind} train/autoscaler" for kind in ("ServiceAccount", "Role", "RoleBinding", "Deployment")}
    before = stack.vms()
    stack.edit_pool("gpu", replicas=None, autoscaling={"min": 1, "max": 5})
    check = f"update MachineHealthCheck train/gpu/{ZONE}"
    assert stack.up().steps == {pool, check, *(f"create {each}" for each in autoscaler)}
    assert stack.vms() == before

    stack.scale("train-gpu-a", 3)
    wait_for("a third VM", lambda: len(stack.vms("train-gpu")) == 3)
    scaled = stack.vms()
    stack.edit_pool("gpu", labels={"node-role.kubernetes.io/trainer": ""})
    assert stack.up("--refresh").steps == {pool}
    assert stack.vms() == scaled

    stack.edit_pool("gpu", autoscaling=None, replicas=4)
    assert stack.up().steps == {pool, *(f"delete {each}" for each in autoscaler)}
    assert scaled.keys() < stack.vms().keys()
    assert len(stack.vms("train-gpu")) == 4


def test_the_google_key_rotates_in_place(stack):
    before, (uid, _) = stack.vms(), stack.secret("train-gcp-credentials")
    stack.set_secret("gpufleet:credentials.google.serviceAccountKey", rotated := google_key(stack, f"new-{KEY_ID}"))
    assert stack.up().steps == {"update SecretPatch train/gcp-credentials"}
    assert stack.secret("train-gcp-credentials") == (uid, {"credentials": rotated})
    assert stack.vms() == before


def test_a_new_management_kubeconfig_replaces_nothing(stack):
    kubeconfig = stack.api.kubeconfig(CONTEXT)
    cluster = kubeconfig["clusters"][0]["cluster"]
    for host in "127.0.0.1", "localhost":
        cluster["server"] = stack.api.url.replace("127.0.0.1", host)
        stack.set_secret("kubernetes:kubeconfig", json.dumps(kubeconfig))
        assert stack.up().steps == {"update kubernetes management", "update Teardown train/teardown"}


@pytest.mark.parametrize(
    ("edit", "path"),
    [
        ({"project": "another-project"}, "project"),
        ({"region": "us-east4", "pools": None}, "region"),
        ({"namespace": "default"}, "namespace"),
        ({"network": {"name": "shared", "egress": "public-ip"}}, "network.name"),
        ({"controlPlane": {"endpointAccess": "internal", "allow": ["endpoint-access"]}}, "controlPlane.endpointAccess"),
        ({"clusterName": "renamed"}, "clusterName"),
    ],
)
def test_what_cannot_change_is_refused_even_without_protection(stack, edit, path):
    original, before = stack.file.read_text(), stack.cloud()
    stack.edit_gcp(deletionProtection=False, **edit)
    try:
        for run in stack.preview(ok=False), stack.up(ok=False):
            assert f"gcpClusters.train.{path}: this cannot change" in run.output
            assert "add a second cluster" in run.output
            assert run.steps == set()
    finally:
        stack.file.write_text(original)
    assert stack.cloud() == before


def test_a_protected_cluster_cannot_be_renamed_or_destroyed(stack):
    original, before, objects = stack.file.read_text(), stack.cloud(), stack.objects()
    stack.file.write_text(original.replace("    train:\n", "    renamed:\n      clusterName: train\n"))
    try:
        assert "put its name back" in stack.preview(ok=False).output
        stack.up(ok=False)
    finally:
        stack.file.write_text(original)
    stack.up()
    for run in stack.pulumi("destroy", "--yes", ok=False), stack.destroy(ok=False):
        assert "set-deletionProtection-false" in run.output
    assert (stack.cloud(), stack.objects()) == (before, objects)


def test_removing_a_pool_takes_only_its_nodes(stack):
    before = stack.vms()
    stack.edit_pool("gpu", replicas=0)
    stack.up()
    stack.edit_gcp(pools={"gpu": None})
    kinds = ("GCPMachineTemplate", "KubeadmConfigTemplate", "MachineDeployment", "MachineHealthCheck")
    # The pool's device plugin config goes with it.
    assert stack.up().steps == {
        "update HelmChartProxy train/gpu-operator",
        *(f"delete {kind} train/gpu/{ZONE}" for kind in kinds),
    }
    assert stack.vms() == {name: vm for name, vm in before.items() if not name.startswith("train-gpu")}


def test_once_protection_is_lifted_destroy_leaves_nothing_and_no_secret_showed(stack):
    stack.edit_gcp(deletionProtection=False)
    assert stack.up().steps == set()
    stack.destroy()
    stack.assert_nothing_left()
    stack.assert_hidden(KEY_ID, stack.api.token)
