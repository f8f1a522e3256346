"""A copy of the package gets one more folder and one more line, and every way in then serves that provider."""

import contextlib
import json
import os
import shutil
import subprocess
import sys

import pytest

from sandbox.apiserver import Api
from sandbox.pki import issue_certificates
from sandbox.web import Response, Server
from tests.samples import ROOT, config, varied, write_stack

CLUSTER = {"kubernetesVersion": "v1.36.8", "address": "10.0.0.9", "pools": {"work": {"replicas": 2}}}


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    package = shutil.copytree(ROOT / "components/gpufleet", tmp_path_factory.mktemp("copy") / "gpufleet")
    shutil.copytree(ROOT / "tests/made_up/acme", package / "acme")
    listing = package / "fleet/sections.py"
    listing.write_text(listing.read_text().replace("_MODULES = (\n", '_MODULES = (\n    "gpufleet.acme.section",\n'))

    def run(*arguments, stdin=None):
        environment = os.environ | {"PYTHONPATH": str(package.parent)}
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, cwd=ROOT, env=environment, input=stdin, capture_output=True, text=True)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.fixture
def command(python, tmp_path):
    def run(name, *stacks):
        files = [write_stack(tmp_path / f"{number}.yaml", acmeClusters=each) for number, each in enumerate(stacks)]
        return python("-m", "gpufleet.cli", name, *files, *(["--json"] if files else []))

    return run


def test_the_program_declares_it_under_the_management_provider_and_guards_it(python):
    stack = json.dumps(config(acmeClusters={"lab": CLUSTER}))
    declared = {
        urn.split("::")[2].rpartition("$")[2]: each
        for urn, each in python("-m", "tests.recorder", ROOT, stdin=stack).items()
    }
    assert (
        "::management::" in declared["kubernetes:infrastructure.cluster.x-k8s.io/v1:AcmeCluster"]["options"]["provider"]
    )
    assert declared["gpufleet:index:DeletionGuard"]["options"]["protect"]


def test_the_host_and_the_editor_schema_have_it(python, command):
    served = python("-c", "from gpufleet.host import Host; print(Host().schema)")["resources"]
    assert "address" in served["gpufleet:index:AcmeCluster"]["inputProperties"]
    assert "gpufleet:acmeClusters" in command("schema")["properties"]["config"]["properties"]


def test_cost_and_collisions(command):
    assert command("cost", {"lab": CLUSTER})["totals"]["hourly"] == {"min": 3, "max": 3}
    errors = [
        each for each in command("check", {"a": CLUSTER, "b": CLUSTER})["problems"] if each["severity"] == "error"
    ]
    assert [(each["path"], each["rule"]) for each in errors] == [("acmeClusters.b", "collision")]


def test_a_patch_of_a_kind_that_it_lacks_is_refused(command):
    found = command("check", {"lab": CLUSTER | {"patches": [{"kind": "Nope", "merge": {"spec": {}}}]}})["problems"]
    assert [each["path"] for each in found if each["severity"] == "error"] == ["acmeClusters.lab.patches[0].kind"]


def test_diff_says_what_rolls_and_what_is_refused(command):
    edited = varied(CLUSTER, {"address": "10.0.0.8", "pools": {"work": {"size": "large"}}})
    report = command("diff", {"lab": CLUSTER}, {"lab": edited})
    (change,) = report["changes"]
    assert (change["actions"], change["reasons"]) == (["roll"], ["pools.work.size: none -> large"])
    assert [each["rule"] for each in report["refused"]] == ["immutable"]


def test_status_reads_its_kinds_and_names_its_failures(command, tmp_path, monkeypatch):
    machine = {
        "kind": "AcmeMachine",
        "metadata": {"name": "m", "uid": "1"},
        "spec": {},
        "status": {"failureMessage": "Sold out"},
    }
    certificates = issue_certificates(tmp_path / "pki")
    server = Server(
        lambda request: Response({"items": [machine] * request.path.endswith("/acmemachines")}), certificates
    )
    kubeconfig = Api(server.url, "token", str(certificates.authority)).kubeconfig("management")
    (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    with contextlib.closing(server):
        (cluster,) = command("status", {"lab": CLUSTER})["clusters"]
    assert [(each["subject"], each["cause"]) for each in cluster["findings"]] == [("AcmeMachine/m", "stock-out")]
