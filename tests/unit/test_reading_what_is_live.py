"""The checks that come before a run's first write, over a management cluster in memory."""

import contextlib

import pytest

from gpufleet import FleetError
from gpufleet.checks.cloud_errors import CloudError
from gpufleet.management.client import inventory
from gpufleet.management.client.kubernetes_api import BusyError, ForbiddenError
from gpufleet.management.client.managed_fields import set_by_others, set_by_us
from tests import mocks
from tests.management import Management
from tests.samples import config, gcp_cluster, nutanix_cluster


def stack(**changes):
    return config(gcpClusters={"c": gcp_cluster(**changes)})


@pytest.fixture
def live(monkeypatch):
    monkeypatch.setattr(inventory, "_PAUSES_SECONDS", (0, 0))
    (management := Management()).up(stack())
    return management


def test_each_kind_is_read_a_few_times_however_many_clusters_and_namespaces_there_are():
    values = config(gcpClusters={f"c{n}": gcp_cluster(namespace=f"n{n % 4}") for n in range(8)})
    (live := Management()).up(values)
    live.reads.clear()
    live.up(values)
    assert max(live.reads.values()) == 2


@pytest.mark.parametrize("kind", ["ConfigMap", "Cluster", "MachineDeployment", "Machine", "GCPMachine"])
@pytest.mark.parametrize("fault", [BusyError("429"), CloudError("timed out"), ForbiddenError("403")], ids=str)
def test_a_read_that_fails_stops_the_run_before_its_first_object(live, kind, fault):
    live.faults, result = {kind: fault}, mocks.Result()
    with pytest.raises(FleetError, match="could not be read, so nothing was changed"):
        live.up(stack(), result=result)
    assert [each.kind for each in result.resources] == ["kubernetes"], "only the provider"


def test_a_lower_version_is_refused_once_a_node_runs_the_higher(live):
    with pytest.raises(FleetError, match=r"cannot go back from v1\.36\.8"):
        live.up(stack(kubernetesVersion="v1.36.1"))


def test_the_last_cluster_cannot_go_while_another_entry_uses_its_network(live):
    def with_template(network):
        return config(gcpTemplates={"t": {"gpu": {"type": "l4"}, "project": "acme-ml", "network": network}})

    with pytest.raises(FleetError, match="shared-network"):
        live.run(with_template("c"))
    assert live.run(with_template("other")).of("InstanceTemplate")


def test_a_cluster_that_the_state_has_is_not_built_again_in_an_empty_management_cluster(live):
    live.items, result = [], mocks.Result()
    with pytest.raises(FleetError, match=r"has made this cluster before.*pulumi state delete"):
        live.up(stack(), result=result)
    assert not result.of("ConfigMap") and not result.of("Cluster")
    live.outputs = {}
    assert live.up(stack()).of("Cluster")


def test_a_new_name_is_refused_as_that_and_not_as_a_lost_cluster(live):
    with pytest.raises(FleetError, match=r"clusterName.*\[immutable\]"):
        live.up(stack(clusterName="other"))


def test_a_cluster_that_is_being_deleted_is_refused(live):
    live.named("Cluster", "c")["metadata"]["deletionTimestamp"] = "now"
    with pytest.raises(FleetError, match="is being deleted"):
        live.up(stack())


@pytest.mark.parametrize(("version", "hangs"), [("v1.33.5", True), ("v1.34.3", False), ("v1.36.8", False)])
def test_an_autoscaler_that_would_hang_beside_another_provider_is_avoided_or_refused(version, hangs):
    keys = {"kubernetesVersion": version, "pools": {"gpu": {"autoscaling": {"min": 0, "max": 2}}}}
    image = {"machineDefaults": {"image": f"ubuntu-2404-{version}"}}
    for values in (
        stack(**keys, machineDefaults={"image": "ubuntu-2404"}),
        config(nutanixClusters={"c": nutanix_cluster(**keys, **image)}),
    ):
        live = Management()
        assert live.run(values).of("Deployment")
        live.served = {"v1beta2": {"AWSMachineTemplate"}}
        with pytest.raises(FleetError, match="would hang") if hangs else contextlib.nullcontext():
            live.run(values)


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
