"""What a destroy does about a workload cluster that it cannot ask. The sandbox's tests have one that it can."""

from types import SimpleNamespace

import pytest

from gpufleet.checks.cloud_errors import CloudError
from gpufleet.management.apply.leftovers import LeftoversError
from gpufleet.management.apply.teardown import tear_down
from tests.management import Api, Management
from tests.samples import config, gcp_cluster

STARTED = {"conditions": [{"type": "ControlPlaneInitialized", "status": "True"}]}


def silent():
    raise CloudError("it could not be reached")


def run(*, volumes=None, has_driver=True, status=STARTED, record="record"):
    management = Api([{"kind": "Cluster", "metadata": {"name": "c", "namespace": "a"}, "status": status}])
    management.workload = lambda namespace, name: SimpleNamespace(volumes=silent)
    facts = {"namespace": "a", "name": "c", "volumes": volumes, "hasDiskDriver": has_driver, "seconds": 1}
    return tear_down(management, facts, record)


@pytest.mark.parametrize(("volumes", "said"), [(None, "it may have disks"), ("delete", "its disks cannot be deleted")])
def test_it_stops_where_disks_could_be_left_unasked(volumes, said):
    with pytest.raises(LeftoversError, match=said):
        run(volumes=volumes)


def test_it_stops_if_the_cluster_runs_and_only_cannot_be_reached_from_here():
    available = {"conditions": [*STARTED["conditions"], {"type": "ControlPlaneAvailable", "status": "True"}]}
    with pytest.raises(LeftoversError, match="where its API can be reached"):
        run(volumes="keep", status=available)


@pytest.mark.parametrize("facts", [{"volumes": "keep"}, {"has_driver": False}])
def test_otherwise_it_goes_on_and_says_what_it_may_leave(facts, capsys):
    assert run(**facts) == [] and "is left behind" in capsys.readouterr().out


@pytest.mark.parametrize("facts", [{"status": {}}, {"record": "another stack's"}])
def test_a_cluster_that_never_ran_or_that_is_not_ours_is_not_asked(facts, capsys):
    assert run(**facts) == [] and not capsys.readouterr().out


@pytest.mark.parametrize("is_retained", [True, False])
def test_it_comes_before_any_object_goes_and_never_runs_for_a_cluster_that_is_let_go_of(is_retained):
    result = Management().up(config(gcpClusters={"c": gcp_cluster(retainOnDelete=is_retained)}))
    teardown = result.one("Teardown")
    objects = {each.urn for each in result.resources if each.request.type.startswith("kubernetes:")}
    assert objects <= result.needs(teardown) and teardown.request.retainOnDelete == is_retained


def test_every_cluster_shares_one_explicit_provider():
    result = Management().up(config(gcpClusters={"a": gcp_cluster(), "b": gcp_cluster()}))
    provider = result.one("pulumi-python")
    assert [step.request.provider.rpartition("::")[0] for step in result.of("Teardown")] == [provider.urn] * 2
