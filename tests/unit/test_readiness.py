"""When a cluster counts as ready, and what is said when it is not."""

import asyncio
import contextlib
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import pulumi
import pytest

from gpufleet.capi.labels import POOL_LABEL
from gpufleet.checks.cloud_errors import CloudError
from gpufleet.gcp.cluster.capg import CAPG
from gpufleet.management.apply import wait
from gpufleet.management.client.kubernetes_api import ForbiddenError, KubernetesApi
from gpufleet.management.client.snapshot import Snapshot
from gpufleet.management.status.certificates import certificates_of, expiring
from gpufleet.management.status.diagnosis import obstacles
from gpufleet.management.status.drift import missing_templates, pool_drift
from gpufleet.management.status.gpu_nodes import GpuNodes
from gpufleet.management.status.progress import CHART_LABEL, Wanted, unfinished
from gpufleet.management.status.replacing import why_not_replaceable
from gpufleet.management.status.report import PoolStatus, cluster_status
from gpufleet.management.status.scopes import Changed, Recent, Scope
from gpufleet.nutanix.cluster.capx import CAPX
from sandbox.apiserver import Api
from sandbox.pki import issue_certificates
from sandbox.web import Response, Server
from tests import mocks
from tests.samples import gcp_cluster, valid, varied
from tests.statuses import NOW, conditions, item

WANTED = Wanted(["gpu"], ["operator"])


def sized(count):
    counts = dict.fromkeys(("replicas", "availableReplicas", "upToDateReplicas"), count)
    return {"spec": {"replicas": count}, **counts, "deprecated": {"v1beta1": {"updatedReplicas": count}}}


READY = {
    "Cluster": item("Cluster", "c", conditions=conditions(ControlPlaneInitialized="True")),
    "KubeadmControlPlane": item("KubeadmControlPlane", "plane", **sized(3)),
    "MachineDeployment": item("MachineDeployment", "gpu", **sized(1)),
    "Machine": item(
        "Machine",
        "m",
        labels={"cluster.x-k8s.io/control-plane": ""},
        nodeRef={"name": "m"},
        conditions=conditions(30, NodeReady="True", InfrastructureReady="True"),
    ),
    "GCPMachine": item("GCPMachine", "vm"),
    "HelmChartProxy": item("HelmChartProxy", "operator", conditions=conditions(HelmReleaseProxySpecsUpToDate="True")),
    "HelmReleaseProxy": item(
        "HelmReleaseProxy",
        "r",
        {"chartName": "gpu-operator"},
        {CHART_LABEL: "operator"},
        conditions=conditions(Ready="True"),
    ),
}
EXTERNAL_ETCD = {"clusterConfiguration": {"etcd": {"external": {"endpoints": ["https://etcd.invalid"]}}}}
TOPOLOGY = {"topology": {"version": "v1.37.0", "workers": {"machineDeployments": [{"name": "gpu"}]}}}


def snapshot(warning=None, **changes):
    by_kind = {kind: [body] for kind, body in varied(READY, changes).items()}
    return Snapshot(CAPG, by_kind, {"vm": warning} if warning else {}, NOW)


def status(**fields):
    return {"status": fields}


def topology(state, **changes):
    found = conditions(ControlPlaneInitialized="True", TopologyReconciled=state)
    return {"spec": TOPOLOGY, **status(conditions=found), **changes}


@pytest.mark.parametrize(
    "changes",
    [{}, {"Cluster": topology("True")}, {"Cluster": topology("False MachineDeploymentsUpgradeDeferred")}],
)
def test_ready(changes):
    assert list(unfinished(snapshot(**changes), WANTED, Scope())) == obstacles(snapshot(**changes)) == []


@pytest.mark.parametrize(
    ("changes", "missing"),
    [
        ({"KubeadmControlPlane": status(availableReplicas=1)}, "the control plane has 1 available"),
        ({"MachineDeployment": status(availableReplicas=0)}, "pool gpu has 0 available"),
        ({"MachineDeployment": status(replicas=2)}, "of 2 machines where 1 are wanted"),
        ({"MachineDeployment": status(deprecated={"v1beta1": {"updatedReplicas": 0}})}, "0 up to date"),
        ({"MachineDeployment": status(observedGeneration=1)}, "pool gpu has an edit that its controller has not seen"),
        ({"MachineDeployment": None}, "pool gpu does not exist"),
        ({"Cluster": topology("True", metadata={"generation": 3})}, "topology has not been applied"),
        ({"Cluster": topology("False ClusterUpgrading")}, "topology has not been applied"),
        ({"HelmReleaseProxy": None}, "chart operator has no current release"),
        ({"HelmReleaseProxy": status(observedGeneration=1)}, "chart operator has no current release"),
        ({"HelmChartProxy": status(observedGeneration=1)}, "chart operator has no current release"),
        ({"HelmReleaseProxy": status(conditions=conditions(Ready="False Failed no repo"))}, "not installed: no repo"),
    ],
)
def test_not_ready(changes, missing):
    (found,) = unfinished(snapshot(**changes), WANTED, Scope())
    assert missing in found


def without_node(minutes):
    return {"Machine": status(nodeRef=None, conditions=conditions(minutes, InfrastructureReady="True"))}


def etcd_unhealthy(minutes):
    return {
        "KubeadmControlPlane": status(conditions=conditions(minutes, EtcdClusterHealthy="Unknown Failed no leader"))
    }


@pytest.mark.parametrize(
    ("changes", "causes"),
    [
        (
            {"warning": "error retrieving bootstrap data: linked Machine's bootstrap.dataSecretName is nil"},
            [],
        ),
        ({"warning": "Reconcile error - Quota 'NVIDIA_L4_GPUS' exceeded"}, ["quota"]),
        (without_node(2), []),
        (
            {
                "HelmReleaseProxy": status(
                    conditions=conditions(HelmReleaseReady="False Failed Kubernetes cluster unreachable")
                )
            },
            [],
        ),
        (without_node(11), ["no-node"]),
        (etcd_unhealthy(1), []),
        (varied(etcd_unhealthy(6), {"KubeadmControlPlane": {"spec": {"kubeadmConfigSpec": EXTERNAL_ETCD}}}), []),
        (etcd_unhealthy(6), ["etcd"]),
        ({"HelmReleaseProxy": status(conditions=conditions(HelmReleaseReady="False HelmReleasePending"))}, []),
        (
            {"HelmReleaseProxy": status(conditions=conditions(HelmReleaseReady="False HelmInstallOrUpgradeFailed"))},
            ["chart"],
        ),
    ],
)
def test_only_what_will_not_pass_by_itself_is_a_finding(changes, causes):
    assert [finding.cause for finding in obstacles(snapshot(**changes))] == causes


@pytest.mark.parametrize(
    ("fields", "minutes", "cause", "advice"),
    [
        ({"failureMessage": "no available GPUs found"}, 1, "no-free-gpu", "then delete the Machine"),
        ({"failureMessage": "anything else"}, 1, "cloud-error", "then delete the Machine"),
        ({"conditions": conditions(6, VMProvisioned="False Failed no GPU resources")}, 6, "no-free-gpu", "power-on"),
        ({"conditions": conditions(6, VMAddressesAssigned="False Failed no IP address")}, 6, "no-address", "subnet"),
        ({"conditions": conditions(1, VMAddressesAssigned="False Failed no IP address")}, 1, None, ""),
        ({"vmUUID": "u"}, 11, "vm-not-ready", "tasks"),
        ({"vmUUID": "u"}, 2, None, ""),
        ({"vmUUID": "u", "ready": True}, 60, None, ""),
    ],
)
def test_a_nutanix_machine_that_capx_gave_up_on_or_retries_in_silence(fields, minutes, cause, advice):
    machine = item("NutanixMachine", "vm", **fields)
    machine["metadata"]["creationTimestamp"] = (NOW - timedelta(minutes=minutes)).isoformat()
    found = obstacles(Snapshot(CAPX, {"Cluster": [READY["Cluster"]], "NutanixMachine": [machine]}, {}, NOW))
    assert [each.cause for each in found] == ([cause] if cause else [])
    assert all(advice in each.advice and "the controller retries" not in each.advice for each in found)


@pytest.fixture
def waited(monkeypatch):
    """Runs a wait over a script of polls, on a clock that each pause moves on. The last poll repeats."""

    def run(*polls, seconds=600):
        script, clock = list(polls), [0]

        def poll(*_):
            if isinstance(answer := script.pop(0) if script[1:] else script[0], Exception):
                raise answer
            return answer

        async def pause(length):
            clock[0] += length

        monkeypatch.setattr(wait, "take_snapshot", poll)
        monkeypatch.setattr(wait, "time", SimpleNamespace(monotonic=lambda: clock[0]))
        monkeypatch.setattr(wait, "asyncio", SimpleNamespace(sleep=pause, to_thread=asyncio.to_thread))
        (cluster,) = valid(gcpClusters={"c": gcp_cluster()}).clusters
        cluster = replace(cluster, settings=replace(cluster.settings, create_timeout_seconds=seconds))
        live = SimpleNamespace(api=None, objects={})
        waiting = wait.Wait(live, cluster, None).until_none(lambda found: unfinished(found, WANTED, Scope()))
        return mocks.run(lambda: pulumi.export("done", pulumi.Output.from_input(waiting))).warnings

    return run


NO_QUOTA = snapshot("Quota exceeded", MachineDeployment=status(availableReplicas=0))


def test_a_wait_survives_a_failed_poll_and_keeps_quiet_about_what_passes(waited):
    assert waited(CloudError("unreachable"), NO_QUOTA, NO_QUOTA, snapshot()) == []


def test_a_refusal_fails_a_wait_at_once(waited):
    with pytest.raises(wait.RefusedWaitError, match=r"answered 403.*`gpufleet doctor` prints a Role"):
        waited(ForbiddenError("it answered 403"), snapshot())


def test_an_answer_that_is_not_json_counts_as_a_failed_poll(tmp_path):
    certificates = issue_certificates(tmp_path)
    with contextlib.closing(Server(lambda _: Response(b"<html>Sign in</html>"), certificates)) as proxy:
        api = KubernetesApi(
            {"context": "a", "kubeconfig": Api(proxy.url, "token", str(certificates.authority)).kubeconfig("a")}
        )
        with pytest.raises(CloudError, match="not JSON"):
            api.nodes("")


def test_a_wait_warns_once_of_what_lasts(waited):
    (warning,) = waited(*[NO_QUOTA] * 50, snapshot())
    assert "GCPMachine/vm: quota" in warning


def test_a_wait_that_gives_up_says_what_is_missing_and_why(waited):
    with pytest.raises(
        wait.NotReadyError, match=r"(?s)after 30 s.*missing: pool gpu has 0.*because: GCPMachine/vm: quota"
    ):
        waited(NO_QUOTA, seconds=30)


WORKER = {
    "metadata": {"labels": {"cluster.x-k8s.io/control-plane": None, POOL_LABEL: "gpu"}},
    "spec": {"infrastructureRef": {"name": "vm"}, "version": "v1.36.8"},
}
RUNNING = {
    "Cluster": {"metadata": {"creationTimestamp": NOW.isoformat()}},
    "Machine": WORKER,
    "MachineDeployment": {"spec": {"template": {"metadata": {"labels": {POOL_LABEL: "gpu"}}}}},
    "GCPMachine": {"spec": {"guestAccelerators": [{"count": 2}]}},
    "GCPCluster": varied(item("GCPCluster", "g"), {"metadata": {"creationTimestamp": NOW.isoformat()}}),
}


def status_of(gpu_nodes=None, **changes):
    found = snapshot(**varied(RUNNING, changes))
    return cluster_status("c", found, WANTED, gpu_nodes or GpuNodes())


def test_status_counts_each_pools_machines_and_the_gpus_of_those_that_are_ready():
    assert status_of().pools == [PoolStatus("control-plane", 3, 0, 0, 0, 0), PoolStatus("gpu", 1, 1, 1, 1, 2)]
    outdated = status(conditions=conditions(NodeReady="False", UpToDate="False NotUpToDate"))
    assert status_of(Machine=outdated).pools[1] == PoolStatus("gpu", 1, 1, 0, 0, 0)


@pytest.mark.parametrize(
    ("changes", "state", "causes"),
    [
        ({}, "ready", []),
        ({"MachineDeployment": status(availableReplicas=0)}, "changing", []),
        ({"gpu_nodes": GpuNodes(waiting=["no GPU yet"])}, "changing", []),
        ({"Cluster": {"metadata": {"deletionTimestamp": NOW.isoformat()}}}, "deleting", []),
        ({"Cluster": {"spec": {"paused": True}}}, "stuck", ["paused"]),
        ({"Cluster": {"metadata": {"creationTimestamp": "2025-01-01T00:00:00Z"}}}, "stuck", ["missing-controller"]),
        ({"Cluster": {"spec": {"topology": {"classRef": {"name": "x"}}}}}, "stuck", ["missing-cluster-class"]),
        (
            {"Machine": {"metadata": {"deletionTimestamp": NOW.isoformat(), "finalizers": ["x"]}}},
            "stuck",
            ["finalizer"],
        ),
        ({"GCPMachine": status(failureMessage="ZONE_RESOURCE_POOL_EXHAUSTED")}, "stuck", ["stock-out"]),
        ({"GCPMachine": status(failureMessage="instance state TERMINATED")}, "stuck", ["vm-stopped"]),
        ({"GCPMachine": status(failureMessage="anything else")}, "stuck", ["cloud-error"]),
        (
            {"MachineDeployment": status(conditions=conditions(ScalingUp="True Up version skew"))},
            "stuck",
            ["version-skew"],
        ),
    ],
)
def test_the_state_and_its_cause(changes, state, causes):
    found = status_of(**changes)
    assert (found.state, [finding.cause for finding in found.findings]) == (state, causes)


@pytest.mark.parametrize(
    ("expiry", "days", "words", "is_finding"),
    [
        ("2026-12-01", 60, "they are renewed from 2026-10-02 on", False),
        ("2026-12-01", None, "nothing renews them", False),
        ("2026-01-20", None, "nothing renews them", True),
        ("2026-01-20", 60, "they are renewed from 2025-11-21 on", True),
    ],
)
def test_status_gives_the_certificates_date_and_fails_if_none_will_renew_them(expiry, days, words, is_finding):
    found = snapshot(
        Machine={
            "spec": {"infrastructureRef": {"name": "vm"}},
            "status": {"certificatesExpiryDate": f"{expiry}T00:00:00Z"},
        },
        KubeadmControlPlane={"spec": {"rollout": {"before": {"certificatesExpiryDays": days}}}},
    )
    certificates = certificates_of(found)
    assert f"expire on {expiry}, and {words}" in str(certificates)
    assert [each.cause for each in expiring(certificates, found)] == ["certificates"] * is_finding


def short(count, of):
    return {"spec": {"replicas": of}, **status(**sized(of) | {"availableReplicas": count, "spec": None})}


def rolled(changes):
    return varied(changes, {"spec": {"template": {"spec": {"version": "v1.37.0"}}}})


FAILED_CHART = {"HelmReleaseProxy": status(conditions=conditions(Ready="False Failed no repo"))}


@pytest.mark.parametrize(
    ("before", "after", "is_awaited"),
    [
        ({"MachineDeployment": short(2, 3)}, {"MachineDeployment": short(2, 3)}, False),
        ({"MachineDeployment": short(3, 3)}, {"MachineDeployment": short(2, 3)}, False),
        ({"MachineDeployment": short(2, 3)}, {"MachineDeployment": short(2, 4)}, True),
        ({"MachineDeployment": short(2, 3)}, {"MachineDeployment": short(3, 4)}, False),
        ({"MachineDeployment": short(3, 3)}, {"MachineDeployment": rolled(short(2, 3))}, True),
        ({"MachineDeployment": None}, {"MachineDeployment": short(0, 1)}, True),
        (FAILED_CHART, FAILED_CHART, False),
        ({"HelmChartProxy": {"metadata": {"generation": 1}}}, FAILED_CHART, True),
    ],
    ids=["dead", "dies", "grows", "has grown", "rolls", "new", "failed chart", "edited chart"],
)
def test_a_run_waits_only_for_what_it_changed(before, after, is_awaited):
    assert any(unfinished(snapshot(**after), WANTED, Scope()))
    assert any(unfinished(snapshot(**after), WANTED, Changed(snapshot(**before)))) == is_awaited


def test_status_sees_a_missing_template_and_a_pool_that_is_being_deleted():
    (cluster,) = valid(gcpClusters={"c": gcp_cluster()}).clusters
    by_kind = {each["kind"]: [each] for each in cluster.bodies}
    missing = missing_templates(cluster, Snapshot(CAPG, by_kind, {}, NOW), lambda kind, name: "gpu" not in name)
    assert {each.subject.partition("/")[0] for each in missing} == {"GCPMachineTemplate", "KubeadmConfigTemplate"}
    deleting = varied(by_kind["MachineDeployment"][0], {"metadata": {"deletionTimestamp": NOW.isoformat()}})
    found = pool_drift(cluster, Snapshot(CAPG, by_kind | {"MachineDeployment": [deleting]}, {}, NOW))
    assert [each.cause for each in found] == ["deleting"]


@pytest.mark.parametrize(
    ("others", "words"), [([], "only copy of etcd"), (["True", "False"], "quorum"), (["True", "True"], None)]
)
def test_replace_keeps_etcds_quorum(others, words):
    member = varied(READY["Machine"], {"metadata": {"ownerReferences": [{"kind": "KubeadmControlPlane"}]}})
    machines = [member, *(varied(member, status(conditions=conditions(Ready=state))) for state in others)]
    reason = why_not_replaceable(member, Snapshot(CAPG, {"Machine": machines}, {}, NOW))
    assert words in reason if words else reason is None


def test_replace_refuses_a_node_of_a_pool_that_is_too_far_behind_to_make_another():
    worker = varied(READY["Machine"], WORKER)
    worker["metadata"]["ownerReferences"] = [{"kind": "MachineSet"}]
    worker["metadata"]["labels"]["cluster.x-k8s.io/deployment-name"] = "gpu"
    by_kind = {
        "KubeadmControlPlane": [item("KubeadmControlPlane", "plane", {"version": "v1.36.8"})],
        "MachineDeployment": [item("MachineDeployment", "gpu", {"template": {"spec": {"version": "v1.34.3"}}})],
    }
    assert "holdUpgrade" in why_not_replaceable(worker, Snapshot(CAPG, by_kind, {}, NOW))


def test_a_run_does_not_take_its_own_edit_for_one_that_was_cut_short():
    applied = {"metadata": {"managedFields": [{"operation": "Apply", "time": NOW.isoformat()}]}}
    after = snapshot(MachineDeployment=varied(short(1, 2), applied))
    assert any(unfinished(after, WANTED, Recent(after, 600)))
    assert not any(unfinished(after, WANTED, Recent(snapshot(MachineDeployment=short(1, 2)), 600)))
