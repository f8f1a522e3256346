"""What a group's VMs keep through an edit, and who may probe them."""

import contextlib

import pytest

from gpufleet import FleetError
from tests.management import Management
from tests.samples import changes_between, config, entry, refusals_between, valid

SURGE, SCALED = {"rollout": {"maxSurge": 1}}, {"autoscaling": {"min": 1, "max": 4, "cpuUtilization": 0.6}}
NEW_IMAGE = {"bootDisk": {"sizeGib": 300}}


def sections(template=None, **group):
    return {
        "gcpTemplates": {"t": {"gpu": {"type": "l4"}, "extraDisks": [{"sizeGib": 200}], **(template or {})}},
        "gcpGroups": {"g": {"templateRef": "t", "zones": ["us-central1-a"], **group}},
    }


def test_a_group_keeps_its_extra_disks_and_not_its_boot_disks_or_local_ssds():
    manager = entry(valid(**sections({"localSsds": 1})), "gcpGroups").rendered.manager.inputs
    assert manager["stateful_disks"] == [
        {"device_name": "persistent-disk-1", "delete_rule": "ON_PERMANENT_INSTANCE_DELETION"}
    ]
    assert manager["update_policy"]["replacement_method"] == "RECREATE"


@pytest.mark.parametrize("group", [SURGE, SCALED, {"externalSize": True}])
def test_where_google_cannot_keep_them_an_edit_that_recreates_the_vms_is_refused(group):
    (refusal,) = refusals_between(valid(**sections(**group)), valid(**sections(NEW_IMAGE, **group)))
    assert refusal.rule == "disk-loss"
    (live := Management()).up(config(**sections(**group)))
    with pytest.raises(FleetError, match="disk-loss"):
        live.run(config(**sections(NEW_IMAGE, **group)))
    live.run(config(**sections({"labels": {"team": "ml"}}, **group)))
    for way_out in {"keepDisks": False}, {"rollout": {"automatic": False}}:
        live.run(config(**sections(NEW_IMAGE, **group | way_out)))


def test_probes_reach_only_the_templates_own_vms():
    result = Management().up(config(**sections({"tags": ["shared"]}, healthCheck={"port": 80})))
    assert result.one("Firewall").inputs["targetTags"] == ["gpufleet-t"]
    assert result.one("InstanceTemplate").inputs["tags"] == ["gpufleet-t", "shared"]


def test_a_template_that_was_made_without_that_tag_is_not_replaced_for_it():
    live = Management()
    live.outputs["t"] = {"self_link": "https://compute.invalid/t"}
    result = live.up(config(**sections(healthCheck={"port": 80})))
    assert "tags" not in result.one("InstanceTemplate").inputs and "add gpufleet-t" in str(result.warnings)
    tagged = config(**sections({"tags": ["gpufleet-t"]}, healthCheck={"port": 80}))
    result = live.up(tagged)
    assert result.one("InstanceGroupManager").inputs["updatePolicy"]["minimalAction"] == "REFRESH"
    # A VM that the rule left out before it had the tag would be recreated as unhealthy.
    assert "targetTags" not in result.one("Firewall").inputs
    by_hand = config(**sections({"tags": ["gpufleet-t"]}, healthCheck={"port": 80}, rollout={"automatic": False}))
    assert "targetTags" not in live.run(by_hand).one("Firewall").inputs
    result = live.up(tagged)
    assert (result.one("Firewall").inputs["targetTags"], result.warnings) == (["gpufleet-t"], [])


def disks(*sizes):
    return sections({"extraDisks": [{"sizeGib": size} for size in sizes]})


@pytest.mark.parametrize(
    ("old", "new", "is_refused"),
    [
        (disks(100, 500), disks(500), True),
        (disks(500), disks(1000), True),
        (disks(100, 500), disks(100), False),
        (disks(100), disks(100, 500), False),
        (sections(rollout={"maxSurge": 1, "automatic": False}), sections(**SURGE), True),
    ],
)
def test_diff_and_a_run_refuse_the_same_edits_for_a_disks_sake(old, new, is_refused):
    assert bool(refusals_between(valid(**old), valid(**new))) == is_refused
    (live := Management()).up(config(**old))
    with pytest.raises(FleetError, match="disk-loss") if is_refused else contextlib.nullcontext():
        live.run(config(**new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (sections(), sections(keepDisks=False)),
        (sections(), sections(**SURGE)),
        (sections(**SURGE), sections(**SURGE, keepDisks=False)),
        (disks(100, 500), disks(100)),
    ],
)
def test_diff_says_when_data_is_given_up(old, new):
    (change,) = (each for each in changes_between(valid(**old), valid(**new)) if each.name == "g")
    assert "loosen" in change.actions and "the data on extra disk" in str(change.reasons)
