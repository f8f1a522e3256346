"""`gpufleet import`, judged by what its file renders."""

import copy
import json
import re

import pytest
import yaml
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gpufleet.capi.inline_secrets import AS_LIVE, with_markers
from gpufleet.capi.objects import by_kind_and_name
from gpufleet.capi.plain_objects import plain
from gpufleet.gcp.cluster.capg import CAPG
from gpufleet.importing.v1beta1 import as_v1beta2
from gpufleet.nutanix.cluster.capx import CAPX
from gpufleet.values.trees import map_leaves
from tests import strangers
from tests.samples import GCP, NUTANIX, SSH_KEY, checked, gcp_cluster, reference_data, valid, varied
from tests.strangers import PASSWORD, capg_cluster, caren_cluster, imported
from tests.strategies import GCP_CLUSTERS, NUTANIX_CLUSTERS
from tests.unit.test_any_input import JUNK, slots

KINDS = (
    "Cluster",
    "GCPCluster",
    "KubeadmControlPlane",
    "MachineDeployment",
    "GCPMachineTemplate",
    "KubeadmConfigTemplate",
)
VARIABLES = {
    "CLUSTER_NAME": "demo",
    "GCP_PROJECT": "acme-ml",
    "GCP_REGION": "us-east4",
    "KUBERNETES_VERSION": "v1.36.8",
    "NUTANIX_INSECURE": "false",
    "CONTROL_PLANE_ENDPOINT_IP": "10.0.0.50",
    "KUBERNETES_SERVICE_LOAD_BALANCER_IP": "10.0.0.60",
    **dict.fromkeys(["CONTROL_PLANE_MACHINE_COUNT", "WORKER_MACHINE_COUNT"], "3"),
    **dict.fromkeys(["GCP_CONTROL_PLANE_MACHINE_TYPE", "GCP_NODE_MACHINE_TYPE"], "n1-standard-2"),
    **dict.fromkeys(["NUTANIX_PASSWORD", "DOCKER_HUB_PASSWORD"], PASSWORD),
}


@pytest.fixture
def run(cli, tmp_path):
    def run(content, *flags):
        text = content if isinstance(content, str | bytes) else yaml.safe_dump_all(content)
        (file := tmp_path / "cluster.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        ran = cli("import", file, *flags)
        assert "canary" not in ran.out + ran.err
        return ran

    return run


def machines(objects):
    """The objects that say which machines run, without what the server would fill in."""
    found = by_kind_and_name(map(as_v1beta2, objects))
    return {key: with_markers(plain(each, CAPG.filled, CAPX.filled)) for key, each in found.items() if key[0] in KINDS}


def assert_renders(objects, sections, errors=()):
    fleet, report = checked(**sections)
    assert [each.rule for each in report.problems if each.severity == "error"] == list(errors)
    (cluster,) = fleet.clusters
    assert machines(cluster.bodies) == machines(objects)
    others = {each.name.removeprefix(f"{cluster.settings.name}-") for each in cluster.objects if each.kind not in KINDS}
    has_our_pools = "node.cluster.x-k8s.io/pool" in str(objects)
    assert others == ({"node-steward", "wait-for-jobs"} if has_our_pools else set())


def sections_in(ran):
    return {
        key.removeprefix("gpufleet:"): value
        for key, value in yaml.safe_load(ran.out)["config"].items()
        if "fleet" in key
    }


def test_a_clusterctl_cluster_becomes_keys_and_a_few_patches(run):
    ran = run(capg_cluster())
    assert_renders(capg_cluster(), sections := sections_in(ran))
    entry = sections[GCP]["train"]
    assert list(entry["machineDefaults"]) == ["image"] and entry["pools"]["md-0"] == {"machineType": "n1-standard-2"}
    assert varied(entry["pools"]["gpu-workers"], {"patches": None}) == {
        "machineType": "n1-standard-8",
        "gpu": {"type": "v100", "count": 1},
        "zones": ["us-central1-a"],
        "bootDisk": {"sizeGib": 200},
        "kubelet": {"maxPods": 64},
        "autoscaling": {"min": 0, "max": 4},
        "rollout": {"maxSurge": 2, "drainTimeoutSeconds": 90},
        "labels": {"example.com/gpu": "v100", "team": "ml"},
        "taints": [{"key": "team", "value": "ml", "effect": "NoExecute"}, {"key": "gpu"}],
    }
    assert "KubeadmControlPlane: files and preKubeadmCommands" in ran.err and "not printed: 2 values" in ran.err


def test_a_caren_cluster_keeps_its_secrets_and_its_shared_variable(run):
    ran = run(caren_cluster())
    assert_renders(caren_cluster(), sections := sections_in(ran))
    assert sections[NUTANIX]["edge"]["pools"]["gpu"]["gpu"] == {"name": "Ampere 40", "count": 2}
    assert "left alone: Secret prism-login" in ran.err


def as_the_server_has(written):
    item = as_v1beta2(written)
    owner = {"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "name": "train", "uid": "1"}
    metadata = {
        "uid": "2",
        "namespace": "default",
        "finalizers": ["a"],
        "ownerReferences": [owner],
        "labels": {"cluster.x-k8s.io/cluster-name": "train"},
        "annotations": {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(written)},
    }
    endpoint = {"controlPlaneEndpoint": {"host": "203.0.113.7", "port": 443}}
    spec = {
        "Cluster": endpoint,
        "GCPCluster": endpoint | {"network": {"mtu": 1460, "minPortsPerVm": 64}},
        "GCPMachineTemplate": {"template": {"spec": {"ipForwarding": "Enabled"}}},
        "KubeadmControlPlane": {"rollout": {"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1}}}},
    }
    return varied(item, {"metadata": metadata, "spec": spec.get(item["kind"], {}), "status": {"ready": True}})


def backwards(tree):
    if isinstance(tree, dict):
        return {key: backwards(tree[key]) for key in sorted(tree, reverse=True)}
    return list(map(backwards, tree)) if isinstance(tree, list) else tree


@pytest.mark.parametrize(
    "form",
    [
        strangers.as_list,
        lambda items: json.dumps(items, indent="\t"),
        lambda items: yaml.safe_dump_all(backwards(items[::-1]), sort_keys=False),
        lambda items: yaml.safe_dump({"kind": "List", "items": list(map(as_the_server_has, items))}),
        lambda items: ("---\n# none\n---\n" + yaml.safe_dump_all(items * 2)).replace("\n", "\r\n").encode("utf-16"),
    ],
)
def test_the_form_of_the_input_makes_no_difference(run, form):
    assert run(form(capg_cluster())).out == run(capg_cluster()).out


def spec_of(name, kind, **changes):
    return [
        varied(each, {"spec": changes}) if (each["metadata"]["name"], each["kind"]) == (name, kind) else each
        for each in capg_cluster()
    ]


def machine(**changes):
    return spec_of("train-md-0", "GCPMachineTemplate", template={"spec": changes})


def registration(**changes):
    return spec_of(
        "train-md-0", "KubeadmConfigTemplate", template={"spec": {"joinConfiguration": {"nodeRegistration": changes}}}
    )


@pytest.mark.parametrize(
    ("objects", "shows"),
    [
        (machine(instanceType="g2-standard-8", rootDeviceType="pd-ssd"), "without: [terminate, bundled-gpus]"),
        (machine(image=None, imageFamily="theirs"), "imageFamily: theirs"),
        (machine(image="https://www.googleapis.com/compute/v1/projects/a/global/images/b"), "compute/v1"),
        (machine(shieldedInstanceConfig={"secureBoot": "Enabled"}), "shieldedVm: {secureBoot: true}"),
        (machine(shieldedInstanceConfig={"secureBoot": "Disabled"}), "allow: [patch]"),
        (machine(provisioningModel="Spot", publicIP=True), "provisioning: spot"),
        (machine(serviceAccounts={"email": "a@acme-ml.iam.gserviceaccount.com", "scopes": ["x"]}), "scopes: [x]"),
        (machine(additionalNetworkTags=["b", "a"], additionalLabels={"a": ""}), "tags: [b, a]"),
        (machine(additionalMetadata=[{"key": "api-token", "value": PASSWORD}]), AS_LIVE),
        (machine(rootDiskEncryptionKey={"keyType": "Supplied", "suppliedKey": {"rawKey": PASSWORD}}), AS_LIVE),
        (registration(name="{{ ds.meta_data.hostname }}"), "jinja: true"),
        (registration(kubeletExtraArgs={"cloud-provider": None, "node-labels": "a=b"}), "labels: {a: b}"),
        (registration(kubeletExtraArgs={"register-with-taints": "a=b:NoSchedule", "v": "2"}), "op: add"),
        (registration(kubeletExtraArgs={"node-labels": "kubernetes.io/role=gpu"}), "a rule refuses the key"),
        (registration(taints=[]), "taints: []"),
        (
            spec_of(
                "train-md-0",
                "MachineDeployment",
                selector={"matchLabels": {"a": "b"}},
                template={"metadata": {"labels": {"a": "b"}}},
            ),
            "name-selector",
        ),
        (spec_of("train-md-0", "MachineDeployment", strategy={"rollingUpdate": {"maxSurge": "25%"}}), "25%"),
        (spec_of("train-md-0", "MachineDeployment", template={"spec": {"version": "v1.35.2"}}), "holdUpgrade: true"),
        (
            spec_of(
                "train-md-0", "MachineDeployment", template={"spec": {"bootstrap": {"configRef": {"name": "gpus-v2"}}}}
            ),
            "left alone: KubeadmConfigTemplate",
        ),
        (
            spec_of("train", "GCPCluster", network=None, credentialsRef={"name": "key", "namespace": "a"}),
            "stay where they are: key",
        ),
        (spec_of("train", "Cluster", clusterNetwork=None), "pod-range"),
        (
            spec_of(
                "train-control-plane",
                "KubeadmControlPlane",
                kubeadmConfigSpec={"users": [{"name": "a", "passwd": PASSWORD, "sshAuthorizedKeys": [SSH_KEY]}]},
            ),
            AS_LIVE,
        ),
        (
            spec_of(
                "train-control-plane",
                "KubeadmControlPlane",
                kubeadmConfigSpec={"postKubeadmCommands": ["true", f"export API_KEY={PASSWORD}"]},
            ),
            AS_LIVE,
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_whatever_is_there_comes_back(run, objects, shows):
    ran = run(objects)
    assert shows in ran.out + ran.err
    used = str([each["spec"] for each in objects if each["kind"] == "MachineDeployment"])
    is_unused = "'KubeadmConfigTemplate', 'name': 'train-md-0'" not in used
    assert_renders([each for each in objects if not (is_unused and each is objects[6])], sections_in(ran))


@pytest.mark.parametrize(
    ("objects", "reason"),
    [
        (spec_of("train", "Cluster", infrastructureRef={"kind": "NutanixCluster"}), "plain CAPX"),
        (spec_of("train", "Cluster", infrastructureRef={"kind": "AWSCluster"}), "AWSCluster"),
        (spec_of("train", "Cluster", controlPlaneRef={"kind": "GCPManagedControlPlane"}), "managed control plane"),
        (spec_of("train", "Cluster", controlPlaneRef={"kind": "RKE2ControlPlane"}), "RKE2ControlPlane"),
        (spec_of("train", "Cluster", topology={"class": "gcp-default"}), "another ClusterClass, 'gcp-default'"),
        ([varied(caren_cluster()[1], {"spec": {"topology": {"class": "mine"}}})], "--cluster-class"),
        (machine(image="${IMAGE_ID}"), "${IMAGE_ID}"),
        (capg_cluster()[:-1], "KubeadmConfigTemplate 'gpus-v2', which is missing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_declared_is_refused_by_name(run, objects, reason):
    ran = run(objects)
    assert (ran.code, ran.out) == (1, "") and reason in ran.err and "default/" in ran.err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no Cluster"),
        ("config: {}", "expected Kubernetes objects"),
        ("a: [${B}]", "a template with variables"),
        (capg_cluster() + machine(instanceType="e2-small"), "is here twice"),
        ("#" * 9 * 2**20, "larger than 8 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) and 0 < len(value) < 50 else "",
)
def test_a_file_that_cannot_be_used(run, content, message):
    ran = run(content)
    assert (ran.code, ran.out) == (2, "") and message in ran.err


def test_a_broken_rule_is_named_and_other_clusters_are_still_imported(run):
    old = map_leaves(capg_cluster(), lambda leaf: "1.22.15" if leaf == "v1.36.8" else leaf)
    ran = run(old)
    assert ran.code == 0 and "kubernetesVersion: v1.22.15" in ran.out and "cannot run v1.22.15" in ran.err
    elsewhere = [varied(each, {"metadata": {"namespace": "b"}}) for each in capg_cluster("other-project")]
    ran = run([*capg_cluster(), *elsewhere, varied(caren_cluster()[1], {"spec": {"topology": {"class": "mine"}}})])
    assert ran.code == 1 and list(sections_in(ran)[GCP]) == ["b.train", "default.train"]


@pytest.mark.parametrize("name", ["capg-qaware", "capg-internal-lb", "caren-failure-domains", "capx-template"])
def test_public_manifests(run, name):
    text = (reference_data("cases/manifests") / f"{name}.yaml").read_text()
    assert ("unfilled variables" in run(text).err) is (name != "capg-qaware")
    text = re.sub(r'\$\{(\w+)(?::[-=]"?([^}"]*)"?)?\}', lambda found: VARIABLES.get(found[1], found[2] or "a"), text)
    ran = run(text)
    if name == "capx-template":
        assert "plain CAPX" in ran.err
    else:
        assert_renders(list(yaml.safe_load_all(text)), sections_in(ran), ["version"] * (name == "capg-qaware"))


def test_our_own_pools_come_back_with_their_zones_and_defaults():
    pool = {
        "gpu": {"type": "v100", "count": 2},
        "zones": ["us-central1-a", "us-central1-b"],
        "autoscaling": {"min": 1, "max": 5},
    }
    (ours,) = valid(gcpClusters={"train": gcp_cluster(pools={"gpu": pool})}).clusters
    entry = imported(ours.bodies)[GCP]["train"]
    assert entry["adopt"] == {"defaults": True, "pools": {"gpu": {"defaults": True}}}
    assert entry["pools"]["gpu"].keys() <= {"machineType", "labels", "patches", *pool}
    # An adopted cluster installs no metadata guard unasked, so that guard's one line of the bootstrap is a patch.
    (patch,) = entry["pools"]["gpu"]["patches"]
    assert list(patch["merge"]["spec"]["template"]["spec"]) == ["bootCommands"]


def under_other_names(objects):
    names = {each["metadata"]["name"] for each in objects if each["kind"] in KINDS[2:]}
    other = {name: f"x{len(name)}-{index}" for index, name in enumerate(sorted(names))}
    return map_leaves(objects, lambda leaf: other.get(leaf, leaf) if isinstance(leaf, str) else leaf)


@pytest.mark.parametrize("rename", [list, under_other_names])
@pytest.mark.parametrize(
    ("section", "clusters"), [(GCP, GCP_CLUSTERS), (NUTANIX, NUTANIX_CLUSTERS)], ids=["gcp", "nutanix"]
)
@settings(max_examples=40)
@given(data=st.data())
def test_render_import_and_render_again_give_the_same_machines(section, clusters, rename, data):
    fleet, report = checked(**{section: {"c": data.draw(clusters)}})
    assume(not report.failed)
    objects = rename(fleet.clusters[0].bodies)
    assert_renders(objects, imported(objects))


@settings(max_examples=200)
@given(st.data())
def test_damaged_objects_give_a_file_or_a_reason(data):
    objects = copy.deepcopy(data.draw(st.sampled_from([capg_cluster(), caren_cluster()])))
    places = [place for each in objects for place in slots(each.get("spec", {}))]
    for _ in range(data.draw(st.integers(1, 2))):
        parent, key = places[data.draw(st.integers(0, len(places) - 1))]
        parent[key] = data.draw(JUNK)
    assert all(str(problem).isprintable() for problem in checked(**imported(objects))[1].problems)
