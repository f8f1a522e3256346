"""Every rendered object fits upstream's schema, with unknown fields refused."""

from functools import cache

import jsonschema
import pytest
import yaml
from hypothesis import assume, given

from gpufleet.config.stack_file import read_stack_file
from gpufleet.fleet.check import check_fleet
from tests.samples import ROOT, bodies, checked, gcp_cluster, nutanix_cluster, reference_data, valid
from tests.strategies import GCP_CLUSTERS, NUTANIX_CLUSTERS

# The sandbox's API server judges these.
BUILT_IN = {"ConfigMap", "Secret", "ServiceAccount", "Role", "RoleBinding", "Deployment"}
VARIABLE_KINDS = {"clusterConfig": "NutanixClusterConfig", "workerConfig": "NutanixWorkerNodeConfig"}


def strict(schema):
    if schema.get("x-kubernetes-int-or-string"):
        return {"type": ["integer", "string"]}
    schema = dict(schema)
    for key in "items", "additionalProperties":
        if isinstance(schema.get(key), dict):
            schema[key] = strict(schema[key])
    if "properties" in schema:
        schema["properties"] = {name: strict(child) for name, child in schema["properties"].items()}
        schema.setdefault("additionalProperties", schema.get("x-kubernetes-preserve-unknown-fields", False))
    return schema


@cache
def validator(api_version, kind):
    group, version = api_version.split("/")
    plural = kind.lower()[:-1] + "ies" if kind.endswith("y") else kind.lower() + "s"
    (file,) = reference_data("contracts").glob(f"*/{group}_{plural}.yaml")
    (served,) = (
        each for each in yaml.load(file.read_bytes(), yaml.CSafeLoader)["spec"]["versions"] if each["name"] == version
    )
    return jsonschema.Draft4Validator(strict(served["schema"]["openAPIV3Schema"]))


def faults(fleet):
    objects = [item.body for cluster in fleet.clusters for item in cluster.objects if item.kind not in BUILT_IN]
    for cluster in bodies(fleet, "Cluster"):
        topology = cluster["spec"].get("topology", {})
        pools = topology.get("workers", {}).get("machineDeployments", [])
        for variable in [
            *topology.get("variables", []),
            *(each for pool in pools for each in pool["variables"]["overrides"]),
        ]:
            kind = VARIABLE_KINDS[variable["name"]]
            objects.append({"apiVersion": "caren.nutanix.com/v1alpha1", "kind": kind, "spec": variable["value"]})
    return [
        f"{body['kind']}{error.json_path}: {error.message}"
        for body in objects
        for error in validator(body["apiVersion"], body["kind"]).iter_errors(body)
    ]


@pytest.mark.parametrize(
    "path", [ROOT / "Pulumi.dev.yaml", *sorted(ROOT.glob("examples/Pulumi.*.yaml"))], ids=lambda p: p.name
)
def test_examples(path):
    stack = read_stack_file(path)
    assert faults(check_fleet(stack.config, stack.report)) == []
    assert stack.report.problems == []


@given(GCP_CLUSTERS, NUTANIX_CLUSTERS)
def test_whatever_passes_check(on_gcp, on_nutanix):
    fleet, report = checked(gcpClusters={"train": on_gcp}, nutanixClusters={"edge": on_nutanix})
    assume(not report.failed)
    assert faults(fleet) == []


def test_an_unknown_field_is_noticed_even_inside_a_variable():
    patches = [{"kind": "NutanixWorkerNodeConfig", "merge": {"spec": {"nutanix": {"gpu": 1}}}}]
    (fault,) = faults(valid(nutanixClusters={"edge": nutanix_cluster(patches=patches)}))
    assert "'gpu' was unexpected" in fault


def test_the_class_and_worker_class_are_the_ones_that_caren_ships():
    (file,) = reference_data("contracts").glob("*/nutanix-cluster-class.yaml")
    (shipped,) = (each for each in yaml.safe_load_all(file.read_text()) if each and each["kind"] == "ClusterClass")
    topology = bodies(valid(nutanixClusters={"edge": nutanix_cluster()}), "Cluster")[0]["spec"]["topology"]
    assert topology["classRef"]["name"] == shipped["metadata"]["name"]
    assert (
        topology["workers"]["machineDeployments"][0]["class"]
        == shipped["spec"]["workers"]["machineDeployments"][0]["class"]
    )


def unknown_values(ours, theirs, path=""):
    for key, value in ours.items():
        if key not in theirs or type(value) is not type(theirs[key]):
            yield f"{path}{key}"
        elif isinstance(value, dict) and theirs[key]:
            yield from unknown_values(value, theirs[key], f"{path}{key}.")


def test_operator_values_use_only_the_charts_own_keys():
    (file,) = reference_data("contracts").glob("gpu-operator-*/values.yaml")
    vgpu = {"repository": "registry.invalid", "version": "580.95.05-grid", "licenseCredentials": "licence"}
    fleet = valid(
        gcpClusters={"train": gcp_cluster(pools={"gpu": {"sharing": {"timeSlices": 2}}})},
        nutanixClusters={"edge": nutanix_cluster(driver=vgpu, pools={"gpu": {"gpu": {"mode": "vgpu"}}})},
        credentials={"prism": {"username": "a", "password": "b"}, "licence": {"token": "c"}},
    )
    charts = [body["spec"] for body in bodies(fleet, "HelmChartProxy") if body["spec"]["chartName"] == "gpu-operator"]
    assert [chart["version"] for chart in charts] == [file.parent.name.removeprefix("gpu-operator-")] * 2
    for chart in charts:
        unknown = set(unknown_values(yaml.safe_load(chart["valuesTemplate"]), yaml.safe_load(file.read_text())))
        # This is a key of the subchart's own values. An end-to-end test sees the Pod that it places.
        assert unknown <= {"node-feature-discovery.gc.tolerations"}
