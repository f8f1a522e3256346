"""Which GPU faults have a node replaced, and what `status` says of a node's GPUs."""

import json
import re

import pytest
import yaml

from gpufleet.capi.labels import POOL_LABEL
from gpufleet.gcp.cluster.capg import CAPG
from gpufleet.management.client.snapshot import Snapshot
from gpufleet.management.status.gpu_nodes import judge_gpu_nodes
from sandbox.workload.kernel_log import xid_line
from tests.samples import checked, gcp_cluster, problems, valid
from tests.statuses import NOW, conditions, item


def cluster(pool=None, **changes):
    return valid(gcpClusters={"c": gcp_cluster(pools={"gpu": pool or {}}, **changes)}).clusters[0]


def body_of(manifests, kind, name):
    return next((each.body for each in manifests.objects if (each.kind, each.name) == (kind, name)), None)


def is_fatal(manifests, line):
    delivered = yaml.safe_load_all(body_of(manifests, "ConfigMap", "c-gpu-health")["data"]["manifest.yaml"])
    (config,) = (json.loads(each["data"]["gpu.json"]) for each in delivered if each["kind"] == "ConfigMap")
    # The detector matches a pattern against the end of the log.
    return any(re.search(rf"{rule['pattern']}\Z", line) for rule in config["rules"] if rule["type"] == "permanent")


@pytest.mark.parametrize(
    ("xid", "expected"), [(79, True), (48, True), (13, False), (7, False), (179, False), (790, False)]
)
def test_only_a_fatal_xid_sets_the_condition(xid, expected):
    assert is_fatal(cluster(), xid_line(xid)) == expected


def test_the_detector_runs_only_where_there_are_gpus():
    assert not body_of(cluster({"gpu": None}), "ClusterResourceSet", "c-gpu-health")


@pytest.mark.parametrize(
    ("pool", "watched", "most"),
    [
        ({}, ["GpuUnhealthy"], 1),
        ({"replicas": 2}, ["GpuUnhealthy"], 1),
        ({"replicas": 10}, ["GpuUnhealthy"], 4),
        ({"healthCheck": {"gpuFaults": "report", "conditions": [{"type": "Mine"}]}}, ["Mine"], 2),
    ],
)
def test_the_health_check_replaces_a_broken_node_and_never_all_of_several(pool, watched, most):
    spec = body_of(cluster(pool), "MachineHealthCheck", "c-gpu-a")["spec"]
    assert [each["type"] for each in spec["checks"]["unhealthyNodeConditions"][2:]] == watched
    assert spec["remediation"]["triggerIf"]["unhealthyLessThanOrEqualTo"] == most


@pytest.mark.parametrize(
    ("changes", "path"),
    [
        ({"addons": {"gpuHealth": {"fatalXids": [79, 13]}}}, "addons.gpuHealth.fatalXids[1]"),
        ({"addons": {"gpuHealth": {"fatalXids": []}}}, "addons.gpuHealth.fatalXids"),
        ({"pools": {"gpu": {"gpu": None, "healthCheck": {"gpuFaults": "report"}}}}, "pools.gpu.healthCheck.gpuFaults"),
        (
            {"pools": {"gpu": {"healthCheck": {"conditions": [{"type": "Ready"}]}}}},
            "pools.gpu.healthCheck.conditions[0].type",
        ),
        ({"pools": {"gpu": {"gpu": None, "driver": {"version": "580.95.05"}}}}, "pools.gpu.driver"),
        ({"pools": {"gpu": {"driver": {"version": "latest"}}}}, "pools.gpu.driver.version"),
    ],
)
def test_a_key_that_could_not_work_is_refused(changes, path):
    report = checked(gcpClusters={"c": gcp_cluster(**changes)})[1]
    assert {place for place, _ in problems(report)} == {f"gcpClusters.c.{path}"}


def gpus(count):
    return {"nvidia.com/gpu": str(count)}


@pytest.mark.parametrize(
    ("status", "minutes", "reason", "expected"),
    [
        ({"allocatable": gpus(8), "capacity": gpus(8)}, 60, None, []),
        ({"allocatable": gpus(7), "capacity": gpus(8)}, 1, None, ["gpu-missing: it offers 7 of its 8"]),
        ({"allocatable": gpus(7), "capacity": gpus(7)}, 1, None, ["gpu-missing: it offers 7 of its 8"]),
        ({"allocatable": gpus(0)}, 5, "PodInitializing", ["offers no GPU yet"]),
        ({}, 30, None, ["no-gpu: it offers no GPU, long after"]),
        ({}, 1, "ImagePullBackOff", ["has ImagePullBackOff on driver:580-flatcar"]),
    ],
)
def test_a_node_is_held_to_the_cards_of_its_vm(status, minutes, reason, expected):
    by_kind = {
        "Machine": [
            item("Machine", "m", {"infrastructureRef": {"name": "vm"}}, {POOL_LABEL: "gpu"}, nodeRef={"name": "n"})
        ],
        "GCPMachine": [item("GCPMachine", "vm", {"guestAccelerators": [{"count": 8}]})],
    }
    node = item("Node", "n", conditions=conditions(minutes, Ready="True"), **status)
    container = {"image": "driver:580-flatcar", "state": {"waiting": {"reason": reason}}}
    pod = item("Pod", "p", {"nodeName": "n"}, containerStatuses=[container])
    found = judge_gpu_nodes([node], [pod], cluster({"gpu": {"count": 8}}), Snapshot(CAPG, by_kind, {}, NOW))
    said = [*found.waiting, *map(str, found.findings)]
    assert len(said) == len(expected) and all(part in text for part, text in zip(expected, said, strict=True))
