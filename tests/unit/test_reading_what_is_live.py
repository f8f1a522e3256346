"""The checks that come before a run's first write, over a management cluster in memory."""

import collections
import copy

import pytest

from gpufleet.checks.cloud_errors import CloudError
from gpufleet.checks.report import Report
from gpufleet.gcp.cluster.capg import CAPG
from gpufleet.management.client import inventory
from gpufleet.management.client.kubernetes_api import BusyError, ForbiddenError
from gpufleet.management.client.managed_fields import set_by_others, set_by_us
from gpufleet.management.preflight import management
from gpufleet.management.preflight.survey import survey
from gpufleet.values.outputs import stack_name
from tests import mocks
from tests.samples import gcp_cluster, valid, varied


class Api:
    def __init__(self, items=(), faults=None):
        self.items, self.faults, self.reads = list(items), faults or {}, collections.Counter()

    def objects(self, api_version, kind, namespace):
        self.reads[kind] += 1
        if fault := self.faults.get(kind):
            raise fault
        return [
            each for each in self.items if each["kind"] == kind and namespace in (None, each["metadata"]["namespace"])
        ]


def clusters(**entries):
    return valid(gcpClusters=entries).clusters


def applied(*manifests):
    """The objects as an earlier run of this stack left them."""
    found = []

    def program():
        for each in manifests:
            found.extend([varied(each.identity.body, {"data": {"stack": stack_name()}}), *copy.deepcopy(each.bodies)])

    mocks.run(program)
    return found


@pytest.fixture
def check(monkeypatch):
    def run(api, declared, users=None):
        monkeypatch.setattr(management, "KubernetesApi", lambda config: api)
        monkeypatch.setattr(inventory, "_PAUSES_SECONDS", (0, 0))
        report = Report()
        mocks.run(lambda: management.Management({}).check_stack(declared, [CAPG], users or {}, report.root))
        return [f"{each.severity} {each.rule}" for each in report.problems]

    return run


def test_each_kind_is_read_a_few_times_however_many_clusters_and_namespaces_there_are(check):
    declared = clusters(**{f"c{n}": gcp_cluster(namespace=f"n{n % 10}") for n in range(20)})
    api = Api(applied(*declared))
    assert check(api, declared) == [] and max(api.reads.values()) == 2


@pytest.mark.parametrize(
    ("faults", "expected"),
    [
        ({"MachineDeployment": BusyError("429")}, ["error live-check"]),
        ({"Machine": CloudError("timed out")}, ["error live-check"]),
        ({"MachineDeployment": ForbiddenError("403")}, ["warning live-check"]),
        ({"ConfigMap": ForbiddenError("403")}, ["warning live-check"]),
    ],
)
def test_a_read_that_fails_stops_the_run_and_one_that_is_forbidden_warns(check, faults, expected):
    declared = clusters(c=gcp_cluster())
    assert check(Api(applied(*declared), faults), declared) == expected


def test_without_sight_of_the_machines_a_lower_version_is_refused(check):
    live, lower = applied(*clusters(c=gcp_cluster())), clusters(c=gcp_cluster(kubernetesVersion="v1.34.1"))
    assert check(Api(live), lower) == []
    assert check(Api(live, {"Machine": ForbiddenError("403")}), lower) == ["error version"]


def test_the_last_cluster_cannot_go_while_another_entry_uses_its_network(check):
    api = Api(applied(*clusters(c=gcp_cluster())))
    assert check(api, [], {"the network c in project acme-ml": "gcpTemplates.t"}) == ["error shared-network"]
    assert check(api, [], {"the network other in project acme-ml": "gcpTemplates.t"}) == []


def test_an_objects_fields_are_split_by_who_set_them():
    ours = {"f:spec": {"f:pools": {'k:{"name":"a"}': {".": {}, "f:name": {}}}, "f:flags": {}}}
    theirs = {"f:spec": {"f:pools": {'k:{"name":"a"}': {"f:replicas": {}}}}}
    managers = [{"manager": "gpufleet", "fieldsV1": ours}, {"manager": "kubectl", "fieldsV1": theirs}]
    spec = {"pools": [{"name": "a", "replicas": 5}, {"name": "b"}], "flags": ["x"], "defaulted": True}
    item = {
        "apiVersion": "v1",
        "kind": "K",
        "metadata": {"name": "n", "namespace": "s", "managedFields": managers},
        "spec": spec,
    }
    assert set_by_us(item)["spec"] == {"pools": [{"name": "a"}], "flags": ["x"]}
    assert set_by_others(item) == {"spec": {"pools": [{"replicas": 5}]}}


@pytest.mark.parametrize(("manager", "is_marked"), [("kubectl", False), ("gpufleet", True)])
def test_marking_an_object_of_the_first_release_never_undoes_an_edit_by_hand(manager, is_marked):
    (cluster,) = clusters(c=gcp_cluster())
    (item,) = (each for each in cluster.objects if each.kind == "MachineDeployment")
    fields = [{"manager": manager, "fieldsV1": {"f:spec": {"f:replicas": {}}}}]
    scaled = varied(item.body, {"spec": {"replicas": 5}, "metadata": {"managedFields": fields}})
    live = [scaled if each["kind"] == item.kind else each for each in applied(cluster)]
    found = survey(inventory.Inventory(Api(live)), cluster).found
    assert bool(found.annotations(item, item.body, "owner")) == is_marked
