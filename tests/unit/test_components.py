"""The components as Pulumi sees them: order, protection, secrets, Outputs and options."""

import gc
import json
import subprocess
import sys

import pulumi
import pytest
from pulumi.runtime import rpc

import gpufleet
from gpufleet.host import Host
from gpufleet.management.apply.resources import management_provider
from gpufleet.values.outputs import TextInput
from tests import mocks
from tests.samples import CANARY, IMAGE, config, gcp_cluster, nutanix_cluster

NUTANIX = {
    "kubernetes_version": "1.36.8",
    "prism": {"url": "prism.invalid", "credentials": {"username": "admin", "password": CANARY}},
    "live_checks": False,
    "control_plane_endpoint": {"host": "10.0.0.50"},
    "machine_defaults": {"prism_element": "pe-1", "subnets": ["vlan-10"], "image": "kube-v1.36.8"},
    "pools": {"gpu": {"gpu": {"name": "Ampere 40"}}},
}


def gcp_args(image=IMAGE, **changes):
    pools = {"gpu": {"gpu": {"type": "l4"}, "zones": ["us-central1-a"]}}
    common = {"project": "acme-ml", "region": "us-central1", "kubernetes_version": "v1.36.8"}
    return {**common, "machine_defaults": {"image": image}, "pools": pools, **changes}


def both_clusters(opts=None):
    gpufleet.GcpCluster("train", gcp_args(credentials={"service_account_key": json.dumps({"type": CANARY})}), opts)
    gpufleet.NutanixCluster("edge", NUTANIX, opts)


def test_the_cluster_outlives_its_pools_and_is_outlived_by_everything_it_needs():
    result = mocks.run(both_clusters)
    cluster = result.one("Cluster", "train")
    needed = {each.kind for each in result.resources if each.urn in result.needs(cluster)}
    assert needed >= {
        "Secret",
        "SecretPatch",
        "GCPCluster",
        "KubeadmControlPlane",
        "ClusterResourceSet",
        "HelmChartProxy",
    }
    assert cluster.urn in result.needs(result.one("MachineDeployment"))
    for kind in "Cluster", "KubeadmControlPlane", "MachineDeployment":
        annotations = result.of(kind)[0].inputs["metadata"]["annotations"]
        assert annotations["pulumi.com/deletionPropagationPolicy"] == "background"


def test_what_never_changes_and_a_guard_over_every_child_are_protected():
    result = mocks.run(lambda: gpufleet.GcpCluster("train", gcp_args()))
    protected = {each.kind for each in result.resources if each.request.protect}
    assert protected == {"Cluster", "GCPCluster", "KubeadmControlPlane", "DeletionGuard"}
    assert result.one("MachineDeployment").request.deletedWith == result.one("Cluster").urn
    assert result.needs(result.one("DeletionGuard")) == {each.urn for each in result.resources if each.request.custom}


def test_outputs():
    seen = {}

    def program():
        cluster = gpufleet.GcpCluster("train", gcp_args())
        secrecy = pulumi.Output.from_input(cluster.kubeconfig.is_secret())
        pulumi.Output.all(endpoint=cluster.endpoint, kubeconfig=cluster.kubeconfig, secret=secrecy).apply(seen.update)

    assert mocks.run(program).reads[0].id == "default/train-kubeconfig"
    assert seen == {"endpoint": "https://192.0.2.1:443", "kubeconfig": mocks.KUBECONFIG, "secret": True}


def test_without_waiting_nothing_is_awaited_and_the_kubeconfig_is_still_read():
    result = mocks.run(lambda: gpufleet.GcpCluster("train", gcp_args(wait=False)))
    assert [read.id for read in result.reads] == ["default/train-kubeconfig"]
    assert "waitFor" not in str([each.inputs for each in result.resources])


def test_a_plain_password_becomes_a_secret_and_arrives_intact():
    result = mocks.run(both_clusters)
    assert "canary" not in mocks.in_clear([each.inputs for each in result.resources])
    data = mocks.revealed(result.one("SecretPatch", "edge/pc-creds").inputs)["stringData"]
    assert json.loads(data["credentials"])[0]["data"]["prismCentral"]["password"] == CANARY


def test_at_first_preview_the_nutanix_cluster_does_not_yet_name_its_secrets():
    def secret_name(preview):
        topology = mocks.run(both_clusters, preview=preview).one("Cluster", "edge").inputs["spec"]["topology"]
        return topology["variables"][0]["value"]["addons"]["ccm"]["credentials"]["secretRef"].get("name")

    assert secret_name(preview=True) == rpc.UNKNOWN
    assert secret_name(preview=False) == "edge-pc-creds"


def test_an_output_gives_the_same_objects_as_its_value():
    def program(wrap):
        network = {"name": wrap("projects/acme-ml/global/networks/shared"), "subnet": wrap("ml"), "egress": "public-ip"}
        gpufleet.GcpCluster("train", gcp_args(wrap(IMAGE), network=network))

    def declared(wrap):
        return {each.urn: each.inputs for each in mocks.run(lambda: program(wrap)).resources}

    assert declared(pulumi.Output.from_input) == declared(str)


def test_an_unknown_image_leaves_only_the_names_built_on_it_unknown():
    result = mocks.run(
        lambda: gpufleet.GcpCluster("train", gcp_args(pulumi.Output.from_input(pulumi.UNKNOWN))), preview=True
    )
    assert result.one("GCPMachineTemplate", "train/gpu/us-central1-a").inputs["metadata"]["name"] == rpc.UNKNOWN
    assert result.one("KubeadmConfigTemplate").inputs["metadata"]["name"].startswith("train-gpu-a-")


def test_rules_run_on_an_output_once_it_is_known():
    with pytest.raises(gpufleet.FleetError, match=r"train\.machine_defaults\.image: .* holds Kubernetes 1\.33"):
        mocks.run(lambda: gpufleet.GcpCluster("train", gcp_args(pulumi.Output.from_input(IMAGE.replace("36", "33")))))


def test_a_secret_output_that_breaks_a_rule_is_not_quoted():
    with pytest.raises(gpufleet.FleetError, match=r"service_account: this secret value") as raised:
        mocks.run(lambda: gpufleet.GcpCluster("train", gcp_args(service_account=pulumi.Output.secret("canary"))))
    assert "canary" not in str(raised.value)


def test_errors_come_at_once_in_pythons_spelling_and_before_any_resource():
    result = mocks.Result()

    def program():
        gpufleet.GcpCluster(
            "train", gcp_args(region=pulumi.Output.from_input("x"), podCidr="10.0.0.0/8", cluster_name="a" * 60)
        )

    with pytest.raises(pulumi.RunError) as raised:
        mocks.run(program, result=result)
    for expected in "train.region: this value is needed at preview", "write pod_cidr", "a shorter `cluster_name`":
        assert expected in str(raised.value)
    assert result.resources == []


def test_a_setting_that_cannot_change_is_refused_before_any_object_is_touched():
    result = mocks.Result()
    with pytest.raises(gpufleet.FleetError, match=r"train\.region: this cannot change from 'us-east4'"):
        mocks.run(both_clusters, stored={"train/identity": {"data": {"region": "us-east4"}}}, result=result)
    assert {each.request.name for each in result.resources if each.request.name.startswith("train/")} == {
        "train/identity"
    }


@pytest.mark.parametrize("option", ["provider", "providers"])
def test_options_reach_every_child_and_read(option):
    def program():
        provider = management_provider({"context": "mine"})
        parent = pulumi.ComponentResource("acme:index:Platform", "platform")
        both_clusters(
            pulumi.ResourceOptions(
                parent=parent,
                transformations=[tag],
                aliases=[pulumi.Alias(parent=pulumi.ROOT_STACK_RESOURCE)],
                **{option: provider if option == "provider" else [provider]},
            )
        )

    def tag(args):
        return pulumi.ResourceTransformationResult({**(args.props or {}), "tagged": True}, args.opts)

    result = mocks.run(program)
    children = [each for each in result.resources if each.request.type.startswith("kubernetes:")]
    assert len(result.reads) == 2 and len(children) > 20
    assert all(
        "::management::" in request.provider for request in [*result.reads, *(each.request for each in children)]
    )
    assert all(each.inputs["tagged"] and "acme:index:Platform$" in each.urn for each in children)
    assert result.one("GcpCluster").request.aliases or result.one("GcpCluster").request.aliasURNs


def test_two_clusters_with_the_same_pool_names_share_a_namespace():
    result = mocks.run(lambda: [gpufleet.GcpCluster(name, gcp_args()) for name in ("one", "two")])
    names = [(each.kind, each.inputs["metadata"]["name"]) for each in result.resources if each.request.custom]
    assert len(set(names)) == len(names) and len({each.urn for each in result.resources}) == len(result.resources)


def test_the_command_line_starts_without_pulumi_and_our_input_type_is_still_pulumis():
    code = "import sys, gpufleet.cli.check; print('pulumi' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
    assert TextInput == pulumi.Input[str]


def test_the_command_line_starts_without_an_https_client():
    code = "import sys, gpufleet.cli.check; print('http.client' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_importing_loads_no_provider_sdk_or_cloud_client():
    code = "import sys, gpufleet, gpufleet.cli, gpufleet.stack; gpufleet.cli.build_app(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [
        name for name in modules if name.startswith(("pulumi_", "ntnx_", "kubernetes", "google.cloud", "paramiko"))
    ] == []


@pytest.mark.parametrize(
    ("values", "secret_keys", "message"),
    [
        (config(gcpClusters={"a": gcp_cluster()}) | {"kubernetes:context": ""}, [], "name the management cluster"),
        (config(gcpCluster={"a": gcp_cluster()}), [], "did you mean gcpClusters"),
        (config(gcpClusters={"a": gcp_cluster(), "b": gcp_cluster(region=1)}), [], "gcpClusters.b.region"),
        (
            config(nutanixClusters={"a": nutanix_cluster(wait=CANARY)}),
            ["gpufleet:nutanixClusters"],
            "under gpufleet:credentials",
        ),
    ],
)
def test_the_program_refuses_a_bad_stack_before_its_first_resource(values, secret_keys, message):
    result = mocks.Result()
    with pytest.raises(gpufleet.FleetError, match=message) as raised:
        mocks.run_stack(values, secret_keys=secret_keys, result=result)
    assert result.resources == [] and "canary" not in str(raised.value)


def test_the_program_logs_each_warning_once():
    result = mocks.run_stack(config(gcpClusters={"a": gcp_cluster(pools={"gpu": {"gpu": {"type": "t4"}}})}))
    assert [warning.partition(":")[0] for warning in result.warnings] == ["gcpClusters.a.pools.gpu.gpu.type"]


def test_the_program_refuses_a_password_in_clear_text():
    with pytest.raises(gpufleet.FleetError, match=r"pulumi config set --secret --path 'gpufleet:credentials\.prism"):
        mocks.run_stack(config(gcpClusters={"a": gcp_cluster()}), secret_keys=[])


def test_the_host_reports_keys_as_other_languages_spell_them():
    inputs = {"gpu": {"type": "l4"}, "bootDisk": {"sizeGib": 5.0}, "provisioning": "preemptible", "maxRunSeconds": 60.0}
    with pytest.raises(pulumi.InputPropertiesError) as raised:
        mocks.run(lambda: Host().construct("t", "gpufleet:index:GcpInstanceTemplate", inputs))
    assert "t.bootDisk.sizeGib: " in raised.value.message and "t.maxRunSeconds: " in raised.value.message


def test_a_subclass_keeps_the_components_type_and_outputs():
    class Mine(gpufleet.GcpInstanceTemplate):
        pass

    seen = []
    result = mocks.run(lambda: Mine("t", {"gpu": {"type": "l4"}}).self_link.apply(seen.append))
    assert result.one("GcpInstanceTemplate") and seen == ["https://compute.invalid/t"]


def test_the_guard_declares_no_dependency_that_a_pool_implies_but_the_cluster():
    result = mocks.run(lambda: gpufleet.GcpCluster("train", gcp_args()))
    assert {urn.split("::")[2].rpartition(":")[2] for urn in result.one("DeletionGuard").request.dependencies} == {
        "Cluster",
        "Deployment",
        "MachineDeployment",
        "MachineHealthCheck",
    }


def test_only_the_stack_program_tunes_the_collector():
    before = gc.get_threshold()
    mocks.run_stack(config(gcpClusters={"a": gcp_cluster()}))
    assert gc.get_threshold() == before


@pytest.mark.parametrize("wait", [True, False])
def test_what_is_declared_with_the_kubeconfig_is_deleted_before_the_cluster(wait):
    def program():
        cluster = gpufleet.GcpCluster("train", gcp_args(wait=wait))
        pulumi.CustomResource("test:index:Consumer", "mine", {"kubeconfig": cluster.kubeconfig})

    needed = list(mocks.run(program).one("Consumer").request.dependencies)
    assert any(urn.endswith("v1beta2:Cluster::train") for urn in needed), needed
