"""Live checks, through Google's own client, against the simulated Compute API."""

import re
import threading

import pytest

import gpufleet
from gpufleet.checks.report import Report
from sandbox.compute import hardware
from sandbox.web import Response, Server
from tests import mocks
from tests.samples import checked, config, gcp_cluster, valid

A = "us-central1-a"
BOOT_DISK = {"boot": True, "initializeParams": {"diskType": "pd-balanced", "diskSizeGb": "50"}}


def live(**sections):
    fleet, report = checked(**sections)
    assert not report.failed
    fleet.check_live(report := Report())
    return [str(problem) for problem in report.problems]


def cluster(**pool):
    return {"gcpClusters": {"train": gcp_cluster(controlPlane={"replicas": 1}, pools={"gpu": pool})}}


def group(template, **keys):
    template = {"project": "acme-ml", **template}
    return {
        "gcpTemplates": {"t": template},
        "gcpGroups": {"g": {"templateRef": "t", "zones": [A], "liveChecks": True, **keys}},
    }


def run_l4(project, name):
    vm = {
        "name": name,
        "machineType": "g2-standard-4",
        "guestAccelerators": [{"acceleratorType": f"zones/{A}/acceleratorTypes/nvidia-l4", "acceleratorCount": 1}],
        "scheduling": {"onHostMaintenance": "TERMINATE"},
        "disks": [{"boot": True, "initializeParams": {"diskType": "pd-ssd"}}],
        "networkInterfaces": [],
    }
    project.insert(f"zones/{A}/instances", vm)


@pytest.mark.parametrize(
    ("sections", "expected"),
    [
        (cluster(), None),
        (group({"gpu": {"type": "v100"}}), None),
        (cluster(gpu={"type": "a100-80gb"}, zones=["us-central1-b"]), "no a2-ultragpu-1g in us-central1-b"),
        (cluster(gpu={"type": "p4"}), "no nvidia-tesla-p4 in us-central1-a"),
        (cluster(image="node-v1-36-8"), "images/node-v1-36-8 does not exist"),
        (cluster(bootDisk={"sizeGib": 10}), "needs 20 GiB"),
        (group({"gpu": {"type": "l4"}, "reservation": "ours"}), "no reservation ours"),
    ],
)
def test_what_the_stack_names_must_exist(project, sections, expected):
    errors = [problem for problem in live(**sections) if problem.startswith("error")]
    assert [expected in error for error in errors] == ([True] if expected else [])


def test_quota_covers_the_whole_stack_and_names_the_shortfall(project):
    project.quota = {"NVIDIA_L4_GPUS": 4}
    (problem,) = live(**cluster(autoscaling={"min": 1, "max": 4}), **group({"gpu": {"type": "l4"}}, replicas=2))
    assert problem.startswith("warning") and "NVIDIA_L4_GPUS in us-central1 is 2 short" in problem
    project.quota = {"GPUS_ALL_REGIONS": 0}
    (problem,) = live(**cluster())
    assert problem.startswith("error") and "GPUS_ALL_REGIONS in project acme-ml is 1 short" in problem


def test_our_own_vms_are_not_counted_twice_but_others_are_counted(project):
    project.quota = {"NVIDIA_L4_GPUS": 2}
    run_l4(project, "train-gpu-a-x7k2p-9bq4z")
    run_l4(project, "someone-elses")
    assert live(**cluster()) == []
    assert "other VMs use 1" in live(**cluster(replicas=2))[0]


def test_spot_spends_preemptible_quota_if_there_is_any(project):
    project.quota = {"NVIDIA_L4_GPUS": 0, "PREEMPTIBLE_NVIDIA_L4_GPUS": 1}
    assert live(**cluster(provisioning="spot")) == []
    assert "PREEMPTIBLE_NVIDIA_L4_GPUS" in live(**cluster(provisioning="spot", replicas=2))[0]


T4 = {"gpu": {"type": "t4"}}


@pytest.mark.parametrize(
    ("quota", "sections", "expected"),
    [
        ({"CPUS": 11}, cluster(**T4, replicas=2), "error: .* CPUS in us-central1 is 1 short: .* 12 vCPUs"),
        ({"CPUS": 4}, cluster(replicas=9), None),
        ({"CPUS": 4, "PREEMPTIBLE_CPUS": 8}, cluster(**T4, replicas=2, provisioning="spot"), None),
        ({"CPUS_ALL_REGIONS": 7}, cluster(**T4), "error: .* CPUS_ALL_REGIONS in project acme-ml is 1 short"),
        ({"N2_CPUS": 8}, group({"machineType": "n2-standard-8"}, replicas=2), "error: .* N2_CPUS"),
        ({"A2_CPUS": 0}, group({"gpu": {"type": "a100"}}), "warning: .* A2_CPUS"),
        ({"SSD_TOTAL_GB": 250}, cluster(autoscaling={"min": 1, "max": 3}), "warning: .* SSD_TOTAL_GB .* 350 GiB"),
        ({"DISKS_TOTAL_GB": 99}, group(T4 | {"extraDisks": [{"sizeGib": 100, "type": "pd-standard"}]}), "error"),
    ],
)
def test_cpus_and_disks_are_charged_too(project, quota, sections, expected):
    project.quota = quota
    assert [bool(re.match(expected or "", each)) for each in live(**sections)] == ([True] if expected else [])


def test_our_vms_are_credited_with_the_cpus_that_they_have_and_not_those_of_the_edit(project):
    project.quota = {"N2_CPUS": 40}
    for name, vcpus in ("theirs", 16), ("g-x7k2", 8):
        disk = {"boot": True, "initializeParams": {"diskType": "pd-balanced", "diskSizeGb": "50"}}
        vm = {"name": name, "machineType": f"n2-standard-{vcpus}", "disks": [disk], "networkInterfaces": []}
        project.insert("zones/us-central1-a/instances", vm)
    assert live(**group({"machineType": "n2-standard-16"})) == []
    assert "other VMs use 16" in live(**group({"machineType": "n2-standard-32"}))[0]


def test_a_control_plane_with_no_zones_is_not_charged_twice(project):
    project.quota = {"CPUS": 4, "SSD_TOTAL_GB": 150}
    vm = {"machineType": "e2-standard-4", "disks": [BOOT_DISK], "networkInterfaces": []}
    project.insert("zones/us-central1-c/instances", {"name": "train-control-plane-x7k2p", **vm})
    assert live(**cluster()) == []
    project.insert("zones/us-central1-c/instances", {"name": "theirs", **vm})
    assert len(live(**cluster())) == 2


def test_a_reservation_must_fit(project):
    reserved = {"count": "2", "instanceProperties": {"machineType": "g2-standard-4"}}
    project.insert(f"zones/{A}/reservations", {"name": "ours", "specificReservation": reserved})
    assert live(**group({"gpu": {"type": "l4"}, "reservation": "ours"}, replicas=2)) == []
    assert "holds 2 VMs, not 3" in live(**group({"gpu": {"type": "l4"}, "reservation": "ours"}, replicas=3))[0]
    assert "is for g2-standard-4" in live(**group({"machineType": "g2-standard-8", "reservation": "ours"}))[0]


def test_a_missing_permission_warns_and_the_other_checks_still_run(project):
    project.forbidden, project.quota = ["images"], {"NVIDIA_L4_GPUS": 0}
    *warnings, error = live(**cluster())
    assert warnings and all(each.startswith("warning") and "compute.images.get" in each for each in warnings)
    assert "NVIDIA_L4_GPUS" in error


@pytest.mark.parametrize(
    ("variable", "value", "reason"),
    [
        ("GOOGLE_OAUTH_ACCESS_TOKEN", "", "no usable Google credentials"),
        ("GOOGLE_OAUTH_ACCESS_TOKEN", "expired", "refused the credentials"),
        ("GOOGLE_COMPUTE_CUSTOM_ENDPOINT", "https://127.0.0.1:1/compute/v1/", "could not be reached"),
    ],
)
def test_a_cloud_that_cannot_be_asked_gives_one_warning(project, monkeypatch, variable, value, reason):
    monkeypatch.setenv(variable, value)
    (problem,) = live(**cluster())
    assert problem.startswith("warning") and reason in problem


def on_network(**network):
    network = {"egress": "existing-nat", **network}
    return live(gcpClusters={"train": gcp_cluster(liveChecks=True, network=network)})


def add_subnet(project, name, network, addresses):
    body = {"name": name, "network": project.link(f"global/networks/{network}"), "ipCidrRange": addresses}
    project.insert("regions/us-central1/subnetworks", body)


@pytest.mark.parametrize(
    ("network", "expected"),
    [
        ({"name": "automatic"}, None),
        ({"name": "custom", "subnet": "ml"}, None),
        ({"name": "mistyped"}, "error: gcpClusters.train.network.name: project acme-ml has no network mistyped"),
        ({"name": "custom"}, "error: gcpClusters.train.network.subnet: custom has no automatic subnets"),
        ({"name": "automatic", "subnet": "ml"}, "error: gcpClusters.train.network.subnet: automatic has no subnet ml"),
        ({"name": "custom", "subnet": "clash"}, "error: gcpClusters.train.podCidr"),
        ({"name": "custom", "egress": "new-nat"}, "warning: gcpClusters.train.network: custom already exists"),
    ],
)
def test_a_clusters_network(project, network, expected):
    project.insert("global/networks", {"name": "automatic", "autoCreateSubnetworks": True})
    project.insert("global/networks", {"name": "custom"})
    add_subnet(project, "ml", "custom", "10.1.0.0/20")
    add_subnet(project, "clash", "custom", "192.168.4.0/24")
    assert [problem[: len(expected or "")] for problem in on_network(**network)] == ([expected] if expected else [])


def test_a_control_plane_with_no_zones_needs_its_machine_type_in_all_of_them(project, monkeypatch):
    monkeypatch.setitem(hardware.MACHINE_TYPES, "e2-standard-4", hardware.MachineType(4, zones="ab"))
    (problem,) = live(**cluster())
    assert problem.startswith("warning: gcpClusters.train.controlPlane.zones") and "us-central1-c" in problem


def test_the_program_asks_before_its_first_object_unless_it_is_told_not_to(project, as_in_a_real_run):
    project.quota, result = {"NVIDIA_L4_GPUS": 0}, mocks.Result()
    with pytest.raises(gpufleet.FleetError, match="NVIDIA_L4_GPUS"):
        mocks.run_stack(config(gcpClusters={"train": gcp_cluster()}), result=result)
    assert [each.kind for each in result.resources] == ["kubernetes"], "only the provider"
    assert mocks.run_stack(config(gcpClusters={"train": gcp_cluster(liveChecks=False)})).of("Cluster")


def test_a_users_unit_test_on_mocks_asks_no_cloud(project):
    project.quota = {"NVIDIA_L4_GPUS": 0}
    assert mocks.run_stack(config(gcpClusters={"train": gcp_cluster(liveChecks=True)})).of("Cluster")


def test_with_no_login_a_run_asks_only_if_it_is_told_to(as_in_a_real_run, monkeypatch, tmp_path):
    monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS")
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path))
    monkeypatch.setattr("google.auth.compute_engine.detect_gce_residency_linux", lambda: False)

    def asks(**keys):
        return valid(gcpClusters={"train": gcp_cluster(**keys)}).entries[0].asks_cloud

    assert (asks(), asks(liveChecks=True)) == (False, True)
    (tmp_path / "application_default_credentials.json").write_text("{}")
    assert (asks(), asks(liveChecks=False)) == (True, False)


@pytest.mark.parametrize(
    ("collection", "body", "words"),
    [
        ("global/addresses", {"name": "train-apiserver"}, "the load balancer train-apiserver"),
        ("regions/us-central1/addresses", {"name": "train-api-internal"}, "the load balancer train-api-internal"),
        (
            "zones/us-central1-b/instances",
            {"name": "a", "machineType": "e2-standard-4", "disks": [BOOT_DISK], "networkInterfaces": []}
            | {"labels": {"capg-cluster-train": "owned"}},
            "the VM a",
        ),
    ],
)
def test_no_cluster_is_built_over_one_that_the_project_has(project, as_in_a_real_run, collection, body, words):
    project.insert(collection, body)
    with pytest.raises(gpufleet.FleetError, match=words):
        mocks.run_stack(config(gcpClusters={"train": gcp_cluster()}))
    assert mocks.run_stack(config(gcpClusters={"train": gcp_cluster(clusterName="train-2")})).of("Cluster")


def test_a_cloud_that_keeps_answering_503_is_only_a_warning(project, monkeypatch):
    asked = []
    server = Server(lambda request: asked.append(request) or Response({"error": {"code": 503}}, 503), None)
    monkeypatch.setenv("GOOGLE_COMPUTE_CUSTOM_ENDPOINT", server.url)
    found = live(**cluster())
    server.close()
    assert found and all(each.startswith("warning") for each in found)
    assert len(asked) < 12, "no call is tried again"


def test_a_cloud_that_never_answers_is_given_up_on(project, monkeypatch):
    over = threading.Event()
    server = Server(lambda request: over.wait(20) and Response({}, 404), None)
    monkeypatch.setenv("GOOGLE_COMPUTE_CUSTOM_ENDPOINT", server.url)
    monkeypatch.setattr("gpufleet.sections.live_checks._PATIENCE_SECONDS", 0.5)
    (warning,) = live(**cluster())
    over.set()
    server.close()
    assert "the cloud gave no answer" in warning


def test_an_existing_networks_mtu_must_be_the_one_that_calico_is_given(project):
    project.insert("global/networks", {"name": "jumbo", "autoCreateSubnetworks": True, "mtu": 8896})
    assert on_network(name="jumbo", egress="existing-nat", mtu=8896) == []
    (problem,) = on_network(name="jumbo", egress="existing-nat", mtu=1500)
    assert problem.startswith("error: gcpClusters.train.network.mtu: jumbo has an MTU of 8896")


def test_a_shared_network_is_looked_for_in_its_host_project_and_must_let_health_checks_in(project):
    network = {"name": "shared", "subnet": "ml", "egress": "existing-nat"}
    shared = gcp_cluster(project="guest", liveChecks=True, network=network | {"hostProject": "acme-ml"})
    project.insert("global/networks", {"name": "shared"})
    add_subnet(project, "ml", "shared", "10.1.0.0/20")
    (problem,) = live(gcpClusters={"train": shared})
    assert "gcloud compute firewall-rules create allow-train-healthchecks --project=acme-ml" in problem
    rule = {"network": project.link("global/networks/shared"), "allowed": [{"IPProtocol": "tcp"}]}
    project.insert("global/firewalls", rule | {"name": "probes", "sourceRanges": ["35.191.0.0/16"]})
    assert live(gcpClusters={"train": shared}) == []
