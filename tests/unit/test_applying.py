"""How a run declares a cluster in view of what is live, and what it says about that. The cluster is in memory."""

import json

import pytest

from gpufleet import FleetError
from gpufleet.checks.report import Report
from gpufleet.management.apply.declarations import declarations
from gpufleet.management.client.annotations import OWNER, REVISION
from gpufleet.management.client.inventory import Inventory
from gpufleet.management.preflight.live_state import read_live_state
from gpufleet.sections.effective import judged_against
from tests import mocks
from tests.management import Management
from tests.samples import config, gcp_cluster, valid

A, B = "us-central1-a", "us-central1-b"
HELD = {"holdUpgrade": True}


def entry(pool=None, **changes):
    return gcp_cluster(pools={"gpu": pool or {}}, **changes)


def stack(pool=None, **changes):
    return config(gcpClusters={"c": entry(pool, **changes)})


@pytest.fixture
def live():
    (management := Management()).up(stack({"replicas": 2}))
    return management


def declared(live, pool):
    """By kind and name, what a run would tell Pulumi of each object."""
    (rendered,), found = valid(gcpClusters={"c": entry(pool)}).entries, {}

    def program():
        state = read_live_state(Inventory(live), rendered.cluster)
        cluster = judged_against(rendered, state, Report().root).effective
        found.update(
            {(each.item.kind, each.item.name): each for each in declarations(cluster, state, owner="o", now=77)}
        )

    mocks.run(program)
    return found


def revision(item):
    return item["metadata"]["annotations"][REVISION]


def test_a_revision_changes_exactly_when_what_is_live_is_not_what_is_wanted(live):
    key = "MachineDeployment", "c-gpu-a"
    first = revision(live.named(*key))
    assert revision(declared(live, {"replicas": 2})[key].body) == first
    live.up(stack({"replicas": 3}))
    reverted = revision(declared(live, {"replicas": 2})[key].body)
    assert reverted != first and reverted.partition("-")[0] == first.partition("-")[0]


def test_an_object_that_has_gone_is_made_again_whatever_the_state_says(live):
    live.named("MachineDeployment", "c-gpu-a")["metadata"]["deletionTimestamp"] = "now"
    found = declared(live, {"replicas": 2})
    assert [key for key, each in found.items() if each.is_remade] == [("MachineDeployment", "c-gpu-a")]
    assert revision(found["MachineDeployment", "c-gpu-a"].body).endswith("-77")


def test_a_zone_shrinks_only_once_the_pools_other_zones_are_full(live):
    found = declared(live, {"replicas": 2, "zones": [A, B]})
    assert [each.name for each in found["MachineDeployment", "c-gpu-a"].after_filled] == ["c-gpu-b"]
    assert (
        list(found)[-1] == ("MachineDeployment", "c-gpu-a") and not found["MachineDeployment", "c-gpu-b"].after_filled
    )


def test_a_pool_whose_new_template_is_left_out_by_target_keeps_its_old_one(live):
    path, pool = "spec.template.spec.infrastructureRef", {"replicas": 2, "machineType": "g2-standard-8"}
    old = live.named("MachineDeployment", "c-gpu-a")["spec"]["template"]["spec"]["infrastructureRef"]
    assert declared(live, pool)["MachineDeployment", "c-gpu-a"].fallback.values[path] == old
    live.outputs["c/gpu/us-central1-a"] = {"metadata": {"name": old["name"]}}
    assert live.up(stack(pool)).rolled == set()
    del live.outputs["c/gpu/us-central1-a"]
    assert live.up(stack(pool)).rolled == {"c-gpu-a"}


def test_a_preview_says_what_an_edit_does_and_nothing_of_no_edit(live):
    assert live.run(stack({"replicas": 2})).notes == []
    (note,) = live.run(stack({"replicas": 3, "machineType": "g2-standard-8"})).notes
    assert note.startswith("c/gpu ") and "rolls" in note
    assert "machines: 2 -> 3" in note and "instanceType" in note


def test_an_edit_by_hand_is_named_with_the_command_that_undoes_it(live):
    pool = live.named("MachineDeployment", "c-gpu-a")
    pool["spec"]["replicas"] = 5
    pool["metadata"]["managedFields"] = [{"manager": "kubectl", "fieldsV1": {"f:spec": {"f:replicas": {}}}}]
    (warning,) = live.run(stack({"replicas": 2})).warnings
    assert "edited by hand" in warning and "pulumi up --refresh" in warning


def test_what_the_file_has_dropped_is_named(live):
    notes = live.run(stack({"replicas": 2, "zones": [B]})).notes
    assert any("no longer in the file" in note and "MachineDeployment/c-gpu-a" in note for note in notes)


def test_another_stacks_record_is_declared_so_that_the_server_refuses_it(live):
    live.named("ConfigMap", "c-identity")["data"]["stack"] = "theirs"
    refused = live.run(stack({"replicas": 2})).one("ConfigMap", "c/identity").inputs["data"]["refused"]
    assert "belongs to the entry c of the stack theirs" in refused[0]


def test_a_record_that_is_not_the_one_in_the_state_is_refused(live):
    live.named("ConfigMap", "c-identity")["metadata"]["uid"] = "restored"
    with pytest.raises(FleetError, match="is not the one in this stack's state"):
        live.run(stack({"replicas": 2}))


@pytest.mark.parametrize("is_ours", [True, False])
def test_with_no_record_each_objects_own_mark_says_whose_it_is(live, is_ours):
    live.items.remove(live.named("ConfigMap", "c-identity"))
    if is_ours:
        assert live.up(stack({"replicas": 2})).rolled == set()
        return
    live.named("Cluster", "c")["metadata"]["annotations"][OWNER] = "a/b/theirs::c"
    with pytest.raises(FleetError, match="of the entry c in the stack a/b/theirs"):
        live.run(stack({"replicas": 2}))


def test_a_network_that_a_live_cluster_made_is_not_shared_unasked(live):
    other = config(gcpClusters={"d": entry(network={"name": "c", "egress": "existing-nat"})})
    live.named("ConfigMap", "c-identity")["data"]["stack"] = "theirs"
    for item in live.of("GCPCluster") + live.of("Cluster"):
        item["metadata"]["annotations"][OWNER] = "theirs::c"
    with pytest.raises(FleetError, match=r"the live cluster default/c.*shared-network"):
        live.run(other)


def test_a_hold_reaches_the_run(live):
    assert live.up(stack(HELD | {"replicas": 2, "machineType": "g2-standard-8"})).rolled == set()


H100 = {"gpu": {"type": "h100", "count": 8}, "replicas": 4}
SMALL = HELD | {"gpu": {"type": "l4", "count": 1}, "replicas": 8}


def test_a_held_pool_is_priced_and_budgeted_as_the_machine_that_it_runs(cli, tmp_path):
    def within(gpus, pool):
        return stack(pool) | {"gpufleet:budget": {"gpus": gpus}}

    (live := Management()).up(within(32, H100))
    with pytest.raises(FleetError, match="takes 64 GPUs of 32 GPUs"):
        live.run(within(32, SMALL))
    assert live.up(within(64, SMALL)).rolled == set()
    files = [tmp_path / "old.yaml", tmp_path / "new.yaml"]
    for file, pool in zip(files, (H100, SMALL), strict=True):
        file.write_text(json.dumps({"config": within(32, pool) | {"gpufleet:credentials": {}}}))
    ran = cli("diff", *files)
    assert ran.code == 1 and "64 GPUs of 32 GPUs" in ran.out
    assert "Held pools may run other machines" in cli("cost", files[1]).out


def test_a_held_pool_may_not_fall_too_far_behind():
    def on(minor, pool):
        return stack(pool, kubernetesVersion=f"v1.{minor}.0", machineDefaults={"image": "ubuntu-2404"})

    (live := Management()).up(on(33, {}))
    for minor in 34, 35, 36:
        assert live.up(on(minor, HELD)).rolled == {"c-control-plane"}
    with pytest.raises(FleetError, match=r"holds the pool on v1\.33\.0, more than 3 minor versions behind"):
        live.run(on(37, HELD))


@pytest.mark.parametrize("has_a_node", [True, False])
def test_a_held_pools_deleted_template_is_never_made_again_with_the_files_machine(live, has_a_node):
    edited = stack(HELD | {"replicas": 2, "machineType": "g2-standard-8"})
    live.up(edited)
    gone = ("GCPMachineTemplate",) if has_a_node else ("GCPMachineTemplate", "GCPMachine")
    live.items = [each for each in live.items if not (each["kind"] in gone and "gpu" in each["metadata"]["name"])]
    if not has_a_node:
        with pytest.raises(FleetError, match="of this held pool has been deleted"):
            live.run(edited)
        return
    assert live.up(edited).rolled == set()
    (template,) = (each for each in live.of("GCPMachineTemplate") if "gpu" in each["metadata"]["name"])
    assert template["spec"]["template"]["spec"]["instanceType"] == "g2-standard-4"
