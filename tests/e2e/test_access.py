"""`GcpAccess` as Google's own provider sends it to the simulated IAM."""

import secrets

from gpufleet.gcp.access.roles import role_named
from tests import mocks
from tests.e2e.terraform import Terraform
from tests.samples import config

THEIRS = [
    {"role": "roles/logging.logWriter", "members": ["user:someone@example.com"]},
    {"role": "roles/owner", "members": ["user:someone@example.com"]},
]
PRINCIPAL = "serviceAccount:management.svc.id.goog[capg-system/capg-manager]"


def test_it_adds_to_a_project_and_a_destroy_leaves_what_others_have(sandbox, tmp_path):
    project = f"t{secrets.token_hex(4)}"
    sandbox.project(
        project, access={":policy": {"etag": "AAAA", "bindings": THEIRS}}, disabled_apis=["compute.googleapis.com"]
    )

    def bindings(target=""):
        return {
            each["role"]: each["members"] for each in sandbox.project(project)["access"][f"{target}:policy"]["bindings"]
        }

    def compute_state():
        return sandbox.compute.get(f"/manager/v1/projects/{project}/services/compute.googleapis.com")["state"]

    entry = {"project": project, "capgKey": True, "capgPrincipals": [PRINCIPAL]}
    declared = mocks.run_stack(config(gcpAccess={"ml": entry})).resources
    terraform, before = Terraform(sandbox, tmp_path, project), bindings()
    terraform.declare_in_order([each for each in declared if each.request.type.startswith("gcp:")])
    terraform.run("apply", "-auto-approve")
    capg = f"ml-capg@{project}.iam.gserviceaccount.com"
    assert compute_state() == "ENABLED"
    assert set(sandbox.project(project)["access"]["roles/ml_capg"]["includedPermissions"]) == set(
        role_named("capg").permissions
    )
    assert bindings()[f"projects/{project}/roles/ml_capg"] == [f"serviceAccount:{capg}"]
    assert len(bindings()["roles/logging.logWriter"]) == 3
    assert bindings(f"serviceAccounts/{capg}") == {"roles/iam.workloadIdentityUser": [PRINCIPAL]}
    terraform.run("plan", "-detailed-exitcode")
    terraform.run("destroy", "-auto-approve")
    assert (list(sandbox.project(project)["access"]), bindings(), compute_state()) == ([":policy"], before, "ENABLED")
