"""Rules judge each object as patches, overrides and chart values leave it."""

import pulumi
import pytest

import gpufleet
from gpufleet.values.trees import value_at
from tests import mocks
from tests.samples import IMAGE, bodies, checked, gcp_cluster, nutanix_cluster, valid

A = "us-central1-a"
FLAGS = "/spec/template/spec/joinConfiguration/nodeRegistration/kubeletExtraArgs"
API_FLAGS = "spec.kubeadmConfigSpec.clusterConfiguration.apiServer.extraArgs"
MAX_PODS = {"name": "max-pods", "value": "50"}


def merge(kind, path, value):
    for key in reversed(path.split(".")):
        value = {key: value}
    return {"kind": kind, "merge": value}


def operation(kind, op, path, **rest):
    return {"kind": kind, "json": [{"op": op, "path": path, **rest}]}


def on_gcp(*patches, **changes):
    scaled = {"gpu": {"autoscaling": {"min": 0, "max": 2}}}
    return {"gcpClusters": {"c": gcp_cluster(pools=scaled, **changes) | {"patches": list(patches)}}}


def on_nutanix(*patches, **changes):
    return {"nutanixClusters": {"c": nutanix_cluster(**changes) | {"patches": list(patches)}}}


def found(sections, rule="patch"):
    return [(each.severity, each.message) for each in checked(**sections)[1].problems if each.rule == rule]


LOSSES = [
    (on_gcp, merge("KubeadmConfigTemplate", FLAGS[1:].replace("/", "."), [MAX_PODS]), "kubelet.extraArgs"),
    (on_gcp, operation("KubeadmConfigTemplate", "remove", f"{FLAGS}/0"), "drops cloud-provider"),
    (
        on_gcp,
        operation("KubeadmConfigTemplate", "add", f"{FLAGS}/-", value={"name": "cloud-provider", "value": "gce"}),
        "external",
    ),
    (
        on_gcp,
        merge("KubeadmControlPlane", API_FLAGS, [{"name": "v", "value": "2"}]),
        "`controlPlane.apiServer.extraArgs`",
    ),
    (
        on_gcp,
        merge("Deployment", "spec.template.spec.containers", [{"name": "cluster-autoscaler", "command": ["x"]}]),
        "/containers/0/command/-",
    ),
    (on_gcp, {"kind": "Role", "merge": {"rules": []}}, "path: /rules/-"),
    (on_gcp, merge("GCPCluster", "spec.network.name", "other"), "`network.name`"),
    (on_gcp, merge("GCPMachineTemplate", "spec.template.spec.provisioningModel", "Spot"), "`provisioning`"),
    (on_gcp, merge("MachineDeployment", "spec.template.spec.infrastructureRef.name", "x"), "infrastructureRef.name"),
    (on_gcp, merge("HelmChartProxy", "spec.clusterSelector", None), "removes spec.clusterSelector"),
    (on_nutanix, merge("Cluster", "spec.topology.workers.machineDeployments", [{"name": "x"}]), "drops gpu"),
    (on_gcp, merge("HelmChartProxy", "spec.clusterSelector.matchLabels.a", "b"), "sets spec.clusterSelector"),
    (on_nutanix, merge("MachineDeployment", "spec.name", "other"), "changes spec.name"),
    (on_nutanix, merge("MachineDeployment", "spec.metadata.labels.a", "b"), "`labels`"),
    (on_nutanix, merge("Cluster", "spec.topology.version", "v1.38.0"), "`kubernetesVersion`"),
    (on_nutanix, merge("NutanixClusterConfig", "spec.controlPlane.nutanix.machineDetails.gpus", [{}]), "`gpu`"),
    (on_nutanix, merge("NutanixWorkerNodeConfig", "spec.nutanix.machineDetails.memorySize", "1Gi"), "`memoryGib`"),
]


@pytest.mark.parametrize(("cluster", "patch", "advice"), LOSSES)
def test_a_loss_is_refused_unless_it_is_allowed(cluster, patch, advice):
    def severities(**changes):
        problems = found(cluster(patch, **changes))
        assert any(advice in message for _, message in problems), problems
        return {severity for severity, _ in problems}

    assert severities() == {"error"}
    assert severities(machineDefaults={"allow": ["patch"]}) == {"warning"}


@pytest.mark.parametrize(
    ("cluster", "patch", "advice"),
    [
        (on_gcp, merge("KubeadmControlPlane", API_FLAGS, {"v": "2"}), "takes a list, such as [{name: "),
        (on_gcp, merge("KubeadmControlPlane", API_FLAGS.replace("apiServer", "scheduler"), {"v": "2"}), "[{name: v,"),
        (on_gcp, operation("KubeadmConfigTemplate", "add", f"{FLAGS}/-", value="--v=2"), "is written like {name"),
        (on_gcp, merge("GCPMachineTemplate", "spec.template", None), "removes spec.template"),
        (on_gcp, merge("MachineDeployment", "spec.replicas", 3), "`replicas`"),
        (on_gcp, merge("MachineDeployment", "spec.template.metadata.labels", {"a b": "c"}), "not a valid key"),
        (on_gcp, merge("Cluster", "metadata.labels.a", 1), "put its value in quotes"),
        (on_gcp, {"kind": "Cluster", "merge": {"op": "add", "path": "/spec/a"}}, "write it as `json"),
        (on_gcp, operation("Cluster", "append", "/spec/a"), "is not an operation"),
        (on_gcp, operation("Cluster", "add", "/spec/a"), "takes exactly op, path and value"),
        (on_gcp, operation("Cluster", "add", "spec.a", value=1), "a path is in /spec"),
        (on_gcp, operation("Cluster", "replace", "/metadata/name", value="x"), "a path is in /spec"),
        (on_gcp, operation("Cluster", "add", "/spec/nothing/-", value=1), "To start a list, use `merge`"),
        (on_gcp, operation("Cluster", "remove", "/spec"), "must stay a map"),
        (
            on_gcp,
            {"kind": "Cluster", "json": [{"op": "copy", "from": "/spec", "path": f"/spec/{n}"} for n in range(60)]},
            "too large",
        ),
        (on_nutanix, merge("Cluster", "spec.topology.variables", []), "drops clusterConfig"),
    ],
)
def test_what_cannot_work_is_refused(cluster, patch, advice):
    assert any(severity == "error" and advice in message for severity, message in found(cluster(patch)))


def test_operations_add_to_a_list_and_keep_their_text_from_jinja():
    flag = {"name": "node-ip", "value": "{{ x }}"}
    sections = on_gcp(
        operation("KubeadmConfigTemplate", "add", f"{FLAGS}/-", value=flag),
        merge("KubeadmConfigTemplate", "spec.template.spec.canary", {"{{ key }}": 1}),
        merge("MachineDeployment", "spec.deletion.order", "Oldest"),
        merge("KubeadmControlPlane", "spec.machineTemplate.spec.deletion.nodeDrainTimeoutSeconds", 5),
    )
    assert found(sections) == []
    (template,) = bodies(valid(**sections), "KubeadmConfigTemplate")
    flags = value_at(template, FLAGS[1:].replace("/", "."))
    assert [each["name"] for each in flags] == ["cloud-provider", "node-labels", "node-ip"]
    assert "{{ x" not in flags[2]["value"] and "{{ key" not in str(template)


def test_a_loss_that_a_later_patch_undoes_is_none_and_the_rest_point_at_their_own_patch():
    patches = [
        merge("GCPCluster", f"spec.{key}", value)
        for key, value in [("project", "x"), ("region", "y"), ("project", "acme-ml")]
    ]
    (error,) = checked(**on_gcp(*patches))[1].problems
    assert error.dotted_path == "gcpClusters.c.patches[1].merge"


@pytest.mark.parametrize(
    ("kubelet", "advice"),
    [
        ({"extraArgs": {"--cloud-provider": "gce"}}, "relies on this flag"),
        ({"extraArgs": {"max-pods": "9"}}, "kubelet.maxPods"),
        ({"extraArgs": {"v": "1", "--v": "2"}}, "twice"),
        ({"extraArgs": {"v": "a\nb"}}, "one line"),
    ],
)
def test_kubelet_flags_that_would_undo_ours_or_break_are_refused(kubelet, advice):
    ((severity, message),) = found(on_gcp(controlPlane={"kubelet": kubelet}), "kubelet")
    assert severity == "error" and advice in message


def test_the_autoscaler_is_told_of_max_pods():
    (deployment,) = bodies(valid(**on_gcp(machineDefaults={"kubelet": {"maxPods": 50}})), "MachineDeployment")
    assert deployment["metadata"]["annotations"]["capacity.cluster-autoscaler.kubernetes.io/maxPods"] == "50"


def test_a_chart_value_may_change_a_value_but_not_drop_an_item():
    def problems(values):
        return found(on_gcp(addons={"gpuOperator": {"values": values}}), "chart-values")

    ((_, message),) = problems({"migManager": {"env": [{"name": "A", "value": "b"}]}})
    assert 'add {name: WITH_REBOOT, value: "true"} to it' in message
    removed = on_gcp()
    removed["gcpClusters"]["c"]["addons"] = {"cni": {"values": {"installation": None}}}
    assert "removes installation" in found(removed, "chart-values")[0][1]
    assert (
        problems({"psa": {"enabled": False}, "migManager": {"env": [{"name": "WITH_REBOOT", "value": "false"}]}}) == []
    )


@pytest.mark.parametrize(
    ("overrides", "advice"),
    [
        ({"disks": [{"sourceImage": "x"}]}, "keep {boot: true"),
        ({"networkInterfaces": [{"subnetwork": "x"}]}, "keep {network: default"),
        ({"scheduling": {"provisioningModel": "SPOT"}}, "`provisioning`"),
        ({"scheduling": None}, "removes scheduling"),
    ],
)
def test_an_override_is_judged_like_a_patch(overrides, advice):
    def problems(**keys):
        return found({"gcpTemplates": {"t": {"gpu": {"type": "l4"}, "overrides": overrides, **keys}}}, "overrides")

    ((severity, message),) = problems()
    assert severity == "error" and advice in message
    assert [each[0] for each in problems(allow=["overrides"])] == ["warning"]


def test_a_secret_in_a_patch_is_not_hashed_into_a_name():
    def run(secret):
        def program():
            commands = ["echo", pulumi.Output.secret(secret)]
            patch = merge("KubeadmConfigTemplate", "spec.template.spec.preKubeadmCommands", commands)
            args = {"project": "acme-ml", "region": "us-central1", "kubernetes_version": "1.36.8"}
            gpufleet.GcpCluster(
                "c", args | {"machine_defaults": {"image": IMAGE}, "pools": {"p": {"zones": [A]}}, "patches": [patch]}
            )

        result = mocks.run(program)
        assert secret not in mocks.in_clear([each.inputs for each in result.resources])
        return result.one("KubeadmConfigTemplate").inputs["metadata"]["name"]

    assert run("canary-1") == run("canary-2") and run("canary-1").startswith("c-p-a-")
