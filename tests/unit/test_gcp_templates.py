"""Instance templates and groups, on mocks and through the real SDK's argument types."""

import os
import subprocess

import pulumi
import pytest

import gpufleet
from tests import mocks
from tests.samples import checked, config, entry, problems, valid

A, B = "us-central1-a", "us-central1-b"
L4 = {"gpu": {"type": "l4"}}
H100 = {"gpu": {"type": "h100", "count": 8}}


def inputs_of(**template):
    return entry(valid(gcpTemplates={"t": template}), "gcpTemplates").rendered.inputs


def declared(template, **group):
    groups = {"g": {"templateRef": "t", "zones": [A], **group}}
    return mocks.run_stack(config(gcpTemplates={"t": template}, gcpGroups=groups))


@pytest.mark.parametrize(
    ("template", "model", "preemptible", "restart", "action", "seconds", "affinity"),
    [
        (L4, "STANDARD", False, True, None, None, None),
        (L4 | {"maxRunSeconds": 60}, "STANDARD", False, True, "STOP", 60, None),
        (L4 | {"reservation": "ours"}, "STANDARD", False, True, None, None, "SPECIFIC_RESERVATION"),
        (L4 | {"provisioning": "spot"}, "SPOT", True, False, "STOP", None, None),
        (L4 | {"provisioning": "spot", "terminationAction": "DELETE"}, "SPOT", True, False, "DELETE", None, None),
        (L4 | {"provisioning": "preemptible"}, None, True, False, None, None, None),
        (L4 | {"provisioning": "FLEX_START"}, "FLEX_START", False, False, "DELETE", 604800, "NO_RESERVATION"),
        (
            H100 | {"provisioning": "reservation-bound", "reservation": "ours"},
            "RESERVATION_BOUND",
            False,
            True,
            "DELETE",
            None,
            "SPECIFIC_RESERVATION",
        ),
    ],
)
def test_one_input_sets_every_scheduling_field(template, model, preemptible, restart, action, seconds, affinity):
    inputs = inputs_of(**template)
    expected = {
        "provisioning_model": model,
        "preemptible": preemptible,
        "automatic_restart": restart,
        "on_host_maintenance": "TERMINATE",
        "instance_termination_action": action,
        "max_run_duration": seconds and {"seconds": seconds},
    }
    assert inputs["scheduling"] == {key: value for key, value in expected.items() if value is not None}
    assert inputs.get("reservation_affinity", {}).get("type") == affinity


def test_a_time_limit_that_stops_a_vm_discards_its_local_ssd():
    assert inputs_of(**H100, maxRunSeconds=60)["scheduling"]["on_instance_stop_action"] == {"discard_local_ssd": True}


@pytest.mark.parametrize(
    ("template", "path", "rule"),
    [
        (L4 | {"provisioning": "preemptible", "maxRunSeconds": 60}, "maxRunSeconds", "scheduling"),
        (L4 | {"provisioning": "flex-start", "maxRunSeconds": 599}, "maxRunSeconds", "scheduling"),
        (L4 | {"terminationAction": "stop"}, "terminationAction", "scheduling"),
        (L4 | {"provisioning": "spot", "reservation": "ours"}, "reservation", "reservation"),
        (H100 | {"provisioning": "reservation-bound"}, "reservation", "reservation"),
        (L4 | {"region": "europe-west4", "zones": [A]}, "zones[0]", "zone"),
        (H100 | {"region": "africa-south1"}, "region", "zone"),
        (L4 | {"installDriver": True, "shieldedVm": {"secureBoot": True}}, "shieldedVm.secureBoot", "secure-boot"),
        (L4 | {"labels": {"Team": "ml"}}, "labels.Team", "label"),
        (L4 | {"zones": [A], "subnet": "My Subnet"}, "subnet", "link"),
        (L4 | {"zones": [A], "subnet": "projects/p/regions/europe-west4/subnetworks/x"}, "subnet", "link"),
        (L4 | {"zones": [A], "extraNics": [{"subnet": "s", "type": "MRDMA"}]}, "extraNics[0].type", "nic"),
        (L4 | {"overrides": {"machineType": "g2-standard-96"}}, "overrides.machineType", "overrides"),
        (L4 | {"overrides": {"disks": "big"}}, "overrides.disks", "overrides"),
        (L4 | {"tags": ["a_b"]}, "tags[0]", "name"),
        (L4 | {"startupScript": "x", "metadata": {"startup-script": "y"}}, "metadata.startup-script", "metadata"),
        (
            {"gpu": {"type": "b200"}, "extraDisks": [{"sizeGib": 99, "type": "pd-ssd"}]},
            "extraDisks[0].type",
            "disk-type",
        ),
        (H100 | {"zones": [A], "extraNics": [{"subnet": "s", "type": "virtio-net"}]}, "extraNics[0].type", "nic"),
    ],
)
def test_template_mistakes(template, path, rule):
    assert problems(checked(gcpTemplates={"t": template})[1]) == {(f"gcpTemplates.t.{path}", rule)}


def test_a_name_must_leave_room_for_its_suffix():
    assert not checked(gcpTemplates={"t" * 53: L4})[1].failed
    assert problems(checked(gcpTemplates={"t" * 54: L4})[1]) == {(f"gcpTemplates.{'t' * 54}", "name-length")}


@pytest.mark.parametrize(
    ("template", "family", "installs"),
    [
        (L4, "ubuntu-accelerator-2404-amd64-with-nvidia-580", False),
        ({"gpu": {"type": "gb200"}}, "ubuntu-accelerator-2404-arm64-with-nvidia-580", False),
        ({"gpu": {"type": "v100"}}, "ubuntu-2404-lts-amd64", True),
        ({"gpu": {"type": "l4-vws"}}, "ubuntu-2404-lts-amd64", True),
        ({"machineType": "g4-standard-6"}, "ubuntu-2404-lts-amd64", True),
        (L4 | {"image": "debian-cloud/debian-13", "installDriver": True}, "debian-13", True),
    ],
)
def test_the_image_suits_the_gpu(template, family, installs):
    inputs = inputs_of(**template)
    assert inputs["disks"][0]["source_image"].endswith(f"/global/images/family/{family}")
    assert ("--installation-branch=lts" in inputs.get("metadata", {}).get("startup-script", "")) == installs


def test_the_startup_script_survives_the_installers_reboot_and_runs_the_users_last(tmp_path):
    stand_ins = {
        "nvidia-smi": f"[ -e {tmp_path}/installed ]",
        "curl": "touch cuda_installer.part",
        "systemctl": f"[ -e {tmp_path}/installed ] && echo running || echo stopping",
        # The first run reboots, and the second finishes.
        "python3": f"[ -e {tmp_path}/rebooted ] && touch {tmp_path}/installed; touch {tmp_path}/rebooted",
    }
    for name, body in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    users = "#!/bin/sh\r\necho 'it'\"'\"'s $HOME {ready}'\r\n"
    script = inputs_of(gpu={"type": "v100"}, startupScript=users)["metadata"]["startup-script"]
    command = ["bash", "-c", script.replace("/opt/gpufleet", str(tmp_path / "opt"))]
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "TMPDIR": str(tmp_path)}
    boots = [subprocess.run(command, env=environment, capture_output=True, text=True).stdout for _ in range(3)]
    assert boots == ["", "it's $HOME {ready}\n", "it's $HOME {ready}\n"]


def test_a_template_reaches_the_provider_whole():
    template = H100 | {
        "region": "us-central1",
        "retain": True,
        "publicIp": True,
        "extraNics": [{"subnet": "data"}],
        "overrides": {"minCpuPlatform": "Intel", "scheduling": {"automaticRestart": False}, "metadata": {"aB": "c"}},
    }
    resource = declared(template).one("RegionInstanceTemplate")
    inputs = resource.inputs
    assert resource.request.retainOnDelete and inputs["namePrefix"] == "t-" and "name" not in inputs
    assert inputs["guestAccelerators"] == [{"type": "nvidia-h100-80gb", "count": 8}]
    assert inputs["networkInterfaces"] == [
        {"network": "default", "nicType": "GVNIC", "accessConfigs": [{}]},
        {"subnetwork": "data", "nicType": "GVNIC"},
    ]
    assert (inputs["minCpuPlatform"], inputs["scheduling"]["automaticRestart"], inputs["metadata"]) == (
        "Intel",
        False,
        {"aB": "c"},
    )
    assert declared(L4).one("InstanceTemplate").inputs["networkInterfaces"] == [{"network": "default"}]


@pytest.mark.parametrize(
    ("section", "overrides", "path", "fix"),
    [
        ("gcpTemplates", {"minCpuPlatfrom": "x"}, "minCpuPlatfrom", "minCpuPlatform"),
        ("gcpTemplates", {"disks": [{"diskSizGb": 9}]}, "disks[0].diskSizGb", "diskSizeGb"),
        ("gcpGroups", {"updatePolicy": {"minimalActoin": "x"}}, "updatePolicy.minimalActoin", "minimalAction"),
    ],
)
def test_check_refuses_a_misspelt_override_at_any_depth(section, overrides, path, fix):
    sections = {"gcpTemplates": {"t": dict(L4)}, "gcpGroups": {"t": {"templateRef": "t", "zones": [A]}}}
    sections[section]["t"]["overrides"] = overrides
    error = next(problem for problem in checked(**sections)[1].problems if problem.severity == "error")
    assert error.dotted_path == f"{section}.t.overrides.{path}" and f"did you mean `{fix}`" in error.message


def test_a_group_follows_its_template_and_needs_no_spare_gpu():
    result = declared(L4, replicas=3)
    manager = result.one("InstanceGroupManager")
    assert result.one("InstanceTemplate").urn in result.needs(manager)
    assert (manager.inputs["zone"], manager.inputs["targetSize"]) == (A, 3)
    assert (manager.inputs["updatePolicy"]["maxSurgeFixed"], manager.inputs["updatePolicy"]["maxUnavailableFixed"]) == (
        0,
        1,
    )


def test_a_regional_autoscaled_group_leaves_its_size_to_the_autoscaler():
    result = declared(L4, zones=[B, A], autoscaling={"min": 1, "max": 4})
    manager = result.one("RegionInstanceGroupManager").inputs
    assert "targetSize" not in manager and manager["distributionPolicyZones"] == [A, B]
    assert manager["updatePolicy"]["maxUnavailableFixed"] == 2
    assert result.one("RegionAutoscaler").inputs["autoscalingPolicy"]["maxReplicas"] == 4


def test_a_flex_start_group_asks_through_a_resize_request():
    result = declared(H100 | {"provisioning": "flex-start"}, zones=[A, B], replicas=2)
    manager = result.one("RegionInstanceGroupManager").inputs
    assert "targetSize" not in manager and manager["distributionPolicyTargetShape"] == "ANY_SINGLE_ZONE"
    assert manager["instanceLifecyclePolicy"] == {"defaultActionOnFailure": "DO_NOTHING"}
    assert result.one("RegionResizeRequest").inputs["resizeBy"] == 2


@pytest.mark.parametrize(
    ("template", "group", "path", "rule"),
    [
        ({"gpu": {"type": "a100-80gb"}}, {"zones": ["us-west1-b"]}, "zones[0]", "zone"),
        (L4 | {"region": "europe-west4"}, {}, "zones[0]", "zone"),
        (L4, {"zones": [A, "us-east4-a"]}, "zones", "zone"),
        (L4 | {"provisioning": "spot", "terminationAction": "delete"}, {}, "templateRef", "scheduling"),
        (L4 | {"provisioning": "flex-start", "terminationAction": "stop"}, {}, "templateRef", "scheduling"),
        (L4 | {"provisioning": "flex-start"}, {"autoscaling": {"min": 1, "max": 2}}, "autoscaling", "scaling"),
        (L4, {"zones": [A, B], "rollout": {"maxSurge": 1}}, "rollout.maxSurge", "rollout"),
        (L4 | {"subnet": "projects/p/regions/europe-west4/subnetworks/x"}, {}, "zones", "link"),
        (L4, {"templateRef": None, "template": "projects/p/regions/us-east1/instanceTemplates/x"}, "template", "link"),
        (L4, {"templateRef": "tt"}, "templateRef", "reference"),
        (L4, {"template": "link"}, "templateRef", "required"),
    ],
)
def test_group_mistakes(template, group, path, rule):
    report = checked(gcpTemplates={"t": template}, gcpGroups={"g": {"templateRef": "t", "zones": [A], **group}})[1]
    assert problems(report) == {(f"gcpGroups.g.{path}", rule)}


def test_in_python_a_group_takes_the_template_itself_and_an_explicit_provider():
    def program():
        opts = pulumi.ResourceOptions(provider=pulumi.ProviderResource("gcp", "mine"))
        template = gpufleet.GcpInstanceTemplate("t", {**L4, "subnet": pulumi.Output.from_input("ml")}, opts)
        gpufleet.GcpInstanceGroup("g", {"template_ref": template, "zones": [A]}, opts)

    result = mocks.run(program)
    assert result.one("InstanceTemplate").inputs["networkInterfaces"] == [{"subnetwork": "ml"}]
    assert result.one("InstanceGroupManager").inputs["versions"] == [{"instanceTemplate": "https://compute.invalid/t"}]
    assert all("::mine::" in each.request.provider for each in result.resources if each.request.type.startswith("gcp:"))
