"""What edition 2 changes, and what edition 1 says of each fault that it keeps."""

import json

import pytest

from gpufleet.checks.fields import descriptions_of
from gpufleet.config.stack_file import read_stack_file
from gpufleet.editions import EntryArgs, changed_defaults, edition_numbered, newest_edition
from gpufleet.fleet.check import check_fleet
from tests.releases import STACKS
from tests.samples import bodies, checked, gcp_cluster, nutanix_cluster, problems, valid, write_stack

NODES, PLANE = (f"{name}@acme-ml.iam.gserviceaccount.com" for name in ("nodes", "control-plane"))
INTERNAL = {
    "controlPlane": {"endpointAccess": "internal"},
    "network": {"name": "shared", "egress": "existing-nat", "apiFrom": ["10.10.0.0/20", "10.20.0.5"]},
}
AUTOSCALED = {"pools": {"gpu": {"autoscaling": {"min": 0, "max": 2}}, "cpu": {"replicas": 1}}}


def on_gcp(**changes):
    return {"gcpClusters": {"c": gcp_cluster(**changes)}}


def on_nutanix(**changes):
    return {"nutanixClusters": {"c": nutanix_cluster(**changes)}}


def warnings(sections):
    return {(path.partition(".c")[2].lstrip("."), rule) for path, rule in problems(checked(**sections)[1], "warning")}


@pytest.fixture
def diff(cli, tmp_path):
    def run(old, new):
        files = write_stack(tmp_path / "old.yaml", **old), write_stack(tmp_path / "new.yaml", **new)
        return json.loads(cli("diff", *files, "--json").out)

    return run


def rolled(report):
    return {change["name"] for change in report["changes"] if "roll" in change["actions"]}


@pytest.mark.parametrize("path", STACKS, ids=lambda path: path.stem)
def test_each_entry_with_no_edition_gets_one_notice(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    stack = read_stack_file(path)
    fleet = check_fleet(stack.config, stack.report)
    notices = [problem.dotted_path for problem in stack.report.problems if problem.rule == "edition"]
    assert sorted(notices) == sorted(f"{entry.path}.edition" for entry in fleet.entries)


def test_the_keys_description_names_the_newest_edition():
    assert f"which is {newest_edition()}." in descriptions_of(EntryArgs)["edition"]


def test_the_newest_edition_differs_in_every_listed_default():
    first, newest = edition_numbered(1), edition_numbered(newest_edition())
    differing = {name for name in vars(first) if getattr(first, name) != getattr(newest, name)}
    assert differing == {"number", *(change.name for change in changed_defaults())}


@pytest.mark.parametrize(
    ("sections", "changes", "faults"),
    [
        (on_gcp, {}, {("serviceAccount", "shared-account")}),
        (
            on_gcp,
            {"pools": {"gpu": {"serviceAccount": NODES, "sharing": {"timeSlices": 2}}}},
            {("pools.gpu.sharing.timeSlices", "sharing-config")},
        ),
        (
            on_gcp,
            {**INTERNAL, "pools": None},
            {("controlPlane.endpointAccess", "endpoint-access"), ("controlPlane.endpointAccess", "internal-join")},
        ),
        (
            on_nutanix,
            {**AUTOSCALED, "machineDefaults": {"image": "rocky-9-kube-v1.34.3"}},
            {
                ("", "coredns"),
                ("", "encryption"),
                ("machineDefaults.bootType", "boot-type"),
                ("pools.cpu", "health-check"),
                ("pools.gpu.autoscaling", "autoscaler"),
                ("pools.gpu.memoryGib", "node-memory"),
            },
        ),
    ],
)
def test_edition_1_warns_of_each_fault_under_its_own_rule_and_edition_2_has_none(sections, changes, faults):
    assert warnings(sections(**changes, edition=1)) == faults
    assert warnings(sections(**changes)) == set()


@pytest.mark.parametrize(
    ("changes", "plane", "worker", "is_limited"),
    [
        ({}, None, "default", True),
        ({"serviceAccount": NODES}, NODES, NODES, True),
        ({"controlPlane": {"serviceAccount": PLANE}}, PLANE, "default", True),
        ({"serviceAccount": NODES, "controlPlane": {"serviceAccount": PLANE}}, PLANE, NODES, False),
        ({"pools": {"gpu": {"serviceAccount": NODES}}}, None, NODES, False),
    ],
)
def test_a_worker_reaches_the_compute_api_only_as_an_account_of_its_own(changes, plane, worker, is_limited):
    templates = bodies(valid(**on_gcp(**changes)), "GCPMachineTemplate")
    planes, workers = (body["spec"]["template"]["spec"].get("serviceAccounts", {}) for body in templates)
    assert (planes.get("email"), workers["email"]) == (plane, worker)
    assert any(scope.endswith(("cloud-platform", "compute")) for scope in workers["scopes"]) is not is_limited


def test_an_internal_endpoint_is_global_open_to_its_ranges_and_joinable():
    fleet = valid(**on_gcp(**INTERNAL))
    spec = bodies(fleet, "GCPCluster")[0]["spec"]
    assert spec["loadBalancer"]["internalLoadBalancer"] == {"internalAccess": "Global"}
    rules = spec["network"]["firewall"]["firewallRules"]
    assert [rule["sourceRanges"] for rule in rules] == [["10.10.0.0/20"], ["10.20.0.5/32"]]
    port = bodies(fleet, "Cluster")[0]["spec"]["clusterNetwork"]["apiServerPort"]
    assert all(rule["allowed"] == [{"IPProtocol": "TCP", "ports": [str(port)]}] for rule in rules)
    bootstrap = bodies(fleet, "KubeadmControlPlane")[0]["spec"]["kubeadmConfigSpec"]
    assert bootstrap["preKubeadmCommands"] == [f"{bootstrap['files'][0]['path']} start"]


def test_a_range_cannot_leave_api_from_while_its_rule_stays_open(diff):
    narrower = INTERNAL | {"network": INTERNAL["network"] | {"apiFrom": ["10.10.0.0/20"]}}
    assert diff(on_gcp(**narrower), on_gcp(**INTERNAL))["refused"] == []
    (refusal,) = diff(on_gcp(**INTERNAL), on_gcp(**narrower))["refused"]
    assert refusal["rule"] == "open-range" and "gcloud compute firewall-rules delete c-api-" in refusal["message"]


def test_a_new_control_plane_keeps_out_of_ai_zones():
    zones = bodies(valid(**on_gcp()), "GCPCluster")[0]["spec"]["failureDomains"]
    assert zones == [f"us-central1-{letter}" for letter in "abcf"]
    assert "failureDomains" not in bodies(valid(**on_gcp(edition=1)), "GCPCluster")[0]["spec"]


def test_edition_2_on_nutanix():
    fleet = valid(**on_nutanix(**AUTOSCALED))
    topology = bodies(fleet, "Cluster")[0]["spec"]["topology"]
    config, (cpu, gpu) = topology["variables"][0]["value"], topology["workers"]["machineDeployments"]
    assert "clusterAutoscaler" not in config["addons"]
    assert ["nutanixmachinetemplates"] in [rule["resources"] for rule in bodies(fleet, "Role")[0]["rules"]]
    assert (config["dns"], config["encryptionAtRest"]) == ({"coreDNS": {}}, {"providers": [{"aescbc": {}}]})
    assert cpu["healthCheck"]["remediation"]["triggerIf"] == {"unhealthyLessThanOrEqualTo": 2}
    machine = gpu["variables"]["overrides"][0]["value"]["nutanix"]["machineDetails"]
    sizes = [machine[key] for key in ("bootType", "vcpuSockets", "memorySize", "systemDiskSize")]
    assert sizes == ["uefi", 4, "16Gi", "100Gi"]


def test_both_clouds_run_the_same_autoscaler():
    gcp, nutanix = (
        bodies(valid(**sections(pools={"gpu": AUTOSCALED["pools"]["gpu"]})), "Deployment")
        for sections in (on_gcp, on_nutanix)
    )
    assert gcp == nutanix
    assert "--max-node-provision-time=30m" in gcp[0]["spec"]["template"]["spec"]["containers"][0]["command"]


def test_diff_names_what_raising_the_edition_rolls(diff):
    pools = {"own": {"zones": ["us-central1-a"], "serviceAccount": NODES}}
    report = diff(on_gcp(pools=pools, edition=None), on_gcp(pools=pools))
    assert rolled(report) == {"c/gpu"} and report["refused"] == []
    assert len(report["editions"]["gcpClusters.c"]) > 3
    uefi = {"machineDefaults": {"bootType": "uefi"}, **AUTOSCALED}
    assert rolled(diff(on_nutanix(**uefi, edition=1), on_nutanix(**uefi))) == {"c/control-plane", "c/gpu"}
    assert diff(on_gcp(edition=None), on_gcp(edition=1))["changes"] == []


def test_a_cluster_cannot_lose_its_encryption(diff):
    assert [refusal["rule"] for refusal in diff(on_nutanix(), on_nutanix(edition=1))["refused"]] == ["encryption"]


@pytest.mark.parametrize(("edition", "effect"), [(1, "GPU Pods are evicted"), (2, "running nodes keep their driver")])
def test_diff_says_what_a_new_driver_does_to_pods(diff, edition, effect):
    (change,) = diff(on_gcp(edition=edition), on_gcp(edition=edition, driver={"version": "595.91.07"}))["changes"]
    assert effect in " ".join(change["reasons"])


@pytest.mark.parametrize("edition", [1, 2])
def test_mends_that_every_edition_gets(edition):
    fleet = valid(**on_gcp(edition=edition, pools={"gpu": {"provisioning": "spot"}}))
    assert bodies(fleet, "GCPCluster")[0]["spec"]["network"]["minPortsPerVm"] == 1024
    assert bodies(fleet, "MachineDrainRule")[0]["spec"]["drain"] == {"behavior": "Skip"}
    assert bodies(fleet, "KubeadmControlPlane")[0]["spec"]["machineTemplate"]["spec"]["deletion"] == {
        "nodeDrainTimeoutSeconds": 1800
    }
    conditions = bodies(fleet, "MachineHealthCheck")[0]["spec"]["checks"]["unhealthyNodeConditions"]
    assert {each["status"]: each["timeoutSeconds"] for each in conditions} == {"False": 600, "Unknown": 120}
    assert "deleteEmptyDir" not in str(bodies(fleet, "HelmChartProxy"))


def test_the_join_steps_surround_kubeadm_whatever_a_patch_adds():
    own = {"files": [{"path": "/a", "content": "b"}], "preKubeadmCommands": ["pre"], "postKubeadmCommands": ["post"]}
    patch = {"kind": "KubeadmControlPlane", "merge": {"spec": {"kubeadmConfigSpec": own}}}
    steps = bodies(valid(**on_gcp(**INTERNAL, patches=[patch])), "KubeadmControlPlane")[0]["spec"]["kubeadmConfigSpec"]
    _, script = (file["path"] for file in steps["files"])
    assert steps["preKubeadmCommands"] + steps["postKubeadmCommands"] == [
        "pre",
        f"{script} start",
        f"{script} stop",
        "post",
    ]


def operator(**keys):
    return {"addons": {"gpuOperator": keys}}


@pytest.mark.parametrize(
    ("version", "editions", "evicts"), [(None, (1, 2), False), ("v26.3.3", (1, 2), True), (None, (2, 1), True)]
)
def test_diff_says_when_a_change_of_edition_restarts_every_driver(diff, version, editions, evicts):
    report = diff(*(on_gcp(edition=edition, **operator(version=version)) for edition in editions))
    assert ("at once" in str(report["changes"])) is evicts and "keep their driver" not in str(report["changes"])


def test_edition_1_warns_whoever_sets_a_driver_version():
    keys = {"driver": {"version": "580.95.05"}, "pools": {"gpu": {"serviceAccount": NODES}}}
    assert warnings(on_gcp(edition=1, **keys)) == {("driver.version", "driver-upgrade")}
    assert warnings(on_gcp(**keys)) == set()


def test_diff_hides_the_login_of_a_url(diff):
    env = [{"name": "HTTPS_PROXY", "value": "http://me:hunter2@proxy.invalid"}]
    printed = str(diff(on_gcp(), on_gcp(**operator(values={"driver": {"env": env}}))))
    assert "env" in printed and "hunter2" not in printed


def patch(kind, **spec):
    return {"patches": [{"kind": kind, "merge": {"spec": spec}}]}


@pytest.mark.parametrize(
    ("sections", "changes"),
    [
        *(
            (on_gcp, operator(values={"devicePlugin": {"config": {"data": {"for-gpu": text}}}}))
            for text in ("a: !!bool x", "a: &a [*a]", "", 3)
        ),
        *(
            (on_gcp, patch("GCPCluster", network={"firewall": {"firewallRules": rules}}))
            for rules in (3, [3], [{"name": "c-api-x", "sourceRanges": [1]}])
        ),
        (on_nutanix, patch("Cluster", topology={"variables": [{"name": "clusterConfig"}]}) | {"edition": 1}),
        (on_nutanix, patch("NutanixClusterConfig", addons=None, controlPlane=None) | {"edition": 1}),
    ],
)
def test_diff_takes_values_and_patches_of_any_shape(diff, sections, changes):
    assert diff(sections(**changes), sections(**changes))["changes"] == []
    assert "changes" in diff(sections(**changes), sections())
