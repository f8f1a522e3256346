"""Volumes, local SSDs, and a VM's labels, tags and metadata."""

import pytest
import yaml

from tests.samples import GCP, bodies, changes_between, cluster, edit, kubeadm_configs, reported

HINT = "capacity.cluster-autoscaler.kubernetes.io/"
STORAGE = {"addons": {"storage": True}}
# The first takes only persistent disks, and the second only Hyperdisk.
L4, G4 = {"zones": ["us-central1-b"]}, {"machineType": "g4-standard-48", "gpu": None, "zones": ["us-central1-b"]}
TWO_SSDS = {"machineType": "n1-standard-8", "gpu": {"type": "t4"}, "localSsds": 2}


def pool(**keys):
    return {"pools": {"gpu": keys}}


def driver_objects(fleet):
    (holder,) = (each for each in bodies(fleet, "ConfigMap") if each["metadata"]["name"] == "c-storage")
    return list(yaml.safe_load_all(holder["data"]["manifest.yaml"]))


def default_classes(**changes):
    classes = (each["metadata"] for each in driver_objects(cluster(GCP, **changes)) if each["kind"] == "StorageClass")
    return [each["name"] for each in classes if list(each["annotations"].values()) == ["true"]]


@pytest.mark.parametrize(
    ("changes", "path", "rule"),
    [
        ({"addons": {"storage": {"defaultClass": "hyperdisk-balanced"}}}, "addons.storage.defaultClass", "storage"),
        ({"addons": {"storage": {"repository": "https://a:canary@b"}}}, "addons.storage.repository", "url"),
        (pool(localSsdMount="/mnt/scratch"), "pools.gpu.localSsdMount", "mount"),
        ({"machineDefaults": {"localSsdMount": "/mnt/scratch"}}, "machineDefaults.localSsdMount", "mount"),
        *(
            (pool(**TWO_SSDS, localSsdMount=path), "pools.gpu.localSsdMount", "mount")
            for path in (
                "scratch",
                "/",
                "//etc",
                "/etc/a",
                "/var/run",
                "/opt/cni/bin",
                "/var/lib/",
                "/mnt/../etc",
                "/mnt/a b",
                "/a;reboot",
                "/{{a}}",
            )
        ),
        (pool(cloudLabels={"Team": "ml"}), "pools.gpu.cloudLabels.Team", "label"),
        (pool(cloudLabels={"example.com/team": "ml"}), "pools.gpu.cloudLabels.example.com/team", "label"),
        (pool(cloudLabels={"capg-role": "a"}), "pools.gpu.cloudLabels.capg-role", "label"),
        (pool(cloudLabels={f"k{n}": "" for n in range(63)}), "pools.gpu.cloudLabels", "label"),
        (pool(tags=["allow_ssh"]), "pools.gpu.tags[0]", "name"),
        (pool(tags=["c-control-plane"]), "pools.gpu.tags[0]", "name"),
        (pool(tags=[f"t{n}" for n in range(63)]), "pools.gpu.tags", "limit"),
        (pool(metadata={"user-data": "a"}), "pools.gpu.metadata.user-data", "metadata"),
        (pool(metadata={"a.b": "c"}), "pools.gpu.metadata.a.b", "metadata"),
        (pool(metadata=dict.fromkeys("ab", "x" * 200_000)), "pools.gpu.metadata", "metadata"),
    ],
)
def test_mistakes(changes, path, rule):
    assert reported(GCP, changes) == {(path, rule)}


@pytest.mark.parametrize("metadata", [{"hf-token": "canary"}, {"index": "https://a:canary@pypi.invalid"}])
def test_a_secret_in_metadata_draws_a_warning(metadata):
    assert reported(GCP, pool(metadata=metadata), "warning") == {
        (f"pools.gpu.metadata.{min(metadata)}", "plain-secret")
    }


def test_diff_does_not_show_it():
    old, new = (cluster(GCP, **pool(metadata={"api-token": f"canary-{n}"})) for n in (1, 2))
    assert [each.reasons for each in changes_between(old, new)] == [["pools.gpu.metadata.api-token changes"]]


def test_the_default_class_is_one_that_the_pools_can_attach():
    assert default_classes(**STORAGE) == ["pd-balanced"]
    assert default_classes(**STORAGE, **pool(**G4)) == ["hyperdisk-balanced"]
    mixed = {"pools": {"gpu": L4, "newer": {key: value for key, value in G4.items() if value}}}
    assert reported(GCP, STORAGE | mixed, "warning") == {("addons.storage", "storage")}
    chosen = {"addons": {"storage": {"defaultClass": "hyperdisk-balanced"}}} | mixed
    assert reported(GCP, chosen, "warning") == set() and default_classes(**chosen) == ["hyperdisk-balanced"]


def test_the_driver_has_no_key_and_calls_google_only_from_the_control_plane():
    objects = driver_objects(cluster(GCP, **STORAGE, proxy={"https": "http://proxy.invalid"}))
    controller, node = (each["spec"]["template"]["spec"] for each in objects if each["kind"] == "DaemonSet")
    assert "secret" not in str(objects).lower()
    assert list(controller["nodeSelector"]) == ["node-role.kubernetes.io/control-plane"] and "nodeSelector" not in node
    assert "--run-controller-service=false" in node["containers"][0]["args"]
    assert {"name": "HTTPS_PROXY", "value": "http://proxy.invalid"} in controller["containers"][0]["env"]


def test_storage_rolls_nothing_and_an_empty_pool_can_grow_for_a_volume_in_its_zone():
    scaled = pool(autoscaling={"min": 0, "max": 2})
    assert edit(GCP, scaled, scaled | STORAGE)[0] == {"gpu": [], "storage (add-on)": ["create"]}
    (deployment,) = bodies(cluster(GCP, **scaled, **STORAGE), "MachineDeployment")
    assert "topology.gke.io/zone=us-central1-a" in deployment["metadata"]["annotations"][f"{HINT}labels"]


def test_diff_says_what_the_drivers_removal_leaves():
    assert "Every volume's disk stays" in str(
        [each.reasons for each in changes_between(cluster(GCP, **STORAGE), cluster(GCP))]
    )


def test_an_inherited_mount_is_only_for_machines_with_local_ssds():
    fleet = cluster(GCP, machineDefaults={"localSsdMount": "/mnt/scratch/"}, **pool(**TWO_SSDS))
    plane, worker = kubeadm_configs(fleet)
    assert "files" not in plane and "mount-local-ssds.sh /mnt/scratch\n" in worker["files"][1]["content"]


@pytest.mark.parametrize(
    ("machine", "path", "size"),
    [
        (TWO_SSDS, "/mnt/scratch", "100Gi"),
        (TWO_SSDS, "/var/lib/kubelet", "750Gi"),
        ({"gpu": {"type": "a100-80gb"}}, "/var/lib/kubelet", "375Gi"),
    ],
)
def test_the_autoscaler_is_told_of_the_disk_that_pods_write_to(machine, path, size):
    fleet = cluster(GCP, **pool(**machine, localSsdMount=path, autoscaling={"min": 0, "max": 1}))
    assert bodies(fleet, "MachineDeployment")[0]["metadata"]["annotations"][f"{HINT}ephemeral-disk"] == size


def test_markings_merge_with_the_defaults_and_roll_only_their_pool():
    defaults = {"machineDefaults": {"cloudLabels": {"team": "ml", "env": "prod"}}}
    own = pool(cloudLabels={"env": None, "job": "a"}, tags=["b", "a"], metadata={"note": "{{ a }}"})
    spec = bodies(cluster(GCP, **defaults, **own), "GCPMachineTemplate")[1]["spec"]["template"]["spec"]
    assert spec["additionalNetworkTags"] == ["a", "b"]
    assert spec["additionalMetadata"] == [{"key": "note", "value": "{{ a }}"}]
    assert edit(GCP, defaults, defaults | own) == ({"gpu": ["roll"]}, set())
