"""What `gpufleet check` believes, held against the real engine, webhooks and Helm controller."""

import json
import secrets

import pytest
import yaml
from hypothesis import assume, given, settings

from gpufleet.config.stack_file import read_stack_file
from sandbox.processes import wait_for
from tests.samples import checked, gcp_cluster, valid
from tests.strategies import GCP_CLUSTERS, NUTANIX_CLUSTERS

ECHO = "import json, pulumi\npulumi.export('seen', json.dumps(pulumi.Config().require_object('probe')))\n"
SCALARS = """
    1.30 550.90 0123 0189 1234e5 0x1F 0o17 1_000 +7 .5 1e3
    yes no on off y True FALSE 2026-12-25 1.36.8 12:30 '1.30' "a\\tb" né
"""
PROBE = f"""\
x-base: &base {{a: 1, b: [2, 3]}}
config:
  # a comment
  gpufleet:probe:
    scalars: [{", ".join(SCALARS.split())}]
    merged: {{<<: *base, a: 9}}
    alias: *base
    block: |
      two
      lines
    1: numeric key
"""


@pytest.fixture(scope="module")
def echo(new_stack):
    stack = new_stack(program=ECHO)
    return stack, yaml.safe_load(stack.file.read_text())["encryptionsalt"]


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_a_stack_file_is_read_as_the_engine_reads_it(echo, encoding, newline):
    stack, salt = echo
    stack.file.write_text(f"encryptionsalt: {salt}\n{PROBE}", encoding, newline=newline)
    ours = read_stack_file(stack.file).config.values["gpufleet:probe"]
    stack.up()
    assert ours == json.loads(stack.outputs()["seen"])


@pytest.mark.parametrize("fault", ["    alias: again\n", "\tindented: 1\n"])
def test_what_we_cannot_read_the_engine_cannot(echo, fault):
    stack, salt = echo
    stack.file.write_text(f"encryptionsalt: {salt}\n{PROBE}{fault}")
    assert stack.gpufleet("check", "--stack", "test").returncode == 2
    stack.preview(ok=False)


def test_preview_and_check_report_the_same_problems(new_stack):
    stack = new_stack()
    stack.add_gcp_cluster(kubernetesVersion=1.30, pools={"gpu": {"gpu": {"count": 3}, "replica": 2}})
    # Keys with nothing after them.
    stack.file.write_text(
        stack.file.read_text().replace("        gpu:\n", "        gpu:\n          labels:\n          taints:\n", 1)
    )
    problems = json.loads(stack.gpufleet("check", "--stack", "test", "--json").stdout)["problems"]
    refused = stack.preview(ok=False)
    assert len(problems) == 3 == refused.output.count("  error: gcpClusters") and refused.steps == set()
    assert all(f"{problem['path']}: {problem['message']}" in refused.output for problem in problems)


def apply(api, body, query=""):
    prefix = "/api" if body["apiVersion"] == "v1" else "/apis"
    plural = body["kind"].lower()[:-1] + "ies" if body["kind"].endswith("y") else body["kind"].lower() + "s"
    api.create(
        f"{prefix}/{body['apiVersion']}/namespaces/{body['metadata']['namespace']}/{plural}?fieldValidation=Strict{query}",
        body,
    )


@settings(max_examples=20)
@given(GCP_CLUSTERS, NUTANIX_CLUSTERS)
def test_the_real_webhooks_accept_whatever_passes_check(sandbox, on_gcp, on_nutanix):
    fleet, report = checked(gcpClusters={"sample": on_gcp}, nutanixClusters={"other-sample": on_nutanix})
    assume(not report.failed)
    for item in (item for cluster in fleet.clusters for item in cluster.objects):
        # The sandbox has no CAPX. The contract tests hold its kinds to their schemas.
        if not item.kind.startswith("Nutanix"):
            apply(sandbox.management, item.body, "&dryRun=All")


def test_chart_values_come_out_of_the_helm_controllers_template_as_they_went_in(sandbox):
    namespace, api = f"t{secrets.token_hex(4)}", sandbox.management
    text = {"note": '{{ .Cluster.Kind }} {{{ "}}, a,b\n{{/* x', "version": "1e3", "answer": "y"}
    cluster = gcp_cluster(namespace=namespace, addons={"cni": {"values": {"extra": text}}})
    (manifests,) = valid(gcpClusters={"train": cluster}).clusters
    api.create("/api/v1/namespaces", {"metadata": {"name": namespace}})
    # With no control plane, the infrastructure is never asked for machines.
    infrastructure = {"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "StandIn", "name": "nothing"}
    apply(
        api,
        {
            "apiVersion": "infrastructure.cluster.x-k8s.io/v1beta2",
            "kind": "StandIn",
            "metadata": {"name": "nothing", "namespace": namespace},
        },
    )
    apply(api, {**manifests.cluster.body, "spec": {"infrastructureRef": infrastructure}})
    apply(api, next(item.body for item in manifests.objects if item.logical_name == "train/cni"))
    releases = f"/apis/addons.cluster.x-k8s.io/v1alpha1/namespaces/{namespace}/helmreleaseproxies"
    (release,) = wait_for("a release", lambda: api.get(releases)["items"])
    assert yaml.safe_load(release["spec"]["values"])["extra"] == text
