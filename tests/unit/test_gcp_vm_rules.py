"""What Google refuses of a template, alone or in a group, and whether its VMs can have a driver."""

import pytest

from tests import mocks
from tests.samples import changes_between, checked, config, entry, problems, valid

A = "us-central1-a"
L4, V100 = {"gpu": {"type": "l4"}}, {"gpu": {"type": "v100"}, "publicIp": True}
GB200 = {"gpu": {"type": "gb200", "count": 4}, "provisioning": "reservation-bound", "reservation": "ours"}
FLEX = L4 | {"provisioning": "flex-start"}
WITH_DISK = L4 | {"extraDisks": [{"sizeGib": 200}]}
STATEFUL = {"overrides": {"statefulDisks": [{"deviceName": "persistent-disk-1"}]}}
METRIC = {"name": "pubsub.googleapis.com/subscription/num_undelivered_messages", "filter": "a = b", "perInstance": 2}
MRDMA, STATEFUL_IP = "t.overrides.networkInterfaces[0].nicType nic", "g.overrides.statefulInternalIps[0] stateful"
KEY = "projects/p/locations/{}/keyRings/r/cryptoKeys/k"


def installing(image):
    return L4 | {"installDriver": True, "publicIp": True, "image": image}


def queue(**changes):
    return {"autoscaling": {"min": 0, "max": 4, "metric": METRIC | changes}}


def found(template, group=None, *, severity="error"):
    groups = {} if group is None else {"g": {"templateRef": "t", "zones": [A], **group}}
    _, report = checked(gcpTemplates={"t": template}, gcpGroups=groups)
    return {f"{path.split('.', 1)[1]} {rule}" for path, rule in problems(report, severity)}


@pytest.mark.parametrize(
    ("template", "group", "problem"),
    [
        (L4 | {"maxRunSeconds": 600}, {}, "g.templateRef scheduling"),
        (L4 | {"maxRunSeconds": 600, "provisioning": "spot"}, {}, "g.templateRef scheduling"),
        (GB200 | {"maxRunSeconds": 600}, {}, "g.templateRef scheduling"),
        (L4 | {"overrides": {"scheduling": {"maxRunDuration": {"seconds": 600}}}}, {}, "g.templateRef scheduling"),
        (GB200, {"replicas": 2}, "g.workloadPolicy placement"),
        (GB200, {"externalSize": True}, "g.workloadPolicy placement"),
        (GB200 | {"placementPolicy": "near"}, {"workloadPolicy": "rack"}, "g.workloadPolicy placement"),
        (FLEX | {"placementPolicy": "near"}, {}, "g.templateRef placement"),
        (FLEX, {"healthCheck": {"port": 80}}, "g.healthCheck health-check"),
        (WITH_DISK, STATEFUL | {"rollout": {"maxSurge": 1}}, "g.rollout.maxSurge stateful"),
        (WITH_DISK, STATEFUL | queue(), "g.autoscaling stateful"),
        (L4, STATEFUL, "g.overrides.statefulDisks[0] stateful"),
        (L4, {"externalSize": True, "replicas": 0}, "g.replicas scaling"),
        (L4, queue(perInstance=0), "g.autoscaling.metric.perInstance scaling"),
        (L4, queue(filter="a = b OR a = c"), "g.autoscaling.metric.filter scaling"),
        (L4, {"healthCheck": {"port": 80, "path": "healthz"}}, "g.healthCheck.path health-check"),
        (L4 | {"bootDisk": {"kmsKey": KEY.format("europe-west4")}}, {}, "g.zones kms-key"),
        (L4 | {"bootDisk": {"kmsKey": "boot"}}, None, "t.bootDisk.kmsKey kms-key"),
        (L4 | {"zones": [A], "subnet": "ml", "extraNics": [{"subnet": "ml"}]}, None, "t.extraNics nic"),
        (L4 | {"zones": [A], "extraNics": [{"subnet": name} for name in "abcd"]}, None, "t.extraNics nic"),
        (L4 | {"zones": [A], "extraNics": [{"subnet": "a", "type": "IDPF"}]}, None, "t.extraNics[0].type nic"),
        (L4 | {"overrides": {"networkInterfaces": [{"network": "default", "nicType": "MRDMA"}]}}, None, MRDMA),
        ({"gpu": {"type": "t4"}, "localSsds": 24}, None, "t.localSsds local-ssd"),
        (L4 | {"placementPolicy": "projects/p/regions/europe-west4/resourcePolicies/a"}, {}, "g.zones link"),
        (L4, {"overrides": {"statefulInternalIps": [{"interfaceName": "nic1"}]}}, STATEFUL_IP),
        (GB200 | {"installDriver": True, "publicIp": True}, None, "t.installDriver vm-driver"),
        (installing("projects/cos-cloud/global/images/family/cos-stable"), None, "t.image vm-driver"),
        (installing("projects/windows-cloud/global/images/family/windows-2022"), None, "t.image vm-driver"),
    ],
)
def test_what_cannot_work_is_refused(template, group, problem):
    assert found(template, group) == {problem}


@pytest.mark.parametrize(
    ("template", "group"),
    [
        (L4 | {"maxRunSeconds": 600}, None),
        (L4 | {"maxRunSeconds": 600, "terminationAction": "delete"}, {}),
        (GB200, {}),
        (GB200, {"replicas": 18, "workloadPolicy": "rack"}),
        (FLEX | {"placementPolicy": "near"}, {"resizeRequest": False}),
        (WITH_DISK, STATEFUL),
        (L4, queue(filter='a = "b OR c"')),
        (L4 | {"bootDisk": {"kmsKey": KEY.format("us")}}, {}),
        (L4 | {"zones": [A], "extraNics": [{"subnet": name} for name in "abc"]}, None),
        (installing("projects/rocky-linux-cloud/global/images/family/rocky-linux-9"), None),
    ],
)
def test_its_neighbour_passes(template, group):
    assert found(template, group) | found(template, group, severity="warning") == set()


@pytest.mark.parametrize(
    ("template", "problem"),
    [
        (V100 | {"image": "projects/acme-ml/global/images/ubuntu-2404-nvidia-595"}, "t.image vm-driver"),
        (L4 | {"subnet": "ml"}, "t.subnet subnet-region"),
    ],
)
def test_what_is_likely_to_fail_needs_allow(template, problem):
    assert found(template) == found(template | {"allow": [problem.split()[1]]}, severity="warning") == {problem}


def test_a_vm_with_no_way_out_to_its_installer_draws_a_warning():
    assert found(V100 | {"publicIp": False}, severity="warning") == {"t.publicIp egress"}


def test_a_key_is_stored_without_its_address_and_version():
    key = f"https://cloudkms.googleapis.com/v1/{KEY.format('us')}/cryptoKeyVersions/3"
    inputs = entry(valid(gcpTemplates={"t": WITH_DISK | {"bootDisk": {"kmsKey": key}}}), "gcpTemplates").rendered.inputs
    assert [disk["disk_encryption_key"] for disk in inputs["disks"]] == [{"kms_key_self_link": KEY.format("us")}] * 2


@pytest.mark.parametrize(
    "template",
    [
        GB200
        | {"gpu": {"type": "gb300", "count": 4}, "zones": [A], "extraNics": [{"subnet": "a", "type": "MRDMA"}] * 8},
        installing("projects/acme-cloud/global/images/cos-sim-worker"),
        {"machineType": "x9-standard-8", "localSsds": 2, "allow": ["unknown-machine-type"]},
    ],
)
def test_what_a_rule_cannot_be_sure_of_is_no_error_once_it_is_allowed(template):
    rules = [each.split()[1] for each in found(template)]
    assert found(template | {"allow": [*template.get("allow", []), *rules]}) == set()


def test_a_group_of_gb200_is_bound_to_its_reservation():
    assert found({"gpu": GB200["gpu"], "reservation": "ours"}, {}) == {"g.templateRef placement"}


def with_group(template, **group):
    return valid(gcpTemplates={"t": template}, gcpGroups={"g": {"templateRef": "t", "zones": [A], **group}})


def test_the_probes_are_admitted_where_overrides_put_the_vms():
    template = L4 | {
        "overrides": {"networkInterfaces": [{"network": "prod"}], "tags": ["mine"]},
        "allow": ["overrides"],
    }
    rule = entry(with_group(template, healthCheck={"port": 80}), "gcpGroups").rendered.firewall.inputs
    assert (rule["network"], rule["target_tags"]) == ("prod", ["mine"])


@pytest.mark.parametrize(
    ("template", "old", "new", "said"),
    [
        (FLEX, {"resizeRequest": False}, {}, "a resize request asks for as many of its 1 VMs"),
        (GB200, {"workloadPolicy": "a"}, {"workloadPolicy": "b"}, "resize it to 0 first"),
    ],
)
def test_diff_says_what_an_edit_of_a_group_sets_off(template, old, new, said):
    (change,) = changes_between(with_group(template, **old), with_group(template, **new))
    assert said in "; ".join(change.reasons)


def test_an_autoscaler_is_made_again_when_its_cpu_target_goes():
    def autoscaler(**scaling):
        group = {"templateRef": "t", "zones": [A], "autoscaling": {"min": 1, "max": 4, "metric": METRIC, **scaling}}
        return mocks.run_stack(config(gcpTemplates={"t": L4}, gcpGroups={"g": group})).one("Autoscaler")

    before, after = autoscaler(cpuUtilization=0.5), autoscaler()
    (watched,) = after.request.replaceOnChanges
    assert before.inputs.get(watched) != after.inputs[watched] and after.request.deleteBeforeReplace
