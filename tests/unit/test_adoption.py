"""An adopted cluster: what a run checks and sends, over a management cluster in memory, and what edits roll."""

import json

import pytest

from gpufleet.capi.inline_secrets import AS_LIVE, filled_from, with_markers
from gpufleet.capi.marks import FORMAT
from gpufleet.capi.node_sets import MARK
from gpufleet.capi.objects import by_kind_and_name
from gpufleet.checks.cloud_errors import CloudError
from gpufleet.checks.errors import FleetError
from gpufleet.checks.report import Report
from gpufleet.management.client.annotations import OWNER
from gpufleet.management.client.kubernetes_api import ForbiddenError
from gpufleet.management.preflight import management
from gpufleet.sections.effective import judged_against
from gpufleet.values.outputs import is_output
from gpufleet.values.trees import leaves
from tests import mocks
from tests.management import Api
from tests.samples import (
    CERTIFICATE,
    GCP,
    NUTANIX,
    SSH_KEY,
    changes_between,
    checked,
    gcp_cluster,
    problems,
    refusals_between,
    valid,
    varied,
    write_stack,
)
from tests.strangers import PASSWORD, ZONE, capg_cluster, caren_cluster, imported, in_namespace
from tests.unit.test_import import as_the_server_has

TRAIN = imported(capg_cluster())[GCP]["train"]
EDGE = imported(caren_cluster())[NUTANIX]["edge"]
LIVE = list(map(as_the_server_has, capg_cluster()))


def train(**changes):
    return valid(gcpClusters={"train": varied(TRAIN, changes)})


def edge(**changes):
    return valid(nutanixClusters={"edge": varied(EDGE, changes)})


@pytest.fixture
def admit(monkeypatch):
    def run(fleet, live, faults=None):
        """The objects that would be applied, or the refusal."""
        monkeypatch.setattr(management, "KubernetesApi", lambda config: Api(live, faults))
        results = []

        def program():
            entry, report = fleet.entries[0], Report()
            at = report.root.move_to(entry.place)
            try:
                live = management.Management({}).read(entry.cluster, (), at)
                entry = judged_against(entry, live, at) if live else entry
                report.raise_or_warn()
                results.append(by_kind_and_name(entry.effective.bodies))
            except FleetError as error:
                results.append(str(error))

        mocks.run(program)
        assert PASSWORD not in str(results[0])
        return results[0]

    return run


def with_change(kind, **changes):
    return [varied(each, changes) if each["kind"] == kind else each for each in LIVE]


def test_fields_that_the_server_set_are_sent_back_so_that_none_is_pruned(admit):
    sent = admit(train(), LIVE)
    assert sent.keys() == by_kind_and_name(LIVE).keys()
    for key in ("Cluster", "train"), ("GCPCluster", "train"), ("GCPMachineTemplate", "gpus-v2"):
        assert sent[key]["spec"] == by_kind_and_name(LIVE)[key]["spec"]
    plane = sent["KubeadmControlPlane", "train-control-plane"]["spec"]["kubeadmConfigSpec"]
    assert plane["format"] == "cloud-config" and is_output(plane["files"][0]["content"])
    assert "replicas" not in sent["MachineDeployment", "gpu-workers"]["spec"]


def test_carens_defaults_are_no_difference(admit):
    _, cluster = in_namespace(caren_cluster())
    for variable in cluster["spec"]["topology"]["variables"]:
        config = variable["value"].get("controlPlane", variable["value"])
        config["nodeRegistration"] = {"ignorePreflightErrors": ["SystemVerification"]}
    cluster["spec"]["topology"]["variables"][0]["value"]["addons"]["nfd"]["strategy"] = "HelmAddon"
    sent = admit(edge(), [cluster])["Cluster", "edge"]["spec"]["topology"]
    assert sent["variables"] == cluster["spec"]["topology"]["variables"]
    assert [each["name"] for each in sent["workers"]["machineDeployments"]] == ["md-0", "gpu"]


def test_a_new_template_takes_its_secret_from_the_one_that_it_replaces(admit):
    ours = [
        varied(each, {"metadata": {"annotations": {OWNER: "a::train", MARK: json.dumps({"format": FORMAT})}}})
        for each in LIVE
    ]
    record = varied(train().clusters[0].identity.body, {"data": {"stack": "a"}})
    sent = admit(train(pools={"gpu-workers": {"labels": {"a": "b"}}}), [record, *ours])
    (new,) = (body for (kind, name), body in sent.items() if name.startswith("gpu-workers-"))
    assert any(map(is_output, leaves(new)))
    moved = train(pools={"gpu-workers": {"zones": ["us-central1-b"]}})
    assert "no live KubeadmConfigTemplate has a value" in admit(moved, [record, *ours])


@pytest.mark.parametrize(
    ("live", "words"),
    [
        (with_change("KubeadmControlPlane", spec={"replicas": 3}), "spec.replicas is 3, and the file has 1"),
        (
            with_change("GCPCluster", spec={"additionalLabels": {"a": "b"}}),
            "additionalLabels.a is b, and the file has none",
        ),
        (
            with_change(
                "KubeadmControlPlane", spec={"kubeadmConfigSpec": {"preKubeadmCommands": [f"TOKEN={PASSWORD}"]}}
            ),
            "preKubeadmCommands",
        ),
        (with_change("Cluster", metadata={"deletionTimestamp": "now"}), "is being deleted"),
        (
            with_change("Cluster", metadata={"labels": {"kustomize.toolkit.fluxcd.io/name": "a"}}),
            "label Cluster/train kustomize.toolkit.fluxcd.io/name-",
        ),
        (with_change("Cluster", metadata={"annotations": {"argocd.argoproj.io/tracking-id": "a"}}), "Argo CD manages"),
        (
            with_change("Cluster", metadata={"managedFields": [{"manager": "pulumi-kubernetes-1a"}]}),
            "another Pulumi stack",
        ),
        (with_change("Cluster", metadata={"annotations": {OWNER: "a/b/c::train"}}), "retainOnDelete"),
        (with_change("MachineDeployment", spec={"replicas": 6}), "outside its autoscaler's bounds"),
        ([*LIVE, varied(LIVE[4], {"metadata": {"name": "h100"}})], "the file lacks MachineDeployment/h100"),
        (
            with_change(
                "GCPMachineTemplate",
                spec={"template": {"spec": {"additionalMetadata": [{"key": "api-token", "value": PASSWORD}]}}},
            ),
            "additionalMetadata",
        ),
        (LIVE[:7], "we see no MachineDeployment/gpu-workers"),
        ([], "To make a new cluster, remove `adopt`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(admit, live, words):
    assert words in admit(train(), live)


@pytest.mark.parametrize("faults", [{"ConfigMap": CloudError("down")}, {"GCPMachineTemplate": ForbiddenError("403")}])
def test_what_cannot_be_read_is_not_adopted(admit, faults):
    assert isinstance(admit(train(), LIVE, faults), str)


def test_a_cluster_that_was_let_go_of_can_be_adopted_and_not_taken_by_mistake(admit):
    (ours,) = valid(gcpClusters={"train": gcp_cluster()}).clusters
    marks = {"annotations": {OWNER: "released-by-1"}, "managedFields": [{"manager": "gpufleet"}]}
    live = [varied(each, {"metadata": marks}) for each in ours.bodies]
    assert "let go of by its stack" in admit(valid(gcpClusters={"train": gcp_cluster()}), live)
    sent = admit(valid(**imported(live)), live)
    assert isinstance(sent, dict) and ("Cluster", "train") in sent, sent


def actions(old, new):
    assert refusals_between(old, new) == []
    return {
        each.name.partition("/")[2]: list(map(str, each.actions)) for each in changes_between(old, new) if each.actions
    }


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"pools": {"md-0": {"replicas": 2}}}, {"md-0": ["grow"]}),
        ({"pools": {"md-0": {"machineType": "n2-standard-4"}}}, {"md-0": ["roll"]}),
        ({"pools": {"gpu-workers": {"gpu": {"count": 2}}}}, {"gpu-workers": ["roll"]}),
        ({"pools": {"gpu-workers": {"gpuTaint": True}}}, {"gpu-workers": ["roll"]}),
        ({"pools": {"md-0": None, "system": {"machineType": "n1-standard-2", "renamedFrom": "md-0"}}}, {}),
        ({"adopt": {"pools": {"md-0": {"defaults": True}}}}, {"md-0": ["roll"]}),
        ({"adopt": {"defaults": True}}, {"control-plane": ["roll"]}),
        ({"pools": {"l4": {"gpu": {"type": "l4"}, "zones": [ZONE]}}}, {"l4": ["create"]}),
    ],
    ids=str,
)
def test_an_edit_rolls_only_its_own_machines(changes, expected):
    assert actions(train(), train(**changes)) == expected


def test_a_template_keeps_its_name_until_it_is_edited():
    (cluster,) = train(pools={"gpu-workers": {"gpu": {"type": "t4"}}}).clusters
    assert "gpus-v2" in cluster.names_of("KubeadmConfigTemplate") and "gpus-v2" not in cluster.names_of(
        "GCPMachineTemplate"
    )
    assert f"zones/{ZONE}/acceleratorTypes/nvidia-tesla-t4" in leaves(cluster.bodies)


def test_a_pool_stops_inheriting_carens_variable_alone():
    assert actions(edge(), edge(pools={"md-0": {"memoryGib": 32}})) == {"md-0": ["roll"]}


@pytest.mark.parametrize(
    ("changes", "path"),
    [
        ({"pools": {"md-0": {"gpu": {"type": "v100"}}}}, "pools.md-0.zones"),
        ({"adopt": {"without": ["labels"]}}, "adopt.without[0]"),
        ({"adopt": {"machineTemplate": "a"}}, "adopt.machineTemplate"),
        ({"adopt": {"pools": {"md-0": {"name": "train-new-a"}}}, "pools": {"new": {"zones": [ZONE]}}}, "pools.new"),
    ],
    ids=str,
)
def test_mistakes(changes, path):
    assert [each for each, _ in problems(checked(gcpClusters={"train": varied(TRAIN, changes)})[1])] == [
        f"{GCP}.train.{path}"
    ]


def test_a_marker_needs_an_adopted_cluster():
    report = checked(gcpClusters={"train": gcp_cluster(patches=TRAIN["patches"])})[1]
    assert problems(report) == {(f"{GCP}.train.patches[0].merge", "adopt")}


def test_check_lists_what_is_lacking_until_its_key_is_set(cli, tmp_path):
    def notes(**changes):
        ran = cli(
            "check",
            "--strict",
            write_stack(tmp_path / "stack.yaml", credentials={}, gcpClusters={"train": varied(TRAIN, changes)}),
        )
        assert ran.code == 0, ran.out
        return ran.out

    for key in (
        "addons.cni",
        "addons.cloudController",
        "addons.gpuOperator",
        "addons.autoscaler",
        "gpuTaint",
        "healthCheck",
    ):
        assert f"`{key}: true` turns" in notes()
    after = notes(addons={"gpuOperator": True}, pools={"gpu-workers": {"gpuTaint": True}})
    assert "gpuOperator" not in after and "gpuTaint" not in after


def test_removing_a_retained_cluster_deletes_nothing():
    retained, nothing = train(retainOnDelete=True), valid()
    assert refusals_between(train(), nothing) and refusals_between(retained, nothing) == []
    (change,) = changes_between(retained, nothing)
    assert "keeps running" in change.effects[0] and "delete" not in change.actions


@pytest.mark.parametrize(
    "text",
    [
        "export NGC_KEY=nvapi-abcd",
        "DB_PASS=abcd",
        "tailscale up --authkey=abcd",
        "subscription-manager register --activationkey abcd",
        "pro attach abcd",
        "sshpass -p abcd ssh a",
        "git clone https://ghp_abcdefgh@a.invalid/b",
        "ctr image pull --user bob:pw a",
        "users:\n- user:\n    client-key-data: abcd",
        "[Interface]\nPrivateKey = abcd",
        "[client.a]\n  key = abcd",
        'authorization = "token abcd"',
        "agent enroll 4fQ9zKx7Lm2VbN8sT1yWc3Hd",
    ],
)
def test_secrets_in_scripts_and_files_are_hidden(text):
    assert with_markers({"bootCommands": [text], "files": [{"path": "/a", "content": text}]}) == {
        "bootCommands": [AS_LIVE],
        "files": [{"path": "/a", "content": AS_LIVE}],
    }


@pytest.mark.parametrize(
    "text",
    [
        "curl -fsSL https://a.invalid/gpgkey | gpg --dearmor -o /usr/share/keyrings/a.gpg",
        "a --tls-private-key-file=/etc/a.key --token=$TOKEN",
        "tolerations:\n- key: nvidia.com/gpu",
        f"echo {SSH_KEY} >> authorized_keys",
        CERTIFICATE,
    ],
)
def test_ordinary_text_is_not(text):
    assert with_markers({"bootCommands": [text]}) == {"bootCommands": [text]}


def test_a_marker_never_takes_another_commands_secret():
    one, other, literal = "TOKEN=first", "TOKEN=second", "curl -u $A:$B a"
    assert filled_from([literal, one, other], [literal, AS_LIVE, "true", AS_LIVE], str) == [literal, one, "true", other]
    assert filled_from([one, other], [AS_LIVE], str) == [AS_LIVE]
    twice = [{"path": "/a", "content": "plain"}, {"path": "/a", "content": one}]
    assert filled_from(twice, with_markers(twice, "files"), str) == twice


def test_an_image_beside_carens_lookup_is_refused():
    patch = {"kind": "NutanixWorkerNodeConfig", "merge": {"spec": {"nutanix": {"machineDetails": {"imageLookup": {}}}}}}
    report = checked(nutanixClusters={"edge": varied(EDGE, {"pools": {"gpu": {"patches": [patch]}}})})[1]
    assert problems(report) == {(f"{NUTANIX}.edge.pools.gpu.patches[0]", "image")}


def test_a_pool_that_leaves_a_retained_cluster_is_not_said_to_be_deleted():
    assert actions(train(retainOnDelete=True), train(retainOnDelete=True, pools={"md-0": None})) == {"md-0": ["loosen"]}
