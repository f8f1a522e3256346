"""Whether a node can have a driver, and what it then offers."""

import pytest
import yaml

from gpufleet.nvidia.cards import card_named
from gpufleet.nvidia.systems import system_named
from tests.samples import bodies, checked, gcp_cluster, nutanix_cluster, problems, valid

HINT = "capacity.cluster-autoscaler.kubernetes.io"
CHART = "addons.gpuOperator.version"
VALUES = "addons.gpuOperator.values"
ZONE = ["us-central1-b"]
MIG = {"gpu": {"type": "a100", "count": 2}, "sharing": {"migProfile": "3g.20gb"}}


def pool(**keys):
    return {"pools": {"gpu": keys}}


def chart(version=None, **values):
    return {"addons": {"gpuOperator": {"version": version, "values": values}}}


def image(system):
    return pool(image=f"capi-{system}-v1-36-8")


def found(changes):
    """Errors and warnings, as `path rule`."""
    report = checked(gcpClusters={"c": gcp_cluster(**changes)})[1]
    return tuple(
        {f"{path.removeprefix('gcpClusters.c.')} {rule}" for path, rule in problems(report, severity)}
        for severity in ("error", "warning")
    )


def values_of(changes):
    fleet = valid(gcpClusters={"c": gcp_cluster(**changes)})
    (proxy,) = (body for body in bodies(fleet, "HelmChartProxy") if body["spec"]["chartName"] == "gpu-operator")
    return yaml.safe_load(proxy["spec"]["valuesTemplate"])


@pytest.mark.parametrize(
    ("name", "system"),
    [
        ("cluster-api-ubuntu-2404-v1-36-8-1765", "ubuntu-24.04"),
        ("Ubuntu22.04_kube", "ubuntu-22.04"),
        ("k8s-noble-gpu", "ubuntu-24.04"),
        ("nkp-rocky-9.6-release-1.34.1", "rocky-9"),
        ("rockylinux-10-kube", "rocky-10"),
        ("flatcar-stable-4230", "flatcar"),
        ("ubuntu-kube-v1.36.8", None),
        ("cosmos-node", None),
    ],
)
def test_what_an_images_name_says(name, system):
    assert str(system_named(name)) == str(system)


@pytest.mark.parametrize(
    ("name", "profile", "counts"),
    [("Ampere 30", "1g.6gb", [4]), ("Ampere 100", "1g.10gb", [4, 7]), ("Hopper 100", "3g.40gb", [2])],
)
def test_prisms_names_have_mig_profiles(name, profile, counts):
    assert card_named(name).mig[profile] == counts


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"driver": {"version": "580.95.05-ubuntu24.04"}}, "driver.version driver"),
        ({"driver": {"version": "580.95.05-rhel9.6"}}, "driver.version driver"),
        (chart(driver={"version": "580.95.05-ubuntu22.04"}), f"{VALUES}.driver.version driver"),
        (pool(gpu={"type": "v100"}) | chart(driver={"version": "595.91.07"}), f"{VALUES}.driver.version driver"),
        ({"driver": {"repository": "https://registry.invalid/nvidia"}}, "driver.repository url"),
        ({"driver": {"repository": "registry.invalid/nvidia:580"}}, "driver.repository url"),
        (chart(driver={"repository": "oci://registry.invalid"}), f"{VALUES}.driver.repository url"),
        (pool(image="node", os="ubuntu-26.04"), "pools.gpu.os driver-image"),
        (pool(image="node", os="debian-12"), "pools.gpu.os driver-image"),
        (pool(image="node", os="plan9"), "pools.gpu.os os"),
        (pool(image="node", os="rocky-9") | {"driver": {"version": "580.65.06"}}, "pools.gpu.os driver-image"),
        (
            pool(gpu={"type": "v100"}) | chart(driver={"kernelModuleType": "open"}),
            f"{VALUES}.driver.kernelModuleType kernel-modules",
        ),
        (pool(gpu={"type": "b200"}, zones=ZONE) | chart("v24.9.2"), f"{CHART} kernel-modules"),
    ],
)
def test_what_cannot_work_is_refused(changes, problem):
    assert found(changes)[0] == {problem}


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        (image("ubuntu-2604"), "pools.gpu.image driver-image"),
        (image("ubuntu-2004"), "pools.gpu.image driver-image"),
        (image("flatcar"), "pools.gpu.image driver-image"),
        (pool(os="ubuntu-22.04"), "pools.gpu.os os"),
        (image("rocky-9") | chart("v25.10.1"), f"{CHART} chart-version"),
        ({"driver": {"version": "580"}}, "driver.version driver-image"),
        (chart(driver={"usePrecompiled": True}), "driver.version driver-image"),
        (pool(gpu={"type": "v100"}, machineType="n1-highcpu-4"), "pools.gpu.machineType node-memory"),
        (
            {"pools": {"old": {"gpu": {"type": "l4"}, "zones": ZONE, "image": "ubuntu-2204"}}}
            | chart(driver={"nvidiaDriverCRD": {"enabled": False}}),
            "pools.old.image os-mix",
        ),
    ],
)
def test_what_is_likely_to_fail_needs_allow(changes, problem):
    assert found(changes)[0] == {problem}
    errors, warnings = found(changes | {"machineDefaults": {"allow": [problem.split()[1]]}})
    assert not errors and problem in warnings


@pytest.mark.parametrize(
    "changes",
    [
        image("ubuntu-2604") | {"driver": {"version": "595.91.07"}},
        image("flatcar") | {"driver": {"source": "image"}},
        image("debian-12") | {"driver": {"repository": "registry.invalid:5000/nvidia"}},
        pool(image="capi-debian-12-v1-36-8", gpu=None),
        pool(image="node", os="Ubuntu 24.04"),
        chart(driver={"repository": "registry.invalid/nvidia", "version": "custom-build-3"}),
        chart(daemonsets={"tolerations": [{"key": "nvidia.com/gpu", "value": "present"}]}),
        chart("v26.3.3", toolkit={"version": "v1.20.0"}),
        {"pools": {"old": {"gpu": {"type": "l4"}, "zones": ZONE, "image": "ubuntu-2204"}}},
    ],
)
def test_what_works_draws_nothing(changes):
    assert found(changes) == (set(), set())


def test_a_system_that_cannot_be_told_names_os():
    assert found(pool(image="node")) == (set(), {"pools.gpu.os os"})


def test_a_login_in_the_repository_is_refused_and_never_shown():
    report = checked(gcpClusters={"c": gcp_cluster(driver={"repository": "me:hunter2@registry.invalid/nv"})})[1]
    assert report.failed and "hunter2" not in str(report.problems)


@pytest.mark.parametrize(
    ("changes", "path", "rule"),
    [
        (
            pool(gpu={"name": "GRID T4-1A", "mode": "vgpu"}) | {"driver": {"source": "image"}},
            "pools.gpu.gpu.name",
            "vgpu-profile",
        ),
        (
            pool(gpu={"name": "NVIDIA A16-2B", "mode": "vgpu"}) | {"driver": {"source": "none"}},
            "pools.gpu.gpu.name",
            "vgpu-profile",
        ),
        (pool(memoryGib=4), "pools.gpu.memoryGib", "node-memory"),
        (
            pool(gpu={"name": "NVIDIA A40-24Q", "mode": "vgpu"})
            | {"driver": {"repository": "registry.invalid", "version": "570.172.08-grid", "licenseCredentials": "vgpu"}}
            | chart("v25.3.4"),
            CHART,
            "chart-version",
        ),
    ],
)
def test_on_nutanix(changes, path, rule):
    credentials = {"prism": {"username": "a", "password": "b"}, "vgpu": {"token": "c"}}
    report = checked(nutanixClusters={"c": nutanix_cluster(**changes)}, credentials=credentials)[1]
    assert problems(report) == {(f"nutanixClusters.c.{path}", rule)}


def test_the_toolkit_reads_containerds_file_beside_the_users_own_variables():
    own, ours = (
        {"name": "CONTAINERD_SOCKET", "value": "/run/k.sock"},
        {"name": "RUNTIME_CONFIG_SOURCE", "value": "file"},
    )
    assert values_of({})["toolkit"]["env"] == [ours]
    assert values_of(chart(toolkit={"env": [own]}))["toolkit"]["env"] == [own, ours]
    assert f"{VALUES}.toolkit.env toolkit" in found(chart(toolkit={"env": [ours | {"value": "command"}]}))[1]


def test_other_ways_to_a_toolkit_that_stops_containerd_are_named():
    assert found(chart(toolkit={"version": "v1.19.0"}))[1] == {f"{VALUES}.toolkit.version toolkit"}
    assert found(chart("v26.3.3"))[1] == {f"{CHART} toolkit"}
    patches = [{"kind": "HelmChartProxy", "merge": {"spec": {"valuesTemplate": "{}"}}}]
    assert found({"patches": patches})[1] == {"patches[0].merge toolkit", "pools.gpu gpu-offer"}


def test_the_advice_for_a_system_with_no_image_suits_the_card():
    cluster = gcp_cluster(**pool(image="node", os="ubuntu-26.04", gpu={"type": "v100"}))
    (problem,) = (each for each in checked(gcpClusters={"c": cluster})[1].problems if each.severity == "error")
    assert "ubuntu-24.04" in problem.message and "595" not in problem.message


def plugin_config(**sharing):
    return chart(devicePlugin={"config": {"data": {"for-gpu": yaml.safe_dump({"version": "v1", "sharing": sharing})}}})


def slices(replicas, **more):
    return {"resources": [{"name": "nvidia.com/gpu", "replicas": replicas}], **more}


def hints(changes):
    cluster = gcp_cluster(**changes)
    cluster["pools"]["gpu"]["autoscaling"] = {"min": 0, "max": 2}
    annotations = bodies(valid(gcpClusters={"c": cluster}), "MachineDeployment")[0]["metadata"]["annotations"]
    return f"{annotations[f'{HINT}/gpu-count']} x {annotations[f'{HINT}/gpu-type']}"


@pytest.mark.parametrize(
    ("changes", "offer"),
    [
        (pool(**MIG), "4 x nvidia.com/gpu"),
        (pool(**MIG) | chart(mig={"strategy": "mixed"}), "4 x nvidia.com/mig-3g.20gb"),
        (pool(**MIG) | chart(migManager={"enabled": False}), "2 x nvidia.com/gpu"),
        (plugin_config(timeSlicing=slices(5)), "5 x nvidia.com/gpu"),
        (
            chart(
                devicePlugin={"config": {"data": {"whole": yaml.safe_dump({"sharing": {"timeSlicing": slices(4)}})}}}
            ),
            "4 x nvidia.com/gpu",
        ),
        (plugin_config(mps=slices(3)), "3 x nvidia.com/gpu"),
        (plugin_config(timeSlicing=slices(2, renameByDefault=True)), "2 x nvidia.com/gpu.shared"),
    ],
)
def test_hints_follow_the_charts_final_values(changes, offer):
    assert hints(changes) == offer


@pytest.mark.parametrize(
    "changes",
    [
        chart(devicePlugin={"enabled": False}),
        chart(devicePlugin={"config": {"create": False, "name": "mine"}}),
        chart(sandboxWorkloads={"enabled": True, "defaultWorkload": "vm-passthrough"}),
        pool(labels={"nvidia.com/device-plugin.config": "missing"}),
        pool(**MIG) | chart(mig={"strategy": "none"}),
        pool(**MIG) | chart(migManager={"config": {"name": "mine"}}),
        plugin_config(timeSlicing=slices(1)),
        chart(daemonsets={"tolerations": [{"key": "team", "operator": "Exists"}]}),
        pool(taints=[{"key": "team"}]) | chart(**{"node-feature-discovery": {"worker": {"tolerations": []}}}),
        chart(driver={"nvidiaDriverCRD": {"deployDefaultCR": False}}),
    ],
)
def test_where_the_offer_cannot_be_told_check_says_why(changes):
    assert found(changes) == (set(), {"pools.gpu gpu-offer"})


def test_a_new_slice_count_restarts_the_device_plugin_and_takes_no_config_from_a_node():
    before, after = (values_of(pool(sharing={"timeSlices": count}))["devicePlugin"] for count in (2, 3))
    assert before["env"] != after["env"]
    assert [
        yaml.safe_load(each["config"]["data"]["for-gpu"])["sharing"]["timeSlicing"] for each in (before, after)
    ] == [
        slices(2),
        slices(3),
    ]
