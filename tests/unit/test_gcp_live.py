"""Live checks, through Google's own client, against the simulated Compute API."""

import pytest

from sandbox.compute.api import ComputeApi
from sandbox.compute.project import Project
from sandbox.pki import issue_certificates
from sandbox.web import Server
from tests.samples import checked, gcp_cluster

A = "us-central1-a"


@pytest.fixture
def project(tmp_path, monkeypatch):
    api, certificates = ComputeApi(), issue_certificates(tmp_path)
    server = Server(api.answer, certificates)
    monkeypatch.setenv("GOOGLE_COMPUTE_CUSTOM_ENDPOINT", f"{server.url}/compute/v1/")
    monkeypatch.setenv("GOOGLE_OAUTH_ACCESS_TOKEN", api.token)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificates.authority))
    api.projects["acme-ml"] = project = Project("acme-ml")
    project.insert("global/images", {"name": "capi-ubuntu-2404-v1-34-3", "diskSizeGb": "20"})
    yield project
    server.close()


def live(**sections):
    fleet, report = checked(**sections)
    assert not report.failed
    report.forget()
    fleet.check_live()
    return [str(problem) for problem in report.problems]


def cluster(**pool):
    return {"gcpClusters": {"train": gcp_cluster(liveChecks=True, pools={"gpu": pool})}}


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
        (cluster(image="capi-v1-34-3"), "images/capi-v1-34-3 does not exist"),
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
        ("GOOGLE_OAUTH_ACCESS_TOKEN", "expired", "Google"),
        ("GOOGLE_COMPUTE_CUSTOM_ENDPOINT", "https://127.0.0.1:1/compute/v1/", "could not be reached"),
    ],
)
def test_a_cloud_that_cannot_be_asked_gives_one_warning(project, monkeypatch, variable, value, reason):
    monkeypatch.setenv(variable, value)
    (problem,) = live(**cluster())
    assert problem.startswith("warning") and reason in problem
