"""What a run keeps back from nodes that an earlier release made, and when they get it after all.

Each stack is first declared by the code of format 2, with no `edition`, and then lives in memory.
"""

import functools
import json
from datetime import datetime, timedelta
from types import SimpleNamespace

import pulumi
import pysequoia
import pytest

from gpufleet import FleetError, GcpCluster
from gpufleet.capi.addons import values_of
from gpufleet.capi.node_sets import MARK
from gpufleet.values.trees import value_at
from tests import mocks
from tests.management import Management
from tests.recorder import rows_of
from tests.releases import FORMAT_2, check_out, declared_by
from tests.samples import IMAGE, NUTANIX_MACHINE, PRISM, config, gcp_cluster, nutanix_cluster, varied

A, B = "us-central1-a", "us-central1-b"
GPU, CPU, PLANE = "c-gpu-a", "c-cpu-a", "c-control-plane"
SLICED = {"sharing": {"timeSlices": 2}}
POOLS = {"gpu": SLICED, "cpu": {"zones": [A]}}


def gcp(gpu=None, **changes):
    return config(gcpClusters={"c": varied(gcp_cluster(pools=POOLS), {"pools": {"gpu": gpu or {}}, **changes})})


def nutanix(gpu=None, **changes):
    return config(nutanixClusters={"c": nutanix_cluster(pools={"gpu": gpu or {}, "cpu": {}}, **changes)})


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """Returns a management cluster that holds a stack as format 2 made it."""
    code = check_out(FORMAT_2, tmp_path_factory.mktemp("release"))
    rows = functools.cache(lambda text: declared_by(FORMAT_2, code, json.loads(text)))
    return lambda values: Management(rows(json.dumps(values)))


@pytest.fixture
def upgraded(released):
    def run(values):
        live = released(values)
        assert live.up(values).rolled == set()
        return live

    return run


def scopes(spec):
    return [scope.rpartition("/")[2] for scope in value_at(spec, "serviceAccounts.scopes", ["cloud-platform"])]


def nodes_of(live, deployment):
    return [each["spec"] for each in live.of("GCPMachine") if each["metadata"]["name"].startswith(deployment)]


def template_of(live, deployment):
    reference = live.named("MachineDeployment", deployment)["spec"]["template"]["spec"]["infrastructureRef"]
    return live.named(reference["kind"], reference["name"])["spec"]["template"]["spec"]


def kept_back(result):
    return [text for text in [*result.notes, *result.warnings] if text.startswith("kept back")]


def machine_of(live, pool):
    pools = live.named("Cluster", "c")["spec"]["topology"]["workers"]["machineDeployments"]
    (found,) = (each for each in pools if each["name"] == pool)
    return found["variables"]["overrides"][0]["value"]["nutanix"]["machineDetails"]


def test_the_leak_is_closed_for_new_nodes_and_reported_for_old_ones(released):
    live = released(gcp())
    result = live.up(gcp())
    assert result.rolled == set() and len(result.of("Deletion")) == 2
    assert "cloud-platform" not in scopes(template_of(live, GPU)) and scopes(*nodes_of(live, GPU)) == ["cloud-platform"]
    (node,) = live.machines()[GPU]
    assert any(node in warning and "CA key" in warning for warning in live.up(gcp()).warnings)
    live.remove_machine(node)
    live.reconcile()
    assert not any("c/gpu" in warning for warning in live.up(gcp()).warnings)


def test_what_harms_no_job_is_applied_in_place(upgraded):
    live = upgraded(gcp())
    plane = live.named("KubeadmControlPlane", PLANE)["spec"]
    assert (plane["replicas"], plane["rollout"]["before"]["certificatesExpiryDays"]) == (3, 60)
    assert {each["metadata"]["name"] for each in live.of("MachineHealthCheck")} == {GPU, CPU, PLANE}


def test_renew_rolls_only_its_pool_and_only_once(upgraded):
    live = upgraded(gcp())
    result = live.up(gcp({"renew": "1"}))
    assert result.rolled == {GPU} and "cloud-platform" not in scopes(*nodes_of(live, GPU))
    assert {text.split()[3] for text in kept_back(live.up(gcp({"renew": "1"})))} == {"c/cpu:", "c/control-plane:"}
    assert live.up(gcp({"renew": "1"})).rolled == live.up(gcp({"renew": "2"})).rolled == live.up(gcp()).rolled == set()


def test_renew_rolls_nothing_that_lacks_nothing():
    (live := Management()).up(gcp())
    assert live.up(gcp({"renew": "1"}, controlPlane={"renew": "1"})).rolled == set()


def test_a_kept_pool_grows_and_gains_a_zone_without_a_roll(upgraded):
    live = upgraded(gcp())
    assert live.up(gcp({"replicas": 4, "zones": [A, B], "rollout": {"maxSurge": 2}})).rolled == set()
    assert "cloud-platform" not in scopes(*nodes_of(live, "c-gpu-b"))


ROLLING_EDITS = [
    {"labels": {"nvidia.com/gpu.deploy.dcgm": "false"}},
    {"serviceAccount": "mine@acme-ml.iam.gserviceaccount.com"},
    {"machineType": "g2-standard-8"},
    {"bootDisk": {"sizeGib": 200}},
    {"taints": [{"key": "a", "effect": "NoExecute"}]},
    {"sharing": {"timeSlices": None, "mps": 2}},
    {"sharing": None},
    {"sharing": {"timeSlices": 4}},
    {"kubelet": {"maxPods": 50}},
]


@pytest.mark.parametrize("edit", ROLLING_EDITS, ids=str)
def test_an_edit_is_refused_in_the_run_that_upgrades_and_applied_in_a_later_one(released, edit):
    live, result = released(gcp()), mocks.Result()
    with pytest.raises(FleetError, match=r"pools.gpu: this is the first run.*\[upgrade\]"):
        live.up(gcp(edit), result=result)
    assert not result.of("MachineDeployment")
    live.up(gcp())
    assert live.up(gcp(edit)).rolled == {GPU}
    (fresh := Management()).up(gcp(edit))
    assert live.named("MachineDeployment", GPU)["spec"] == fresh.named("MachineDeployment", GPU)["spec"]


def test_renew_applies_an_edit_in_the_run_that_upgrades(released):
    live = released(gcp())
    assert live.up(gcp({"renew": "1", "machineType": "g2-standard-8"})).rolled == {GPU}
    assert template_of(live, GPU)["instanceType"] == "g2-standard-8"


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_an_edit_under_a_hold_is_applied_once_the_hold_is_lifted(released, is_upgraded):
    live, edit = released(gcp()), {"machineType": "g2-standard-8"}
    if is_upgraded:
        live.up(gcp())
    for _ in range(2):
        assert live.up(gcp(edit | {"holdUpgrade": True})).rolled == set()
        assert template_of(live, GPU)["instanceType"] == "g2-standard-4"
        assert "cloud-platform" not in scopes(template_of(live, GPU))
    assert live.up(gcp(edit)).rolled == {GPU}


def test_lifting_a_hold_with_no_edit_rolls_nothing(released):
    live = released(gcp({"holdUpgrade": True}))
    assert live.up(gcp({"holdUpgrade": True})).rolled == live.up(gcp()).rolled == set()


def test_reverting_a_stuck_rollout_replaces_none_of_the_nodes_that_are_left(upgraded):
    live = upgraded(gcp())
    old = live.machines()[GPU]
    live.finishes_rollouts = False
    live.up(gcp({"machineType": "g2-standard-8"}))
    live.finishes_rollouts = True
    live.up(gcp())
    assert live.machines()[GPU] == old


def test_reverting_a_finished_rollout_keeps_nothing_back(upgraded):
    live = upgraded(gcp())
    live.up(gcp({"machineType": "g2-standard-8"}))
    assert not [text for text in kept_back(live.up(gcp())) if "c/gpu" in text]


def test_the_config_that_old_nodes_name_stays_while_they_are_replaced(upgraded):
    live = upgraded(gcp())
    live.finishes_rollouts = False
    live.up(gcp({"sharing": {"timeSlices": 4}}))
    configs = values_of(live.named("HelmChartProxy", "c-gpu-operator"))["devicePlugin"]["config"]["data"]
    assert {"time-slices-2", "for-gpu"} <= configs.keys()


def test_a_run_that_is_killed_after_deleting_a_template_is_finished_by_the_next(released):
    live = released(gcp())
    live.items = [each for each in live.items if each["kind"] != "GCPMachineTemplate" or PLANE in str(each["metadata"])]
    result = live.up(gcp())
    assert result.rolled == set() and "cloud-platform" not in scopes(template_of(live, GPU))
    assert any("CA key" in warning for warning in result.warnings)


def test_an_internal_control_plane_rolls_and_says_why(released):
    network = {"name": "shared", "egress": "existing-nat"}
    values = gcp(network=network, controlPlane={"endpointAccess": "internal", "allow": ["endpoint-access"]})
    result = released(values).up(values)
    assert result.rolled == {PLANE} and any("rolls for an urgent fix" in note for note in result.notes)


def test_a_null_that_now_unsets_a_default_is_refused(released):
    values = gcp(machineDefaults={"bootDisk": {"sizeGib": 200}})
    values["gpufleet:gcpClusters"]["c"]["pools"]["cpu"]["bootDisk"] = None
    with pytest.raises(FleetError, match=r"pools.cpu: .*rootDeviceSize.*a null now unsets"):
        released(values).up(values)


def test_an_edit_by_hand_is_not_undone_by_the_run_that_upgrades(released):
    deployment = (live := released(gcp())).named("MachineDeployment", GPU)
    deployment["spec"]["replicas"] = 5
    deployment["metadata"]["managedFields"] = [{"manager": "kubectl", "fieldsV1": {"f:spec": {"f:replicas": {}}}}]
    with pytest.raises(FleetError, match="was edited by hand"):
        live.up(gcp())
    assert live.up(gcp({"replicas": 5})).rolled == set()


def test_an_earlier_release_refuses_what_a_later_one_made():
    (live := Management()).up(gcp())
    live.named("MachineDeployment", GPU)["metadata"]["annotations"][MARK] = '{"format": 99, "kept": "something new"}'
    with pytest.raises(FleetError, match="a later release of gpufleet"):
        live.up(gcp())


def test_a_nutanix_pool_keeps_its_size_until_it_rolls_and_its_firmware_for_good(upgraded):
    live = upgraded(nutanix())
    assert [machine_of(live, "gpu")[key] for key in ("memorySize", "bootType")] == ["4Gi", "legacy"]
    assert live.up(nutanix({"renew": "1"})).rolled == {"c-gpu"}
    assert [machine_of(live, "gpu")[key] for key in ("memorySize", "bootType")] == ["16Gi", "legacy"]
    assert live.up(nutanix({"renew": "1", "bootType": "uefi"})).rolled == {"c-gpu"}
    assert machine_of(live, "gpu")["bootType"] == "uefi"


def test_stating_the_new_default_is_an_edit_like_any_other(upgraded):
    live = upgraded(nutanix())
    assert live.up(nutanix({"memoryGib": 16})).rolled == {"c-gpu"} and machine_of(live, "gpu")["memorySize"] == "16Gi"


def test_a_nutanix_cluster_renews_its_certificates_and_stays_unencrypted(released):
    live = released(nutanix())
    result = live.up(nutanix())
    variable = live.named("Cluster", "c")["spec"]["topology"]["variables"][0]["value"]
    assert variable["controlPlane"]["autoRenewCertificates"] and "encryptionAtRest" not in variable
    assert any("not encrypted" in text for text in kept_back(result))
    assert "clusterAutoscaler" not in variable["addons"]


def test_a_new_nutanix_pool_gets_every_default(upgraded):
    live = upgraded(nutanix())
    values = varied(nutanix(), {"gpufleet:nutanixClusters": {"c": {"pools": {"new": {"gpu": {"name": "Ampere 40"}}}}}})
    assert live.up(values).rolled == set() and machine_of(live, "new")["bootType"] == "uefi"


def test_the_chart_of_carens_autoscaler_is_deleted(released):
    live = released(nutanix())
    live.named("Cluster", "c")["metadata"]["annotations"]["caren.nutanix.com/cluster-uuid"] = "u"
    metadata = {"name": "cluster-autoscaler-u", "namespace": "elsewhere", "uid": "1"}
    live.items.append({"apiVersion": "a/v1", "kind": "HelmChartProxy", "metadata": metadata})
    assert "cluster-autoscaler-u" in live.up(nutanix()).one("Deletion").inputs["object"]


IMPORTED = {"prism": PRISM, "url": "https://images.invalid/ubuntu-2404.qcow2", "checksum": "ab" * 32}
BUILT = {"prism": PRISM, **NUTANIX_MACHINE, "image": None, "imageRef": "base", "build": {}, "liveChecks": False}


def images(**changes):
    return config(nutanixImages={"base": IMPORTED | changes, "built": varied(BUILT, BUILT)})


def image_names(result):
    return {
        each.request.name: each.inputs["name"]
        for each in result.resources
        if each.request.custom and "Image" in each.kind
    }


def test_an_image_and_what_is_built_from_it_keep_their_names_until_it_is_edited(released):
    live = released(images())
    stored = {name: outputs["image_name"] for name, outputs in live.outputs.items()}
    for _ in range(2):
        result = live.up(images())
        assert image_names(result) == stored and result.one("Image").request.retainOnDelete
    edited = live.up(images(checksum="cd" * 32))
    assert not edited.of("Image") and image_names(edited) == image_names(Management().up(images(checksum="cd" * 32)))


def template(**changes):
    return config(gcpTemplates={"t": {"gpu": {"type": "v100"}, "publicIp": True, "startupScript": "echo a", **changes}})


def ignores_metadata(result):
    (row,) = (each for urn, each in rows_of(result).items() if "instanceTemplate:" in urn)
    return row["options"].get("ignoreChanges") == ["metadata"]


def test_a_template_keeps_its_installer_until_the_user_edits_its_metadata(released):
    live = released(template())
    for _ in range(2):
        result = live.up(template())
        assert ignores_metadata(result) and "earlier driver installer" in str(kept_back(result))
    for edit in {"startupScript": "echo b"}, {"metadata": {"a": "b"}}, {"installDriver": False, "image": "nvidia"}:
        assert not ignores_metadata(live.run(template(**edit)))


@pytest.mark.parametrize("edit", [{"startupScript": "echo b"}, {"startupScript": None}, {"metadata": {"a": "b"}}])
def test_an_edit_to_a_templates_metadata_is_refused_in_the_run_that_upgrades(released, edit):
    with pytest.raises(FleetError, match="run once without that edit"):
        released(template()).up(template(**edit))


SHARED = "shared@acme-ml.iam.gserviceaccount.com"


def test_the_name_of_a_template_that_was_mended_is_never_used_for_its_old_content(upgraded):
    live = upgraded(gcp(serviceAccount=SHARED))
    apart = gcp(serviceAccount=SHARED, controlPlane={"serviceAccount": "plane@acme-ml.iam.gserviceaccount.com"})
    assert live.up(apart).rolled == {GPU, CPU, PLANE} and scopes(template_of(live, GPU)) == ["cloud-platform"]
    assert live.up(apart).rolled == set() == set(live.up(apart).warnings)


@pytest.mark.parametrize("cluster", [{}, {"serviceAccount": SHARED}], ids=["default", "shared"])
def test_a_pool_that_is_held_on_its_way_to_its_own_account_is_still_reported(released, cluster):
    live, own = released(gcp(**cluster)), {"serviceAccount": "mine@acme-ml.iam.gserviceaccount.com"}
    for _ in range(2):
        result = live.up(gcp(own | {"holdUpgrade": True}, **cluster))
        assert result.rolled == set() and any("c/gpu" in text and "CA key" in text for text in result.warnings)
        assert not [each for each in result.of("Deletion") if "/gpu/" in each.request.name]
    assert live.up(gcp(own, **cluster)).rolled == {GPU}
    assert not any("c/gpu" in text for text in live.up(gcp(own, **cluster)).warnings)


def test_an_old_node_that_outlasts_a_rollout_is_still_reported(upgraded):
    live = upgraded(gcp())
    (old,), live.finishes_rollouts = live.machines()[GPU], False
    live.up(gcp({"renew": "1"}))
    assert any(f"on {old}, any Pod" in text for text in live.up(gcp({"renew": "1"})).warnings)


@pytest.mark.parametrize("held_runs", [1, 2])
def test_a_zone_that_is_added_under_a_hold_does_not_roll_when_that_is_lifted(upgraded, held_runs):
    live, zones = upgraded(gcp()), {"zones": [A, B], "replicas": 2}
    for _ in range(held_runs):
        live.up(gcp(zones | {"holdUpgrade": True}))
    assert live.up(gcp(zones)).rolled == live.up(gcp(zones)).rolled == set()
    assert live.up(gcp(zones | {"renew": "1"})).rolled == {GPU, "c-gpu-b"}


def test_a_pool_with_no_node_and_no_template_is_not_taken_for_edited(released):
    live = released(values := gcp({"autoscaling": {"min": 0, "max": 2}}))
    live.remove_machine(*live.machines()[GPU])
    live.items = [
        each for each in live.items if each["kind"] != "GCPMachineTemplate" or GPU not in str(each["metadata"])
    ]
    live.up(values)
    assert "cloud-platform" not in scopes(template_of(live, GPU))


def test_a_hold_on_nutanix_keeps_an_edit_from_the_pool_with_all_that_was_kept_back(upgraded):
    live, edit = upgraded(nutanix()), {"taints": [{"key": "a", "effect": "NoExecute"}]}
    assert live.up(nutanix(edit | {"holdUpgrade": True})).rolled == set()
    result = live.up(nutanix())
    assert result.rolled == set() and "4 GiB" in str(kept_back(result))
    assert live.up(nutanix(edit)).rolled == {"c-gpu"} and machine_of(live, "gpu")["memorySize"] == "16Gi"


def test_carens_autoscaler_may_not_run_beside_ours():
    patch = {"kind": "NutanixClusterConfig", "merge": {"spec": {"addons": {"clusterAutoscaler": {}}}}}
    scaled = {"autoscaling": {"min": 1, "max": 3}}
    with pytest.raises(FleetError, match="two autoscalers"):
        Management().run(nutanix(scaled, patches=[patch]))
    assert Management().run(nutanix(scaled, patches=[patch], addons={"autoscaler": False})).of("Cluster")


def test_a_mark_does_not_depend_on_a_secret():
    def program(secret, **pool):
        commands = {"preKubeadmCommands": [pulumi.Output.secret(secret)]}
        patch = {"kind": "KubeadmConfigTemplate", "merge": {"spec": {"template": {"spec": commands}}}}
        place = {"project": "acme-ml", "region": "us-central1", "machine_defaults": {"image": IMAGE}}
        pools = {"cpu": {"zones": [A], "patches": [patch], **pool}}
        GcpCluster("c", {**place, "kubernetes_version": "v1.36.8", "live_checks": False, "pools": pools})

    def mark(secret):
        live = Management()
        for pool in {}, {"hold_upgrade": True, "machine_type": "n2-standard-8"}:
            for item in live.items:
                item["metadata"].get("annotations", {}).pop(MARK, None)
            with live.in_use():
                live.store(rows_of(mocks.run(functools.partial(program, secret, **pool))))
        return live.named("MachineDeployment", CPU)["metadata"]["annotations"][MARK]

    assert "digest" in mark("canary-1") and mark("canary-1") == mark("canary-2")


def test_a_run_that_only_renders_yaml_warns_that_it_keeps_nothing_back(released):
    (warning,) = released(gcp()).run(gcp() | {"kubernetes:renderYamlToDirectory": "out"}).warnings
    assert "could replace nodes" in warning


def test_an_installer_that_is_added_in_the_run_that_upgrades_is_refused(released):
    plain = {"installDriver": False, "image": "projects/acme-ml/global/images/ubuntu-2404", "startupScript": None}
    (live := released(template(**plain))).outputs["t"] = {"metadata": {}}
    with pytest.raises(FleetError, match="run once without that edit"):
        live.up(template(**plain | {"installDriver": True}))


def test_metadata_is_compared_as_the_provider_stores_it(released):
    live = released(values := template(overrides={"metadata": {"enable-oslogin": True}}))
    live.outputs["t"]["metadata"]["enable-oslogin"] = "true"
    assert ignores_metadata(live.up(values))


def test_stock_nodes_keep_running_and_new_ones_get_the_installer_and_the_renewed_key(released, monkeypatch):
    def stock(key):
        mirror = {"packageMirror": "https://packages.invalid/k8s", "packageSigningKey": str(key)}
        return gcp(machineDefaults={"image": None, "os": "ubuntu-24.04"}, **mirror)

    expired, renewed = (pysequoia.Cert.generate("packages", validity_seconds=seconds) for seconds in (1, 10**9))
    later = SimpleNamespace(now=lambda zone: datetime.now(zone) + timedelta(minutes=5))
    for module in "capi.packages", "migrations.changes":
        monkeypatch.setattr(f"gpufleet.{module}.datetime", later)
    live = released(stock(expired))
    with pytest.raises(FleetError, match="this key expired"):
        live.up(stock(expired))
    assert live.up(stock(renewed)).rolled == {PLANE}
    reference = live.named("MachineDeployment", GPU)["spec"]["template"]["spec"]["bootstrap"]["configRef"]
    files = str(live.named(reference["kind"], reference["name"])["spec"])
    assert "fetch_key_of_minor" in files and str(renewed).splitlines()[-3] in files
