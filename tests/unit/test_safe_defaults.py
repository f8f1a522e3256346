"""What a cluster gets if its file says nothing, and the versions and keys with which it could not come up."""

from datetime import UTC, datetime, timedelta

import pysequoia
import pytest

from gpufleet.pins import pins
from tests.samples import CLUSTERS, GCP, NUTANIX, bodies, caren_config, checked, cluster, reported

SCALED = {"pools": {"gpu": {"autoscaling": {"min": 0, "max": 2}}}}
STOCK = {"machineDefaults": {"image": None, "os": "ubuntu-24.04"}}


def on(version, section=GCP):
    return {
        "kubernetesVersion": version,
        "machineDefaults": {"image": "ubuntu-2404" + f"-{version}" * (section != GCP)},
    }


def test_a_control_plane_on_google_cloud_survives_a_machine_and_a_year():
    fleet = cluster(GCP)
    (plane,) = (body["spec"] for body in bodies(fleet, "KubeadmControlPlane"))
    assert (plane["replicas"], plane["rollout"]["before"]["certificatesExpiryDays"]) == (3, 60)
    selectors = [str(body["spec"]["selector"]) for body in bodies(fleet, "MachineHealthCheck")]
    assert ["control-plane" in each for each in selectors] == [True, False]


def test_a_control_plane_on_nutanix_survives_a_machine_and_a_year():
    fleet = cluster(NUTANIX)
    topology = bodies(fleet, "Cluster")[0]["spec"]["topology"]
    assert caren_config(fleet)["controlPlane"]["autoRenewCertificates"] == {"daysBeforeExpiry": 60}
    assert topology["controlPlane"]["replicas"] == 3
    for machines in topology["controlPlane"], *topology["workers"]["machineDeployments"]:
        assert machines["healthCheck"]["checks"]["unhealthyNodeConditions"]


@pytest.mark.parametrize("section", CLUSTERS)
def test_the_autoscaler_leaves_a_node_alone_while_any_of_its_gpus_is_in_use(section):
    (container,) = bodies(cluster(section, **SCALED), "Deployment")[0]["spec"]["template"]["spec"]["containers"]
    assert "--scale-down-gpu-utilization-threshold=0" in container["command"]


def test_the_pinned_version_is_supported_and_has_every_add_on():
    minor = int(pins().kubernetes_version.split(".")[1])
    assert pins().kubernetes_releases[minor].end_of_life > pins().as_of + timedelta(days=120)
    assert all(release.runs(minor) for release in pins().cluster_api_releases.values())
    for each in minor, 37:
        assert reported(GCP, on(f"v1.{each}.1") | SCALED, "warning") == set()


@pytest.mark.parametrize("section", CLUSTERS)
def test_a_version_that_gets_no_more_fixes_draws_a_warning(section):
    assert reported(section, on("v1.34.3", section), "warning") == {("kubernetesVersion", "version")}
    assert reported(section, on("v1.35.3", section), "warning") == set()


def test_nutanix_is_held_to_what_its_cluster_api_runs():
    assert reported(NUTANIX, on("v1.37.1", NUTANIX), "warning") == {("kubernetesVersion", "version")}


@pytest.mark.parametrize(
    ("version", "severity"), [("v1.34.30", "error"), ("v1.36.80", "error"), ("v1.36.9", "warning")]
)
def test_a_patch_release_that_does_not_exist(version, severity):
    assert ("kubernetesVersion", "unreleased-version") in reported(
        GCP, STOCK | {"kubernetesVersion": version}, severity
    )


def test_a_driver_that_does_not_build_on_the_stock_kernel_is_refused():
    old = {"driver": {"version": "570.133.20"}}
    assert reported(GCP, STOCK | old) == {("driver.version", "driver-kernel")}
    assert reported(GCP, old) == set()


def test_the_first_machine_waits_long_enough_for_its_load_balancer():
    spec = bodies(cluster(GCP), "KubeadmControlPlane")[0]["spec"]["kubeadmConfigSpec"]
    assert spec["initConfiguration"]["timeouts"] == spec["joinConfiguration"]["timeouts"]
    assert spec["initConfiguration"]["timeouts"]["kubernetesAPICallSeconds"] == 1200


@pytest.mark.parametrize(("days", "severity"), [(0, "error"), (30, "warning"), (300, None)])
def test_a_signing_key_that_expires(days, severity, monkeypatch):
    key = pysequoia.Cert.generate("packages", validity_seconds=days * 86400 + 1)
    later = datetime.now(UTC) + timedelta(minutes=5)
    monkeypatch.setattr("gpufleet.capi.packages.datetime", type("Clock", (), {"now": lambda zone: later}))
    keys = STOCK | {"packageMirror": "https://packages.invalid/k8s", "packageSigningKey": str(key)}
    assert reported(GCP, keys, severity or "warning") == ({("packageSigningKey", "packages")} if severity else set())


def test_a_calico_chart_that_lacks_its_crds_is_refused():
    assert {path for path, _ in reported(GCP, {"addons": {"cni": {"version": "v3.32.1"}}})} == {"addons.cni.version"}


def test_a_chart_that_could_block_every_job_draws_a_warning():
    def warned(chart, pools):
        keys = {"addons": {"charts": {"kueue": {"repoUrl": "oci://charts.invalid", **chart}}}, "pools": pools}
        return bool(reported(GCP, keys, "warning"))

    untainted = {"cpu": {"zones": ["us-central1-a"]}}
    assert warned({"version": "0.14.2"}, {}) and warned({"version": "0.16.0"}, untainted)
    assert warned({"version": "0.14.2", "values": {"tolerations": []}}, {})
    assert not warned({"version": "0.14.2"}, untainted)
    assert not warned(
        {"version": "0.14.2", "values": {"controllerManager": {"tolerations": [{"operator": "Exists"}]}}}, {}
    )


@pytest.mark.parametrize("section", CLUSTERS)
def test_the_hint_for_a_rule_about_the_whole_cluster_says_where_allow_goes(section):
    keys = on("v1.34.30", section)
    (error,) = (
        each for each in checked(**{section: {"c": CLUSTERS[section](**keys)}})[1].problems if each.severity == "error"
    )
    assert error.message.endswith(f"set `allow: [unreleased-version]` in {section}.c.controlPlane")
    assert reported(section, keys | {"controlPlane": {"allow": ["unreleased-version"]}}) == set()
