"""`GcpAccess` on mocks. The end-to-end suite runs the real CAPG under its role."""

import json

import pytest

import gpufleet
from tests import mocks
from tests.samples import IMAGE, bodies, changes_between, checked, config, gcp_cluster, problems, valid

OWN = "own@acme-ml.iam.gserviceaccount.com"


def email(holder):
    return f"ml-{holder}@acme-ml.iam.gserviceaccount.com"


def sections(access=None, **cluster):
    return {
        "gcpAccess": {"ml": {"project": "acme-ml", **(access or {})}},
        "gcpClusters": {"train": gcp_cluster(accessRef="ml", **cluster)},
    }


def of_google(result):
    return [each for each in result.resources if each.request.type.startswith("gcp:")]


def test_grants_only_add_members_and_no_api_is_ever_disabled():
    result = mocks.run_stack(config(**sections({"capgKey": True})))
    assert {each.kind for each in of_google(result)} == {"Service", "Account", "IAMCustomRole", "IAMMember", "Key"}
    assert {each.inputs["disableOnDestroy"] for each in result.of("Service")} == {False}


def test_workers_have_no_right_in_compute_and_accounts_are_lent_one_by_one():
    grants = [each.inputs for each in mocks.run_stack(config(**sections())).of("IAMMember")]
    workers = {each["role"] for each in grants if each["member"].endswith(email("workers"))}
    assert workers == {"roles/artifactregistry.reader", "roles/logging.logWriter", "roles/monitoring.metricWriter"}
    lent = {
        (each["member"].partition(":")[2], each["serviceAccountId"].rpartition("/")[2])
        for each in grants
        if each["role"] == "roles/iam.serviceAccountUser"
    }
    assert lent == {
        (email("capg"), email("control-plane")),
        (email("capg"), email("workers")),
        (email("control-plane"), email("workers")),
    }


@pytest.mark.parametrize("preview", [False, True])
@pytest.mark.parametrize("has_key", [False, True])
def test_every_object_of_a_cluster_goes_before_any_grant(preview, has_key):
    result = mocks.run_stack(config(**sections({"capgKey": has_key})), preview=preview)
    access = {each.urn for each in of_google(result)}
    objects = [each for each in result.resources if each.request.type.startswith("kubernetes:")]
    assert len(objects) > 8 and [each.urn for each in objects if not access <= result.needs(each)] == []


def test_machines_run_as_the_accounts_unless_they_name_their_own():
    pools = {"own": {"serviceAccount": OWN, "machineType": "n2-standard-4", "zones": ["us-central1-a"]}}
    fleet = valid(**sections({"otherAccounts": [OWN]}, pools=pools))
    specs = [each["spec"]["template"]["spec"] for each in bodies(fleet, "GCPMachineTemplate")]
    assert [each["serviceAccounts"]["email"] for each in specs] == [email("control-plane"), email("workers"), OWN]
    assert "credentialsRef" not in bodies(fleet, "GCPCluster")[0]["spec"]


def test_in_python_the_key_reaches_capg_and_is_never_in_clear():
    def program():
        access = gpufleet.GcpAccess("ml", {"project": "acme-ml", "capg_key": True})
        args = {"project": "acme-ml", "region": "us-central1", "kubernetes_version": "v1.36.8"}
        gpufleet.GcpCluster("train", args | {"access_ref": access, "machine_defaults": {"image": IMAGE}})

    result = mocks.run(program)
    assert mocks.revealed(result.one("SecretPatch").inputs)["stringData"] == {"credentials": mocks.GOOGLE_KEY}
    assert result.one("GCPCluster").inputs["spec"]["credentialsRef"]["name"] == "train-gcp-credentials"
    assert "canary" not in json.dumps([mocks.in_clear(each.inputs) for each in result.resources])


def test_a_project_with_a_domain_has_that_in_its_emails():
    result = mocks.run_stack(config(gcpAccess={"ml": {"project": "example.com:acme-ml"}}))
    members = {each.inputs["member"] for each in result.of("IAMMember")}
    assert "serviceAccount:ml-capg@acme-ml.example.com.iam.gserviceaccount.com" in members


@pytest.mark.parametrize(
    ("access", "cluster", "path", "rule", "severity"),
    [
        ({"name": "a" * 17}, {}, "gcpAccess.ml.name", "name-length", "error"),
        ({"capgPrincipals": ["allUsers"]}, {}, "gcpAccess.ml.capgPrincipals[0]", "access", "error"),
        ({"otherAccounts": ["default"]}, {}, "gcpAccess.ml.otherAccounts[0]", "access", "error"),
        ({"project": "another-one"}, {}, "gcpClusters.train.accessRef", "access", "error"),
        ({"volumes": False}, {"addons": {"storage": True}}, "gcpClusters.train.addons.storage", "access", "error"),
        (
            {},
            {"controlPlane": {"serviceAccount": OWN}},
            "gcpClusters.train.controlPlane.serviceAccount",
            "access",
            "warning",
        ),
    ],
)
def test_mistakes(access, cluster, path, rule, severity):
    assert problems(checked(**sections(access, **cluster))[1], severity) == {(path, rule)}


def test_two_entries_cannot_make_the_same_accounts():
    entry = {"project": "acme-ml", "name": "ml"}
    assert checked(gcpAccess={"a": entry, "b": entry})[1].failed


def test_diff_shows_a_right_that_is_withdrawn():
    (change,) = changes_between(valid(**sections()), valid(**sections({"volumes": False})))
    assert (change.name, change.actions) == ("ml (access)", ["update"])
