"""Each gap, made on this machine, in simulated clouds, or in a stand-in API server. The sandbox has the rest."""

import json
import os
import sys
import threading
from types import SimpleNamespace

import pytest

from gpufleet.capi.objects import plural_of
from gpufleet.doctor.examination import side_by_side
from gpufleet.sections.prerequisites import Area, Extra, Finding, Verdict
from sandbox.processes import LOOPBACK, free_port
from sandbox.web import Response, Server
from tests.samples import gcp_cluster, nutanix_cluster, write_stack

TEMPLATE = {"t": {"project": "acme-ml", "gpu": {"type": "l4"}}}
ACCESS = {"ml": {"project": "acme-ml"}}


@pytest.fixture
def doctor(cli, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))

    def run(pulumi=None, **sections):
        """By text, each finding that is not `ok`."""
        if pulumi:
            (program := tmp_path / "bin/pulumi").write_text(f"#!/bin/sh\n{pulumi}")
            program.chmod(0o755)
        ran = cli("doctor", "--json", write_stack(tmp_path / "stack.yaml", **sections))
        findings = json.loads(ran.out)["findings"]
        assert ran.code == any(each["verdict"] == "gap" for each in findings)
        return {each["text"]: each for each in findings if each["verdict"] != "ok"}

    return run


@pytest.fixture
def management(tmp_path, monkeypatch):
    """An API server that allows everything, and has only the objects of this list."""
    objects = []

    def answer(request):
        plural = request.path.rpartition("/")[2]
        if plural in ("deployments", "clusterclasses", "extensionconfigs", "configmaps"):
            return Response({"items": [each for each in objects if plural_of(each["kind"]) == plural]})
        return Response({"status": {"allowed": True}}) if request.method == "POST" else Response({}, 404)

    server = Server(answer, None)
    point_at(server.url, tmp_path, monkeypatch)
    yield objects
    server.close()


def point_at(url, folder, monkeypatch):
    kubeconfig = {
        "clusters": [{"name": "a", "cluster": {"server": url}}],
        "contexts": [{"name": "management", "context": {"cluster": "a"}}],
    }
    (folder / "kubeconfig").write_text(json.dumps(kubeconfig))
    monkeypatch.setattr("kubernetes.config.kube_config.KUBE_CONFIG_DEFAULT_LOCATION", str(folder / "kubeconfig"))


def deployment(label, image, ready=1):
    return {
        "kind": "Deployment",
        "metadata": {"name": "manager", "namespace": "system", "labels": {"cluster.x-k8s.io/provider": label}},
        "spec": {"template": {"spec": {"containers": [{"image": image}]}}},
        "status": {"availableReplicas": ready},
    }


def one(findings, words):
    (found,) = (each for text, each in findings.items() if words in text)
    return found


def test_pulumi_is_missing_old_or_logged_out(doctor):
    assert "get.pulumi.com" in one(doctor(), "Pulumi is not installed")["fix"]
    found = doctor(pulumi='[ "$1" = version ] && echo v3.99.0')
    assert one(found, "older than 3.125") and one(found, "not logged in")["fix"] == "pulumi login"
    assert doctor(pulumi="echo v3.125.0") == {}


def test_a_missing_plugin_is_a_gap_only_if_pulumi_may_not_download_it(doctor, project, monkeypatch):
    monkeypatch.delenv("PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION", raising=False)
    found = one(doctor(gcpTemplates=TEMPLATE), "gcp plugin")
    assert found["verdict"] == "unknown" and found["fix"].startswith("pulumi plugin install resource gcp 10.")
    monkeypatch.setenv("PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION", "true")
    assert one(doctor(gcpTemplates=TEMPLATE), "gcp plugin")["verdict"] == "gap"
    listed = json.dumps([{"name": "gcp", "version": found["fix"].split()[-1]}])
    assert doctor(pulumi=f"[ $1 = plugin ] && echo '{listed}' || echo v3.200.0", gcpTemplates=TEMPLATE) == {}


def test_a_missing_extra():
    (found,) = Extra("gcp", "absent.module").examine()
    assert (found.verdict, found.fix) == ("gap", f"{sys.executable} -m pip install 'google-cloud-compute>=1.40'")


def test_no_google_login(doctor):
    assert one(doctor(gcpTemplates=TEMPLATE), "no usable Google")["fix"] == "gcloud auth application-default login"


def test_a_disabled_api_and_missing_permissions(doctor, project):
    project.disabled_apis, project.permissions = ["compute.googleapis.com"], ["iam.roles.create"]
    found = doctor(gcpTemplates=TEMPLATE, gcpAccess=ACCESS)
    assert one(found, "not enabled")["fix"] == "gcloud services enable compute.googleapis.com --project=acme-ml"
    fix = one(found, "iam.serviceAccounts.create")["fix"]
    assert "--role=roles/iam.serviceAccountAdmin" in fix and "roleAdmin" not in fix
    assert project.requests == []


def test_it_goes_on_past_a_server_that_does_not_answer(doctor, project, tmp_path, monkeypatch):
    point_at(f"http://{LOOPBACK}:{free_port()}", tmp_path, monkeypatch)
    project.quota = {"NVIDIA_L4_GPUS": 0}
    found = doctor(gcpClusters={"train": gcp_cluster()})
    assert one(found, "could not be reached")["verdict"] == one(found, "NVIDIA_L4_GPUS")["verdict"] == "gap"


def test_stock_nodes_need_a_nat(doctor, project, management):
    project.insert("global/networks", {"name": "shared", "autoCreateSubnetworks": True})
    stock = {"machineDefaults": {"image": None, "os": "ubuntu-24.04"}}
    clusters = {"train": gcp_cluster(network={"name": "shared", "egress": "existing-nat"}, **stock)}
    assert one(doctor(gcpClusters=clusters), "gcloud compute routers nats create")
    router = {"name": "r", "network": project.link("global/networks/shared"), "nats": [{"name": "n"}]}
    project.insert("regions/us-central1/routers", router)
    assert not any(each["area"] == "the cloud" for each in doctor(gcpClusters=clusters).values())


def test_an_empty_cluster_gets_the_whole_clusterctl_init(doctor, project, management):
    found = doctor(gcpClusters={"train": gcp_cluster(namespace="ml")})
    assert one(found, "not found:")["fix"] == (
        'GCP_B64ENCODED_CREDENTIALS="${GCP_B64ENCODED_CREDENTIALS-}" clusterctl init --core cluster-api:v1.14.2 '
        "--bootstrap kubeadm:v1.14.2 --control-plane kubeadm:v1.14.2 --addon helm:v0.6.4 "
        "--infrastructure gcp:v1.13.1 --wait-providers --kubeconfig-context=management"
    )
    assert one(found, "no namespace ml")["fix"] == "kubectl --context=management create namespace ml"
    assert one(found, "no CRD serves") and one(found, "needs clusterctl") and one(found, "needs kubectl")
    assert not any("needs gcloud" in text for text in found)


def test_nutanix_also_needs_caren_and_its_class(doctor, management, prism):
    found = doctor(nutanixClusters={"edge": nutanix_cluster(prism={"url": prism.url})})
    fix = one(found, "not found:")["fix"]
    assert "EXP_RUNTIME_SDK=true" in fix and "--runtime-extension nutanix:v0.50.0" in fix
    assert one(found, "no ClusterClass")["fix"].endswith("/releases/download/v0.50.0/nutanix-cluster-class.yaml")
    assert "--namespace default apply --server-side -f https://" in one(found, "no ClusterClass")["fix"]
    assert "cluster-api:v1.12.11" in fix


def test_controllers_that_are_old_new_or_down(doctor, project, management):
    management += [
        deployment("cluster-api", "a.invalid:5000/capi:v1.13.1"),
        deployment("bootstrap-kubeadm", "a.invalid/bootstrap:v1.99.0"),
        deployment("addon-helm", "a.invalid/helm:v0.6.4", ready=0),
        deployment("infrastructure-gcp", "a.invalid/capg:v1.10.0"),
    ]
    found = doctor(gcpClusters={"train": gcp_cluster()})
    upgrade = (
        'GCP_B64ENCODED_CREDENTIALS="${GCP_B64ENCODED_CREDENTIALS?}" clusterctl upgrade apply --infrastructure gcp:'
    )
    assert one(found, "v1.10.0 is too old")["fix"].startswith(upgrade)
    assert one(found, "an identity of its own")["verdict"] == "unknown"
    assert one(found, "v1.99.0 is not a version")["verdict"] == "unknown" and one(found, "addon-helm is not running")
    assert "--core" not in one(found, "not found: control-plane-kubeadm")["fix"]
    assert not any("v1.13.1" in text for text in found)


def test_caren_is_judged_by_its_own_image_and_needs_feature_gates(doctor, management, prism):
    management += [
        deployment("cluster-api", "a.invalid/capi:v1.12.8"),
        deployment("runtime-extension-caren", "a.invalid/cluster-api-runtime-extensions-nutanix:v0.49.0"),
        deployment("runtime-extension-caren", "a.invalid/mindthegap:v1.25.1"),
    ]
    found = doctor(nutanixClusters={"edge": nutanix_cluster(prism={"url": prism.url})})
    assert one(found, "v0.49.0 is too old") and "--runtime-extension" not in one(found, "not found:")["fix"]
    assert "ClusterTopology=true,RuntimeSDK=true" in one(found, "cluster-api runs without")["fix"]


def waiting_for(wait):
    def examine():
        yield Finding(Area.CLOUD, Verdict.OK, "before")
        wait()
        yield Finding(Area.CLOUD, Verdict.OK, "after")

    return SimpleNamespace(area=Area.CLOUD, examine=examine)


def test_questions_are_asked_side_by_side():
    both = threading.Barrier(2, timeout=20)
    assert [each.text for each in side_by_side([waiting_for(both.wait)] * 2)] == ["before", "after"] * 2


def test_a_question_that_never_ends_is_a_gap():
    never = threading.Event()
    found = side_by_side([waiting_for(never.wait)], seconds=1)
    never.set()
    assert [each.text for each in found] == ["before", "a question had no answer after 1 s"]


@pytest.mark.parametrize("body", [b"<html>Log in</html>", {}])
def test_a_proxy_that_answers_in_a_servers_place(doctor, project, tmp_path, monkeypatch, body):
    server = Server(lambda _: Response(body), None)
    point_at(server.url, tmp_path, monkeypatch)
    monkeypatch.setenv("GOOGLE_COMPUTE_CUSTOM_ENDPOINT", server.url)
    found = doctor(gcpClusters={"train": gcp_cluster()})
    server.close()
    assert one(found, "context management gave an answer") and one(found, "Pulumi is not installed")


def test_a_stack_with_errors_still_gives_json(doctor):
    assert one(doctor(gcpClusters={"train": gcp_cluster(region=None)}), "gcpClusters.train.region")["verdict"] == "gap"


def with_condition(kind, name, condition, status):
    conditions = [{"type": condition, "status": status, "message": "no such handler"}]
    return {"kind": kind, "metadata": {"name": name, "namespace": "default"}, "status": {"conditions": conditions}}


@pytest.mark.parametrize("status", ["True", "False"])
def test_a_class_counts_only_once_its_extension_has_filled_it_in(doctor, management, prism, status):
    management += [
        with_condition("ClusterClass", "nutanix-quick-start", "VariablesReady", status),
        with_condition("ExtensionConfig", "cluster-api-runtime-extensions-nutanix", "Discovered", status),
    ]
    found = doctor(nutanixClusters={"edge": nutanix_cluster(prism={"url": prism.url})})
    assert len([text for text in found if "no such handler" in text]) == (0 if status == "True" else 2)


def test_one_management_cluster_for_both_clouds_gets_the_cluster_api_that_nutanix_needs(
    doctor, project, management, prism
):
    edge = nutanix_cluster(prism={"url": prism.url})
    fix = one(doctor(gcpClusters={"train": gcp_cluster()}, nutanixClusters={"edge": edge}), "not found:")["fix"]
    assert "cluster-api:v1.12.11" in fix and "v1.14" not in fix and "CLUSTER_TOPOLOGY=true" in fix


@pytest.mark.parametrize(("version", "is_gap"), [("v1.12.11", True), ("v1.14.2", False)])
def test_the_installed_cluster_api_must_run_the_clusters_kubernetes(doctor, project, management, version, is_gap):
    management.append(deployment("cluster-api", f"a.invalid/capi:{version}"))
    train = gcp_cluster(kubernetesVersion="v1.37.1", machineDefaults={"image": "capi-ubuntu-2404-v1-37-1"})
    assert any("runs 1.29 to 1.36" in text for text in doctor(gcpClusters={"train": train})) == is_gap


@pytest.mark.parametrize("constraint", ["iam", "iam.managed"])
def test_a_policy_that_forbids_the_key_is_a_gap(doctor, project, constraint):
    access = {"a": {"project": "acme-ml", "capgKey": True}}
    assert not any("policy" in text for text in doctor(gcpAccess=access))
    project.enforced_constraints = [f"{constraint}.disableServiceAccountKeyCreation"]
    found = one(doctor(gcpAccess=access), "forbids the key")
    assert found["verdict"] == "gap" and "gcloud org-policies set-policy" in found["fix"]


def test_a_policy_that_cannot_be_read_is_not_passed(doctor, project, monkeypatch):
    monkeypatch.setenv("GOOGLE_ORG_POLICY_CUSTOM_ENDPOINT", os.environ["GOOGLE_ORG_POLICY_CUSTOM_ENDPOINT"] + "off/")
    found = doctor(gcpAccess={"a": {"project": "acme-ml", "capgKey": True}})
    assert one(found, "could not be read")["verdict"] == "unknown"


def test_quota_that_cannot_be_seen_in_a_new_project_is_a_gap(doctor, project, management):
    project.disabled_apis = ["compute.googleapis.com"]
    found = doctor(gcpAccess={"a": {"project": "acme-ml"}}, gcpClusters={"train": gcp_cluster(accessRef="a")})
    assert one(found, "its GPU quota cannot be seen")["fix"].startswith("gcloud services enable compute")


def test_a_cluster_of_the_same_name_in_the_project_is_a_gap(doctor, project, management):
    project.insert("global/addresses", {"name": "train-apiserver"})
    assert one(doctor(gcpClusters={"train": gcp_cluster()}), "the load balancer train-apiserver")["verdict"] == "gap"
