"""What an edit to a live cluster may do to its running nodes and Pods, on both clouds."""

import functools
import json
from unittest import mock

import pytest

from gpufleet import FleetError
from gpufleet.capi.addons import values_of
from gpufleet.capi.scaling import MAX_SIZE
from gpufleet.management.apply.declare import DeclaredCluster
from gpufleet.nutanix.cluster.label_rules import from_config_map
from gpufleet.steward import names
from gpufleet.values.trees import value_at
from tests.management import Management
from tests.releases import FORMAT_3, check_out, declared_by
from tests.samples import IMAGE, config, gcp_cluster, nutanix_cluster, varied

A, B = "us-central1-a", "us-central1-b"
NEWER = {"driver": {"version": "595.91.07"}}
UNPROTECTED = {"deletionProtection": False}


def gcp(gpu=None, **changes):
    pools = {"gpu": gpu or {}, "cpu": {"zones": [A]}}
    return config(gcpClusters={"c": varied(gcp_cluster(pools=pools), changes)})


def nutanix(gpu=None, **changes):
    return config(nutanixClusters={"c": varied(nutanix_cluster(pools={"gpu": gpu or {}, "cpu": {}}), changes)})


@pytest.fixture(params=[gcp, nutanix])
def cloud(request):
    return request.param


def running(values):
    (live := Management()).up(values)
    return live


def pool_of(live):
    """Returns the metadata that the GPU pool gives its Machines."""
    if deployment := live.named("MachineDeployment", "c-gpu-a"):
        return deployment["spec"]["template"]["metadata"]
    pools = live.named("Cluster", "c")["spec"]["topology"]["workers"]["machineDeployments"]
    return next(pool["metadata"] for pool in pools if pool["name"] == "gpu")


def settings_of(live):
    return json.loads(value_at(pool_of(live), "annotations", {}).get(names.NODE_SETTINGS, "{}"))


def gpu_node(live):
    return next(name for of_set, found in live.machines().items() if "gpu" in of_set for name in found)


def run_pod(live, name, job=None):
    metadata = {"namespace": "ml", "name": name, "labels": {names.JOB: job} if job else {}}
    container = {"resources": {"limits": {"nvidia.com/gpu": "1"}}}
    live.pods.append({"metadata": metadata, "spec": {"nodeName": gpu_node(live), "containers": [container]}})


def labels_of_new_nodes(live):
    if deployment := live.named("MachineDeployment", "c-gpu-a"):
        reference = deployment["spec"]["template"]["spec"]["bootstrap"]["configRef"]
        return str(live.named(reference["kind"], reference["name"])["spec"])
    labels = from_config_map(live.named("ConfigMap", "c-node-labels"))["gpu"].labels
    return ",".join(f"{key}={value}" for key, value in labels.items())


@pytest.mark.parametrize(
    ("pool", "waits", "limit"),
    [
        ({}, True, 0),
        ({"rollout": {"drainTimeoutSeconds": 600}}, True, 600),
        ({"rollout": {"waitForJobs": False}}, False, 1800),
        ({"provisioning": "spot"}, False, 120),
        ({"provisioning": "spot", "rollout": {"waitForJobs": True}}, True, 0),
    ],
)
def test_a_drain_waits_for_jobs_with_no_limit_but_the_users(pool, waits, limit):
    machine = running(gcp(pool)).named("MachineDeployment", "c-gpu-a")["spec"]["template"]
    assert (names.WAITS_FOR_JOBS in machine["metadata"]["labels"]) == waits
    assert machine["spec"]["deletion"]["nodeDrainTimeoutSeconds"] == limit


def test_the_preview_names_the_pods_on_the_nodes_that_go(cloud):
    live, edit = running(cloud()), {"kubelet": {"maxPods": 50}}
    run_pod(live, "train-0", job="train")
    run_pod(live, "serve-0")
    said = " ".join(live.run(cloud(edit)).notes)
    assert "a node waits for ml/train-0 of Job train to end; the drain evicts ml/serve-0" in said
    assert "ml/" not in " ".join(live.run(cloud({"replicas": 2})).notes)
    live.pods = None
    assert "the Pods on its nodes are not known" in " ".join(live.run(cloud(edit)).notes)


def test_labels_and_taints_come_and_go_with_no_roll(cloud):
    live = running(cloud())
    assert live.up(cloud({"labels": {"a.io/team": "ml"}, "taints": [{"key": "team"}]})).rolled == set()
    assert settings_of(live)["taints"]["team:NoSchedule"] == "" and "team=ml" in labels_of_new_nodes(live)
    for _ in range(2):
        assert live.up(cloud()).rolled == set()
        assert settings_of(live)["taints"]["team:NoSchedule"] is None and "team=ml" not in labels_of_new_nodes(live)


def test_a_taint_that_evicts_is_given_by_a_roll(cloud):
    live = running(cloud())
    assert live.up(cloud({"taints": [{"key": "team", "effect": "NoExecute"}]})).rolled
    assert "team" not in str(settings_of(live))


def test_a_label_reaches_a_held_pool():
    live = running(gcp())
    assert (
        live.up(gcp({"holdUpgrade": True, "labels": {"a.io/team": "ml"}, "machineType": "g2-standard-8"})).rolled
        == set()
    )
    assert settings_of(live)["labels"]["a.io/team"] == "ml" and "team=ml" in labels_of_new_nodes(live)


def test_a_further_registry_that_needs_no_login_rolls_nothing():
    first, second = ({"url": f"{region}-docker.pkg.dev"} for region in ("us-central1", "europe-west4"))
    assert running(gcp(registries=[first])).up(gcp(registries=[first, second])).rolled == set()


def test_a_protected_cluster_keeps_a_pool_that_has_nodes(cloud):
    live = running(cloud())
    with pytest.raises(FleetError, match=r"delete the pool cpu and its 1 node.*`replicas: 0`.*\[protected\]"):
        live.up(cloud(pools={"cpu": None}))
    assert live.run(cloud(pools={"cpu": None}, **UNPROTECTED)).of("Cluster")
    live.remove_machine(*next(found for name, found in live.machines().items() if "cpu" in name))
    assert live.run(cloud(pools={"cpu": None})).of("Cluster")


def test_a_pool_that_leaves_the_file_stays_empty_with_its_driver_while_a_job_runs():
    live, without = running(gcp()), gcp(pools={"gpu": None}, **UNPROTECTED)
    run_pod(live, "train-0", job="train")
    live.up(without)
    assert live.named("MachineDeployment", "c-gpu-a")["spec"]["replicas"] == 0
    assert live.named("HelmChartProxy", "c-gpu-operator")
    live.pods.clear()
    live.up(without)
    assert not live.named("MachineDeployment", "c-gpu-a") and not live.named("HelmChartProxy", "c-gpu-operator")


def test_a_job_on_a_pool_that_leaves_keeps_its_operator_and_its_plugins_config():
    live, other = running(gcp()), {"pools": {"gpu": None, "new": {"gpu": {"type": "l4"}, "zones": [A]}}, **UNPROTECTED}
    run_pod(live, "train-0", job="train")
    with pytest.raises(FleetError, match=r"\[disruption\]"):
        live.run(gcp(**other, addons={"gpuOperator": {"repoUrl": "oci://mirror.invalid"}}))
    live.up(gcp(**other))
    assert "for-gpu" in values_of(live.named("HelmChartProxy", "c-gpu-operator"))["devicePlugin"]["config"]["data"]


@pytest.mark.parametrize(
    ("cloud", "edit", "words"),
    [
        (gcp, {"addons": {"cni": {"enabled": False}}}, "every Pod its network"),
        (gcp, {"addons": {"cni": {"repoUrl": "oci://mirror.invalid"}}}, "first uninstalls the release"),
        (gcp, {"addons": {"gpuOperator": {"enabled": False}}}, "every GPU Pod its driver"),
        (nutanix, {"addons": {"gpuOperator": {"repoUrl": "oci://mirror.invalid"}}}, "every GPU Pod its driver"),
        (gcp, {"driver": {"source": "image"}}, "running nodes would lose theirs at once"),
    ],
)
def test_what_would_fail_running_pods_at_once_is_refused_until_it_is_allowed(cloud, edit, words):
    live = running(cloud())
    with pytest.raises(FleetError, match=rf"{words}.*\[disruption\]"):
        live.run(cloud(**edit))
    assert any(words in warning for warning in live.run(cloud(**edit, allow=["disruption"])).warnings)


def own_drivers(live):
    return str(values_of(live.named("HelmChartProxy", "c-gpu-operator")).get("extraObjects"))


def test_a_hold_keeps_the_driver_for_as_long_as_a_node_may_have_it(cloud):
    live = running(cloud())
    for _ in range(2):
        assert live.up(cloud({"holdUpgrade": True}, **NEWER)).rolled == set()
        assert "gpufleet/driver=580.178.04" in labels_of_new_nodes(live) and "580.178.04" in own_drivers(live)
    assert live.up(cloud(**NEWER)).rolled == set()
    assert "gpufleet/driver" not in labels_of_new_nodes(live) and "580.178.04" in own_drivers(live)


def test_a_pools_own_driver_reaches_no_running_node(cloud):
    live = running(cloud())
    assert live.up(cloud(NEWER)).rolled == set()
    assert "gpufleet/driver=595.91.07" in labels_of_new_nodes(live) and "driver" not in str(settings_of(live))
    if cloud is nutanix:
        rule = from_config_map(live.named("ConfigMap", "c-node-labels"))["gpu"]
        assert "gpufleet/driver" not in rule.pinned[gpu_node(live)]


def test_on_nutanix_a_new_mig_layout_rolls_and_the_old_nodes_keep_theirs():
    def split(profile):
        return nutanix({"gpu": {"name": "Ampere 100"}, "sharing": {"migProfile": profile}})

    live = running(split("1g.5gb"))
    old, live.finishes_rollouts = gpu_node(live), False
    for _ in range(2):
        live.up(split("2g.10gb"))
        rule = from_config_map(live.named("ConfigMap", "c-node-labels"))["gpu"]
        assert len(live.machines()["c-gpu"]) == 2 and list(rule.pinned) == [old]
        assert [rule.following(node)["nvidia.com/mig.config"] for node in (old, None)] == ["all-1g.5gb", "all-2g.10gb"]


def test_on_nutanix_the_nodes_that_go_without_a_label_of_nvidias_are_named_until_they_are_replaced():
    live, edit = running(nutanix()), nutanix({"labels": {"nvidia.com/gpu.deploy.dcgm": "false"}})
    for _ in range(2):
        assert any(f"gpufleet replace {gpu_node(live)}" in note for note in live.up(edit).notes)
    live.remove_machine(gpu_node(live))
    live.reconcile()
    assert "gpufleet replace" not in str(live.up(edit).notes)


def test_on_nutanix_a_pool_can_replace_a_node_from_the_moment_that_it_is_held():
    assert "ControlPlaneVersionSkew" in str(pool_of(running(nutanix()))["annotations"])


def test_on_nutanix_a_further_upgrade_names_the_node_that_still_waits_for_a_job():
    live = running(nutanix())
    waiting = live.named("Machine", gpu_node(live))
    waiting["spec"]["version"], waiting["metadata"]["deletionTimestamp"] = "v1.35.5", "2026-01-01T00:00:00Z"
    with pytest.raises(FleetError, match=rf"{gpu_node(live)} still runs v1.35.5.*\[version\]"):
        live.run(nutanix(kubernetesVersion="v1.36.9", machineDefaults={"image": "ubuntu-2404-kube-v1.36.9"}))


def test_a_zone_holds_a_shrink_back_only_if_it_takes_over_from_the_one_that_shrinks():
    def waits_for(live, sizes):
        with mock.patch.object(DeclaredCluster, "_once", autospec=True, side_effect=DeclaredCluster._once) as gate:
            live.up(gcp({"zones": [A, B], "zoneSizes": dict(zip((A, B), sizes, strict=True))}))
        return gate.called

    live = running(gcp({"zones": [A, B], "replicas": 4}))
    assert not waits_for(live, (2, 1))
    assert waits_for(live, (1, 2))
    # The run timed out before the first zone shrank.
    live.named("MachineDeployment", "c-gpu-a")["spec"]["replicas"] = 2
    assert waits_for(live, (1, 2))


def test_a_hold_on_nutanix_keeps_the_machine_and_refuses_what_it_cannot_keep():
    live, edit = running(nutanix()), {"memoryGib": 64}
    assert live.up(nutanix(edit | {"holdUpgrade": True})).rolled == set()
    with pytest.raises(FleetError, match=r"CAREN would replace this pool's nodes too.*\[hold\]"):
        live.up(nutanix({"holdUpgrade": True}, proxy={"https": "http://proxy.invalid:3128"}))
    assert live.up(nutanix(edit)).rolled == {"c-gpu"}


def test_on_nutanix_a_maximum_falls_no_further_than_the_pools_size():
    live = running(nutanix({"autoscaling": {"min": 0, "max": 4}}))
    machine = live.named("Machine", gpu_node(live))
    live.items += [varied(machine, {"metadata": {"name": f"more-{index}"}}) for index in range(2)]
    live.up(lower := nutanix({"autoscaling": {"min": 0, "max": 1}}))
    assert pool_of(live)["annotations"][MAX_SIZE] == "3"
    for index in range(2):
        live.remove_machine(f"more-{index}")
    live.up(lower)
    assert pool_of(live)["annotations"][MAX_SIZE] == "1"


def test_no_pool_takes_a_version_that_its_control_plane_does_not_run():
    live = running(gcp())
    upgrade = gcp(kubernetesVersion="v1.37.1", machineDefaults={"image": IMAGE.replace("1-36-8", "1-37-1")})
    live.finishes_upgrades = False
    assert live.up(upgrade).rolled == {"c-control-plane"}
    assert live.up(upgrade).rolled == {"c-gpu-a", "c-cpu-a"}


@pytest.fixture(scope="module")
def of_format_3(tmp_path_factory):
    code = check_out(FORMAT_3, tmp_path_factory.mktemp("release"))
    rows = functools.cache(lambda text: declared_by(FORMAT_3, code, json.loads(text)))
    return lambda values: Management(rows(json.dumps(values)))


@pytest.mark.parametrize(
    "values",
    [
        gcp({"labels": {"a": "b"}, "taints": [{"key": "a"}]}, registries=[{"url": "gcr.io"}]),
        gcp({"gpu": {"type": "a100"}, "sharing": {"migProfile": "1g.5gb"}}),
        gcp({"sharing": {"mps": 2}, "holdUpgrade": True}),
        nutanix({"gpu": {"name": "Ampere 100"}, "sharing": {"migProfile": "1g.5gb"}, "taints": [{"key": "a"}]}),
    ],
    ids=["labels", "mig", "held", "nutanix"],
)
def test_a_cluster_of_format_3_comes_to_wait_for_jobs_and_takes_a_label_with_no_roll(of_format_3, values):
    live = of_format_3(values)
    assert live.up(values).rolled == live.up(values).rolled == set()
    assert names.WAITS_FOR_JOBS in pool_of(live)["labels"] and live.named("Deployment", "c-node-steward")
    section = next(key for key in values if key.endswith("Clusters"))
    labelled = varied(values, {section: {"c": {"pools": {"gpu": {"labels": {"a.io/team": "ml"}}}}}})
    assert live.up(labelled).rolled == set() and "team=ml" in labels_of_new_nodes(live)


def group(**template):
    groups = {"g": {"templateRef": "t", "zones": [A, B]}}
    return config(gcpTemplates={"t": {"gpu": {"type": "l4"}, **template}}, gcpGroups=groups)


def test_a_templates_labels_reach_a_groups_vms_and_any_other_edit_recreates_them():
    live = running(group())

    def action(**template):
        return live.up(group(**template)).one("RegionInstanceGroupManager").inputs["updatePolicy"]["minimalAction"]

    assert action(labels={"a": "b"}) == action(labels={"a": "b"}) == "REFRESH"
    assert action(labels={"a": "c"}, startupScript="echo a") == "REPLACE"
