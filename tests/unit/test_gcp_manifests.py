import jinja2
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.capi.scaling import split_over_zones
from gpufleet.checks.report import Report
from gpufleet.machines.sizes import Size
from tests.samples import IMAGE, bodies, gcp_cluster, valid

A, B = "us-central1-a", "us-central1-b"
HINT = "capacity.cluster-autoscaler.kubernetes.io"


def with_pool(cluster=None, **pool):
    return valid(gcpClusters={"train": gcp_cluster(**(cluster or {}), pools={"gpu": pool})})


def template_names(fleet):
    return {item.name for item in fleet.clusters[0].objects if item.is_template}


def operator_values(fleet):
    (chart,) = (body for body in bodies(fleet, "HelmChartProxy") if body["spec"]["chartName"] == "gpu-operator")
    return yaml.safe_load(chart["spec"]["valuesTemplate"])


def test_each_zone_gets_a_deployment_and_its_own_accelerator_url():
    fleet = with_pool(gpu={"type": "t4", "count": 2}, zones=[B, A], replicas=3, provisioning="preemptible")
    specs = [body["spec"]["template"]["spec"] for body in bodies(fleet, "GCPMachineTemplate")[1:]]
    assert specs == [
        {
            "instanceType": "n1-standard-8",
            "image": IMAGE,
            "rootDeviceType": "pd-balanced",
            "rootDeviceSize": 100,
            "onHostMaintenance": "Terminate",
            "preemptible": True,
            "serviceAccounts": {
                "email": "default",
                "scopes": [
                    f"https://www.googleapis.com/auth/{scope}" for scope in ("logging.write", "monitoring.write")
                ],
            },
            "guestAccelerators": [
                {"type": f"projects/acme-ml/zones/{zone}/acceleratorTypes/nvidia-tesla-t4", "count": 2}
            ],
        }
        for zone in (A, B)
    ]
    deployments = [body["spec"] for body in bodies(fleet, "MachineDeployment")]
    assert [(spec["template"]["spec"]["failureDomain"], spec["replicas"]) for spec in deployments] == [(A, 2), (B, 1)]


@given(st.integers(0, 50), st.integers(0, 50), st.integers(1, 4))
def test_bounds_are_totals_split_evenly(fewest, extra, zone_count):
    size = Size(fewest, max(fewest + extra, zone_count), autoscaled=True)
    shares = split_over_zones(size, "abcd"[:zone_count], {}, Report().root).values()
    assert (sum(share.min for share in shares), sum(share.max for share in shares)) == (size.min, size.max)
    assert all(share.min <= share.max for share in shares)
    assert max(share.max for share in shares) - min(share.max for share in shares) <= 1


def test_zone_sizes_replace_the_even_split():
    fleet = with_pool(zones=None, zoneSizes={A: 1, B: 5}, autoscaling={"min": 4, "max": 6})
    assert fleet.entries[0].plan.pools[0].sizes == {A: Size(1, 1, True), B: Size(3, 5, True)}


@pytest.mark.parametrize(
    ("edit", "rotated"),
    [
        ({"replicas": 9}, 0),
        ({"autoscaling": {"min": 0, "max": 2}}, 0),
        ({"rollout": {"maxSurge": 0}}, 0),
        ({"labels": {"node-role.kubernetes.io/gpu": ""}}, 0),
        ({"machineType": "G2-Standard-4", "gpu": {"type": "NVIDIA L4", "count": "1"}}, 0),
        ({"shieldedVm": {"secureBoot": False, "vtpm": True}, "localSsds": 0, "taints": []}, 0),
        ({"taints": [{"key": "nvidia.com/gpu", "value": "present"}]}, 0),
        ({"image": "capi-ubuntu-2404-v1-36-8"}, 0),
        ({"gpu": {"count": 2}}, 1),
        ({"labels": {"team": "ml"}}, 0),
        ({"labels": {"nvidia.com/gpu.deploy.dcgm": "false"}}, 1),
        ({"taints": [{"key": "team"}]}, 0),
        ({"taints": [{"key": "team", "effect": "NoExecute"}]}, 1),
        ({"sharing": {"timeSlices": 2}}, 0),
        (
            {
                "patches": [
                    {
                        "kind": "GCPMachineTemplate",
                        "merge": {"spec": {"template": {"spec": {"ipForwarding": "Disabled"}}}},
                    }
                ]
            },
            1,
        ),
        ({"gpu": {"type": "a100"}}, 2),
    ],
)
def test_a_template_is_renamed_only_when_its_machines_must_change(edit, rotated):
    assert len(template_names(with_pool(**edit)) - template_names(with_pool())) == rotated


def test_an_autoscaled_pool_has_hints_and_no_replicas():
    fleet = with_pool(
        gpu={"type": "a100", "count": 2},
        autoscaling={"min": 0, "max": 3},
        sharing={"migProfile": "2g.10gb", "timeSlices": 2},
        labels={"team": "ml", "node-role.kubernetes.io/gpu": ""},
        taints=[{"key": "team"}],
    )
    (deployment,) = bodies(fleet, "MachineDeployment")
    assert "replicas" not in deployment["spec"]
    hints = {
        key.removeprefix(f"{HINT}/"): value
        for key, value in deployment["metadata"]["annotations"].items()
        if HINT in key
    }
    labels = dict(pair.split("=") for pair in hints.pop("labels").split(","))
    assert hints == {
        "cpu": "24",
        "memory": "174080Mi",
        "ephemeral-disk": "100Gi",
        "gpu-count": "12",
        "gpu-type": "nvidia.com/gpu",
        "taints": "nvidia.com/gpu=present:NoSchedule,team=:NoSchedule",
    }
    registration = bodies(fleet, "KubeadmConfigTemplate")[0]["spec"]["template"]["spec"]["joinConfiguration"]
    by_kubelet = dict(
        pair.split("=") for pair in registration["nodeRegistration"]["kubeletExtraArgs"][1]["value"].split(",")
    )
    assert by_kubelet == {
        "cluster-api/accelerator": "nvidia-tesla-a100",
        "nvidia.com/device-plugin.config": "for-gpu",
        "nvidia.com/mig.config": "all-2g.10gb",
        "team": "ml",
    }
    assert by_kubelet.items() < labels.items()
    assert "node-role.kubernetes.io/gpu" in labels.keys() & deployment["spec"]["template"]["metadata"]["labels"].keys()
    assert bodies(fleet, "Deployment")[0]["spec"]["template"]["spec"]["containers"][0]["image"].endswith(":v1.36.1")


def test_a_spot_pool_is_repaired_however_many_nodes_are_lost_and_has_a_short_drain():
    fleet = with_pool(provisioning="Spot")
    assert bodies(fleet, "MachineHealthCheck")[-1]["spec"]["remediation"]["triggerIf"] == {
        "unhealthyLessThanOrEqualTo": "100%"
    }
    assert (
        bodies(fleet, "MachineDeployment")[0]["spec"]["template"]["spec"]["deletion"]["nodeDrainTimeoutSeconds"] == 120
    )


def test_no_pool_edit_changes_what_the_driver_daemonset_runs():
    before = operator_values(with_pool())
    after = operator_values(with_pool(gpu={"type": "v100"}, taints=[{"key": "team"}], sharing={"timeSlices": 3}))
    assert after.pop("devicePlugin") != before.pop("devicePlugin")
    assert after == before
    assert before["driver"]["version"].startswith("580.") and before["nfd"] == {"enabled": True}


def test_the_driver_can_come_from_the_image_and_values_can_be_merged_in():
    cluster = {"driver": {"source": "image"}, "addons": {"gpuOperator": {"values": {"toolkit": {"version": "1e3"}}}}}
    values = operator_values(with_pool(cluster))
    assert (values["driver"], values["toolkit"]["version"]) == ({"enabled": False}, "1e3")


def test_every_addon_has_an_off_switch():
    addons = {
        name: {"enabled": False}
        for name in ("cloudController", "cni", "gpuOperator", "gpuHealth", "metadataGuard", "autoscaler")
    }
    fleet = with_pool({"addons": addons}, autoscaling={"min": 0, "max": 1})
    programs = ("HelmChartProxy", "ClusterResourceSet", "Deployment")
    assert [item.name for item in fleet.clusters[0].objects if item.kind in programs] == ["train-node-steward"]


@given(st.text(alphabet="{}%#-\n '\"ab", max_size=12))
def test_text_patched_into_cloud_init_stays_text(text):
    merge = {"spec": {"template": {"spec": {"preKubeadmCommands": [f"{text}."]}}}}
    fleet = with_pool(patches=[{"kind": "KubeadmConfigTemplate", "merge": merge}])
    (command,) = bodies(fleet, "KubeadmConfigTemplate")[0]["spec"]["template"]["spec"]["preKubeadmCommands"]
    assert jinja2.Template(command, trim_blocks=True).render() == f"{text}."
