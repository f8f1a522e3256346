import base64
import json
import re

import yaml

from tests.samples import CANARY, bodies, nutanix_cluster, valid

UUID = "0f0e0d0c-0b0a-4908-8706-050403020100"
LOGINS = {name: {"username": name, "password": CANARY} for name in ("prism", "hub")}


def rendered(credentials=LOGINS, **changes):
    return valid(nutanixClusters={"edge": nutanix_cluster(**changes)}, credentials=credentials)


def topology(fleet):
    return bodies(fleet, "Cluster")[0]["spec"]["topology"]


def machine_details(deployment):
    return deployment["variables"]["overrides"][0]["value"]["nutanix"]["machineDetails"]


def test_the_whole_cluster_of_carens_gpu_pull_request():
    fleet = rendered(
        storageContainer="default-container",
        registries=[{"url": "https://docker.io", "credentials": "hub"}],
        pools={"md-0": {"autoscaling": {"min": 2, "max": 2}}, "gpu": {"autoscaling": {"min": 1, "max": 1}}},
    )
    secrets = {body["metadata"]["name"]: body["stringData"] for body in bodies(fleet, "Secret")}
    assert json.loads(secrets.pop("edge-pc-creds")["credentials"]) == [
        {"type": "basic_auth", "data": {"prismCentral": LOGINS["prism"]}}
    ]
    del secrets["edge-prism-login"], secrets["edge-pc-creds-for-addons"]
    assert secrets == {
        "edge-pc-creds-for-csi": {"key": f"prism.invalid:9440:addons:{CANARY}"},
        "edge-dockerhub-credentials": LOGINS["hub"],
    }
    config = topology(fleet)["variables"][0]["value"]
    assert set(config["addons"]) == {"ccm", "cni", "csi", "nfd"}
    assert config["nutanix"]["controlPlaneEndpoint"] == {
        "host": "10.0.0.50",
        "port": 6443,
        "virtualIP": {"provider": "KubeVIP"},
    }
    gpu, cpu = topology(fleet)["workers"]["machineDeployments"]
    assert machine_details(cpu) == config["controlPlane"]["nutanix"]["machineDetails"]
    assert machine_details(gpu) == {
        "cluster": {"type": "name", "name": "pe-1"},
        "subnets": [{"type": "name", "name": "vlan-10"}],
        "image": {"type": "name", "name": "ubuntu-2404-kube-v1.36.8"},
        "bootType": "uefi",
        "vcpuSockets": 4,
        "vcpusPerSocket": 1,
        "memorySize": "16Gi",
        "systemDiskSize": "100Gi",
        "gpus": [{"type": "name", "name": "Ampere 40"}],
    }
    assert "replicas" not in gpu
    assert gpu["rollout"]["strategy"]["rollingUpdate"] == {"maxSurge": 0, "maxUnavailable": 1}
    assert cpu["rollout"]["strategy"]["rollingUpdate"] == {"maxSurge": 1, "maxUnavailable": 0}


def test_a_count_becomes_entries_and_a_uuid_is_recognised():
    fleet = rendered(pools={"gpu": {"gpu": {"name": None, "deviceId": 8757, "count": 3}, "image": UUID.upper()}})
    details = machine_details(topology(fleet)["workers"]["machineDeployments"][0])
    assert details["gpus"] == [{"type": "deviceID", "deviceID": 8757}] * 3
    assert details["image"] == {"type": "uuid", "uuid": UUID}


def test_labels_reach_only_their_own_pools_nodes():
    fleet = rendered(pools={"gpu": {"labels": {"example.com/team": "ml"}}, "gpu-large": {}})
    (rule,) = yaml.safe_load(bodies(fleet, "ConfigMap")[0]["data"]["manifest.yaml"])["spec"]["rules"]
    assert rule["labels"] == {
        "cluster-api/accelerator": "Ampere-40",
        "example.com/team": "ml",
        "nvidia.com/device-plugin.config": "for-gpu",
    }
    (pattern,) = rule["matchFeatures"][0]["matchExpressions"]["nodename"]["value"]
    assert re.search(pattern, "edge-gpu-x7k2p-9bq4z-m5n8w")
    assert not re.search(pattern, "edge-gpu-large-x7k2p-9bq4z-m5n8w")


def test_a_vgpu_licence_travels_in_a_secret_and_nfd_runs_once():
    fleet = rendered(
        credentials=LOGINS | {"licence": {"token": CANARY}},
        driver={
            "repository": "registry.invalid/grid",
            "version": "580.95.05-grid",
            "licenseCredentials": "licence",
            "repositoryCredentials": "hub",
        },
        pools={"gpu": {"gpu": {"name": "NVIDIA A40-24Q", "mode": "vgpu"}}},
    )
    values = yaml.safe_load(bodies(fleet, "HelmChartProxy")[0]["spec"]["valuesTemplate"])
    assert values["nfd"] == {"enabled": False}
    _, licence, pull = yaml.safe_load_all(bodies(fleet, "Secret")[-1]["stringData"]["manifest.yaml"])
    assert licence["metadata"]["name"] == values["driver"]["licensingConfig"]["secretName"]
    assert licence["stringData"]["client_configuration_token.tok"] == CANARY
    assert values["driver"]["imagePullSecrets"] == [pull["metadata"]["name"]]
    assert json.loads(pull["stringData"][".dockerconfigjson"]) == {"auths": {"registry.invalid": LOGINS["hub"]}}
    assert "canary" not in str([item.body for item in fleet.clusters[0].objects if item.kind != "Secret"])


def test_a_held_pool_defers_its_upgrade_and_may_keep_its_image():
    fleet = rendered(pools={"gpu": {"holdUpgrade": True, "image": "ubuntu-2404-kube-v1.35.0"}})
    assert (
        "topology.cluster.x-k8s.io/defer-upgrade"
        in topology(fleet)["workers"]["machineDeployments"][0]["metadata"]["annotations"]
    )


def test_patches_reach_inside_the_topology():
    fleet = rendered(
        patches=[{"kind": "NutanixClusterConfig", "merge": {"spec": {"addons": {"cni": {"provider": "Calico"}}}}}],
        pools={"gpu": {"patches": [{"kind": "MachineDeployment", "merge": {"spec": {"minReadySeconds": 30}}}]}},
    )
    assert topology(fleet)["variables"][0]["value"]["addons"]["cni"] == {"provider": "Calico", "strategy": "HelmAddon"}
    assert topology(fleet)["workers"]["machineDeployments"][0]["minReadySeconds"] == 30


def login_copies(fleet):
    (holder,) = (body for body in bodies(fleet, "Secret") if body["metadata"]["name"] == "edge-prism-login")
    secrets = (each for each in yaml.safe_load_all(holder["stringData"]["manifest.yaml"]) if each["kind"] == "Secret")
    return {
        "{namespace}/{name}".format(**each["metadata"]): {
            key: base64.b64decode(value).decode() for key, value in each["data"].items()
        }
        for each in secrets
    }


def test_the_cloud_controller_and_csi_are_kept_on_the_current_login():
    fleet = rendered(storageContainer="default-container")
    ours = {body["metadata"]["name"]: body["stringData"] for body in bodies(fleet, "Secret")}
    assert login_copies(fleet) == {
        "kube-system/nutanix-ccm-credentials": ours["edge-pc-creds-for-addons"],
        "ntnx-system/nutanix-csi-credentials": ours["edge-pc-creds-for-csi"],
    }
    (applied,) = (each for each in bodies(fleet, "ClusterResourceSet") if "login" in each["metadata"]["name"])
    assert applied["spec"]["strategy"] == "Reconcile"
    assert list(login_copies(rendered())) == ["kube-system/nutanix-ccm-credentials"]


def test_a_pools_project_and_categories_are_in_carens_shape():
    fleet = rendered(pools={"gpu": {"project": "ml", "categories": {"Env": "dev"}}})
    details = machine_details(topology(fleet)["workers"]["machineDeployments"][0])
    assert details["project"] == {"type": "name", "name": "ml"}
    assert details["additionalCategories"] == [{"key": "Env", "value": "dev"}]
