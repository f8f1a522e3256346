"""Templates and groups as Google's own provider sends them to the simulated Compute API."""

import importlib.resources
import json
import re
import secrets

import pytest

from tests import mocks
from tests.e2e.terraform import Terraform
from tests.samples import config

A, B = "us-central1-a", "us-central1-b"
EVERYDAY = ("standard", "spot", "preemptible", "flex-start")
# Machine type, accelerator and count, boot disk, zone, and the models on sale.
FAMILIES = {
    "n1": ("n1-standard-8", "nvidia-tesla-v100", 2, "pd-balanced", A, EVERYDAY),
    "g2": ("g2-standard-24", "nvidia-l4", 2, "pd-balanced", A, EVERYDAY),
    "g4": ("g4-standard-48", "nvidia-rtx-pro-6000", 1, "hyperdisk-balanced", B, EVERYDAY),
    "a2": ("a2-highgpu-4g", "nvidia-tesla-a100", 4, "pd-balanced", A, EVERYDAY),
    "a2u": ("a2-ultragpu-1g", "nvidia-a100-80gb", 1, "pd-balanced", A, EVERYDAY),
    "a3": ("a3-highgpu-8g", "nvidia-h100-80gb", 8, "pd-balanced", A, (*EVERYDAY, "reservation-bound")),
    "a3u": ("a3-ultragpu-8g", "nvidia-h200-141gb", 8, "hyperdisk-balanced", B, (*EVERYDAY[1:], "reservation-bound")),
    "a4": ("a4-highgpu-8g", "nvidia-b200", 8, "hyperdisk-balanced", B, (*EVERYDAY[1:], "reservation-bound")),
    "a4x": ("a4x-highgpu-4g", "nvidia-gb200", 4, "hyperdisk-balanced", A, ("reservation-bound",)),
}
# provisioningModel, preemptible, automaticRestart and instanceTerminationAction.
SCHEDULING = {
    "standard": ("STANDARD", False, True, ""),
    "spot": ("SPOT", True, False, "STOP"),
    "preemptible": ("", True, False, ""),
    "flex-start": ("FLEX_START", False, False, "DELETE"),
    "reservation-bound": ("RESERVATION_BOUND", False, True, "DELETE"),
}
CASES = {f"{family}-{model}": (*facts, model) for family, (*facts, models) in FAMILIES.items() for model in models}
KEY = "projects/acme-ml/locations/us-central1/keyRings/disks/cryptoKeys/boot"
QUEUE = {
    "name": "pubsub.googleapis.com/subscription/num_undelivered_messages",
    "filter": "resource.type = pubsub_subscription",
    "perInstance": 2,
}
EVERYTHING = {
    "machineType": "n1-standard-8",
    "gpu": {"type": "v100"},
    "region": "us-central1",
    "maxRunSeconds": 3600,
    "localSsds": 1,
    "extraDisks": [{"sizeGib": 200, "type": "pd-ssd"}],
    "subnet": "ml",
    "publicIp": True,
    "extraNics": [{"subnet": "data", "type": "GVNIC"}],
    "placementPolicy": "compact",
    "serviceAccount": "vms@acme-ml.iam.gserviceaccount.com",
    "shieldedVm": {"vtpm": False},
    "labels": {"team": "ml"},
    "bootDisk": {"kmsKey": KEY},
    "tags": ["ssh"],
    "metadata": {"note": "${not} {{a}} template"},
    "startupScript": "nvidia-smi",
}


@pytest.fixture(scope="module")
def applied(sandbox, tmp_path_factory):
    templates = {"everything": EVERYTHING}
    groups = {
        "scaled": {"templateRef": "g2-standard", "zones": [A, B], "autoscaling": {"min": 0, "max": 4, "metric": QUEUE}},
        "probed": {
            "templateRef": "g2-standard",
            "zones": [A],
            "externalSize": True,
            "healthCheck": {"port": 80, "path": "/"},
        },
        "placed": {"templateRef": "a4x-reservation-bound", "zones": [A], "replicas": 2, "workloadPolicy": "rack"},
        "scaled-zonal": {
            "templateRef": "g2-spot",
            "zones": [A],
            "autoscaling": {"min": 1, "max": 4},
            "rollout": {"maxSurge": 1},
        },
        # This version of the provider has no regional resize request.
        "regional-flex": {"templateRef": "a3-flex-start", "zones": [A, B], "replicas": 2, "resizeRequest": False},
    }
    for name, (_, gpu, count, _, zone, model) in CASES.items():
        reservation = {"reservation": "ours"} if model == "reservation-bound" else {}
        templates[name] = {"gpu": {"type": gpu, "count": count}, "provisioning": model, **reservation}
        groups[name] = {"templateRef": name, "zones": [zone]}
    registered = mocks.run_stack(config(gcpTemplates=templates, gcpGroups=groups)).resources
    project = f"t{secrets.token_hex(4)}"
    terraform = Terraform(sandbox, tmp_path_factory.mktemp("terraform"), project)
    terraform.declare(
        [each for each in registered if each.request.type.startswith("gcp:") and each.kind != "ResourcePolicy"]
    )
    terraform.run("apply", "-auto-approve", "-parallelism=20")
    return terraform, sandbox.project(project)["requests"]


def template_sent(requests, name):
    (body,) = (each["body"] for each in requests if re.fullmatch(rf"{name}-[0-9]+\w*", each["body"].get("name", "")))
    return body["properties"]


@pytest.mark.parametrize("name", CASES)
def test_each_family_and_model(applied, name):
    machine_type, gpu, count, disk, _, model = CASES[name]
    sent = template_sent(applied[1], name)
    assert sent["machineType"] == machine_type
    assert sent["guestAccelerators"] == [{"acceleratorType": gpu, "acceleratorCount": count}]
    assert sent["disks"][0]["initializeParams"]["diskType"] == disk
    fields = ("provisioningModel", "preemptible", "automaticRestart", "instanceTerminationAction", "onHostMaintenance")
    assert tuple(sent["scheduling"].get(field) for field in fields) == (*SCHEDULING[model], "TERMINATE")
    assert not sent["networkInterfaces"][0].get("accessConfigs")


def test_every_other_setting_arrives(applied):
    sent = template_sent(applied[1], "everything")
    assert [disk["initializeParams"]["diskType"] for disk in sent["disks"]] == ["pd-balanced", "pd-ssd", "local-ssd"]
    assert [bool(nic.get("accessConfigs")) for nic in sent["networkInterfaces"]] == [True, False]
    assert sent["scheduling"]["onInstanceStopAction"] == {"discardLocalSsd": True}
    assert {"key": "note", "value": "${not} {{a}} template"} in sent["metadata"]["items"]
    assert sent["resourcePolicies"] == ["compact"]
    assert [disk.get("diskEncryptionKey") for disk in sent["disks"][:2]] == [{"kmsKeyName": KEY}] * 2


def test_a_groups_settings_arrive(applied):
    def sent(name, collection):
        (body,) = (
            each["body"] for each in applied[1] if each["path"].endswith(collection) and each["body"]["name"] == name
        )
        return body

    policy = sent("scaled", "autoscalers")["autoscalingPolicy"]
    assert policy["customMetricUtilizations"][0]["singleInstanceAssignment"] == 2 and not policy.get("cpuUtilization")
    assert sent("probed", "Managers")["autoHealingPolicies"][0]["healthCheck"].endswith("/healthChecks/probed")
    assert sent("placed", "Managers")["resourcePolicies"]["workloadPolicy"].endswith("/resourcePolicies/rack")


def misfits(value, schema, schemas, path):
    schema = schemas[schema["$ref"]] if "$ref" in schema else schema
    kinds = {"object": dict, "array": list, "string": str, "boolean": bool, "integer": int, "number": int | float}
    # Google takes a 64-bit integer as text or as a number.
    kind = str | int if schema.get("format", "").endswith("int64") else kinds[schema["type"]]
    if value is None:
        return
    if not isinstance(value, kind) or (value and value not in schema.get("enum", [value])):
        yield f"{path}: {value!r}"
    elif isinstance(value, list):
        for item in value:
            yield from misfits(item, schema["items"], schemas, path)
    elif isinstance(value, dict):
        for key, item in value.items():
            child = schema.get("properties", {}).get(key) or schema.get("additionalProperties")
            yield from misfits(item, child, schemas, f"{path}.{key}") if child else [f"{path}.{key}: unknown"]


def test_every_request_fits_the_discovery_document(applied):
    document = importlib.resources.files("googleapiclient") / "discovery_cache/documents/compute.v1.json"
    schemas = json.loads(document.read_text())["schemas"]
    kinds = {
        "instanceTemplates": "InstanceTemplate",
        "instanceGroupManagers": "InstanceGroupManager",
        "autoscalers": "Autoscaler",
        "healthChecks": "HealthCheck",
        "firewalls": "Firewall",
        "resizeRequests": "InstanceGroupManagerResizeRequest",
    }
    sent = [(each["path"].rpartition("/")[2], each["body"]) for each in applied[1]]
    assert {collection for collection, _ in sent} == kinds.keys()
    assert [fault for name, body in sent for fault in misfits(body, schemas[kinds[name]], schemas, name)] == []


def test_a_second_plan_shows_no_change(applied):
    assert "No changes" in applied[0].run("plan", "-detailed-exitcode").stdout
