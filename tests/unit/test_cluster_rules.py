import pytest

from tests.samples import CANARY, IMAGE, checked, gcp_cluster, nutanix_cluster, problems


def pool(**keys):
    return {"pools": {"gpu": keys}}


def internal(*api_from):
    network = {"name": "shared", "egress": "existing-nat", "apiFrom": list(api_from)}
    return {"controlPlane": {"endpointAccess": "internal"}, "network": network}


ON_BOTH_CLOUDS = [
    (pool(replicas=3, autoscaling={"min": 1, "max": 5}), "pools.gpu.replicas", "scaling"),
    (pool(autoscaling={"min": 3, "max": 2}), "pools.gpu.autoscaling.min", "scaling"),
    (pool(autoscaling={"min": 0, "max": 0}), "pools.gpu.autoscaling.max", "scaling"),
    (pool(replicas=-1), "pools.gpu.replicas", "type"),
    (pool(rollout={"maxSurge": 0, "maxUnavailable": 0}), "pools.gpu.rollout", "rollout"),
    (pool(labels={"example.com/a": "b,c"}), "pools.gpu.labels.example.com/a", "label"),
    (pool(labels={"example.com/a": "{{ b }}"}), "pools.gpu.labels.example.com/a", "label"),
    (pool(labels={"example.com/a": "b\n"}), "pools.gpu.labels.example.com/a", "label"),
    (pool(labels={"kubernetes.io/role": "gpu"}), "pools.gpu.labels.kubernetes.io/role", "label"),
    (pool(labels={"cluster-api/accelerator": "x"}), "pools.gpu.labels.cluster-api/accelerator", "label"),
    (pool(taints=[{"key": "a b"}]), "pools.gpu.taints[0].key", "taint"),
    (pool(taints=[{"key": "a"}, {"key": "a", "value": "b"}]), "pools.gpu.taints[1]", "taint"),
    (pool(taints=[{"key": "node.kubernetes.io/not-ready"}]), "pools.gpu.taints[0].key", "taint"),
    (pool(sharing={"migProfile": "1g.5gb"}), "pools.gpu.sharing.migProfile", "mig-profile"),
    (pool(sharing={"timeSlices": 0}), "pools.gpu.sharing.timeSlices", "sharing"),
    (pool(gpu=None, sharing={"timeSlices": 2}), "pools.gpu.sharing", "sharing"),
    (pool(patches=[{"kind": "Cluster", "merge": {"spec": {}}}]), "pools.gpu.patches[0].kind", "patch"),
    ({"patches": [{"kind": "Cluster", "merge": {"metadata": {"name": "x"}}}]}, "patches[0].merge.metadata", "patch"),
    ({"patches": [{"kind": "Secret", "merge": {"metadata": {}}}]}, "patches[0].kind", "patch"),
    (
        pool(patches=[{"kind": "MachineDeployment", "merge": {"spec": {"replicas": 9}}}]),
        "pools.gpu.patches[0].merge",
        "patch",
    ),
    ({"controlPlane": {"replicas": 2}}, "controlPlane.replicas", "control-plane"),
    ({"controlPlane": {"replicas": 0}}, "controlPlane.replicas", "control-plane"),
    ({"kubernetesVersion": "1.34"}, "kubernetesVersion", "version"),
    ({"kubernetesVersion": 1.3}, "kubernetesVersion", "type"),
    ({"kubernetesVersion": "v1.37.0"}, "machineDefaults.image", "image-version"),
    ({"machineDefaults": {"image": None}}, "machineDefaults.image", "required"),
    ({"clusterName": "Train"}, "clusterName", "name"),
    ({"namespace": "a.b"}, "namespace", "name"),
    ({"podCidr": "172.16.0.0/16", "serviceCidr": "172.16.8.0/22"}, "podCidr", "cidr"),
    ({"podCidr": "172.16.0.1/16"}, "podCidr", "cidr"),
    ({"podCidr": "172.16.0.0"}, "podCidr", "cidr"),
    ({"driver": {"source": "image", "version": "580.1"}}, "driver.version", "driver"),
    ({"driver": {"version": "latest"}}, "driver.version", "driver"),
    ({"serviceCidr": "100.64.0.0/10"}, "serviceCidr", "cidr"),
    ({"addons": {"gpuOperator": {"version": "latest"}}}, "addons.gpuOperator.version", "version"),
    ({"addons": {"gpuOperator": {"repoUrl": "https://me:pw@charts.invalid"}}}, "addons.gpuOperator.repoUrl", "url"),
]
ON_GCP = [
    (
        {
            "kubernetesVersion": "v1.33.5",
            "machineDefaults": {"image": "ubuntu-2404-v1-33-5"},
            "addons": {"autoscaler": {"image": "registry.invalid/cluster-autoscaler:v1.35.2"}},
            **pool(autoscaling={"min": 0, "max": 1}),
        },
        "addons.autoscaler.image",
        "version",
    ),
    (pool(zones=None), "pools.gpu.zones", "required"),
    (pool(zones=["us-east1-b"]), "pools.gpu.zones[0]", "zone"),
    (pool(zones=["us-central1"]), "pools.gpu.zones[0]", "zone"),
    (
        pool(zones=["us-central1-a", "us-central1-b"], autoscaling={"min": 0, "max": 1}),
        "pools.gpu.autoscaling.max",
        "scaling",
    ),
    (pool(replicas=3, zoneSizes={"us-central1-a": 2}), "pools.gpu.zoneSizes", "scaling"),
    (pool(provisioning="flex-start"), "pools.gpu.provisioning", "provisioning"),
    (pool(provisioning="spot", rollout={"drainTimeoutSeconds": 0}), "pools.gpu.rollout.drainTimeoutSeconds", "rollout"),
    (pool(labels={f"example.com/key-{n}": "v" * 60 for n in range(14)}), "pools.gpu.labels", "label"),
    (pool(shieldedVm={"secureBoot": True}), "pools.gpu.shieldedVm.secureBoot", "secure-boot"),
    (pool(gpu={"type": "a100"}, sharing={"migProfile": "1g.20gb"}), "pools.gpu.sharing.migProfile", "mig-profile"),
    (pool(image=IMAGE.replace("36", "33")), "pools.gpu.image", "image-version"),
    (pool(image=f"{IMAGE}-arm64"), "pools.gpu.image", "image"),
    (
        pool(gpu=None, machineType="z9-new-4", allow=["unknown-machine-type"], autoscaling={"min": 0, "max": 1}),
        "pools.gpu.autoscaling.min",
        "scaling",
    ),
    (pool(gpu=None, machineType="g4-standard-6"), "driver", "vgpu"),
    (pool(gpu={"type": "v100"}) | {"driver": {"version": "595.91.07"}}, "driver.version", "driver"),
    ({"machineDefaults": {"provisioning": "spot"}}, "machineDefaults.provisioning", "control-plane"),
    ({"controlPlane": {"machineType": "n1-standard-1"}}, "controlPlane.machineType", "control-plane"),
    ({"controlPlane": {"machineType": "g2-standard-4"}}, "controlPlane.machineType", "control-plane"),
    ({"network": {"name": "shared"}}, "network.egress", "egress"),
    ({"network": {"egress": "existing-nat"}}, "network.name", "network"),
    ({"network": {"subnet": "mine"}}, "network.subnet", "network"),
    ({"serviceCidr": "10.128.0.0/12"}, "serviceCidr", "cidr"),
    ({"region": "us-central1-a"}, "region", "region"),
    ({"project": "Acme ML"}, "project", "project"),
    ({"clusterName": "a" * 37}, "clusterName", "name-length"),
    ({"pools": {"p" * 60: {"zones": ["us-central1-a"]}}}, f"pools.{'p' * 60}", "name-length"),
    ({"credentials": "prism"}, "credentials", "credentials"),
    ({"credentials": "google"}, "credentials", "reference"),
    ({"serviceAccount": "nodes"}, "serviceAccount", "service-account"),
    (pool(serviceAccount="nodes"), "pools.gpu.serviceAccount", "service-account"),
    (pool(image="projects/debian-cloud/global/images/family/x"), "pools.gpu.image", "stock-image"),
    ({"network": {"apiFrom": ["10.0.0.0/8"]}}, "network.apiFrom", "network"),
    ({"controlPlane": {"endpointAccess": "internal"}}, "controlPlane.endpointAccess", "endpoint-access"),
    (internal(), "controlPlane.endpointAccess", "endpoint-access"),
    (internal("10.0.0.1/8"), "network.apiFrom[0]", "cidr"),
    (internal("10.0.0.0/8", "everyone"), "network.apiFrom[1]", "cidr"),
    (
        {
            "kubernetesVersion": "v1.33.5",
            "machineDefaults": {"image": "node"},
            "controlPlane": {"machineType": "t2a-standard-4"},
        },
        "controlPlane.machineType",
        "control-plane",
    ),
]
ON_NUTANIX = [
    (pool(memoryGib=1, gpu=None), "pools.gpu.memoryGib", "machine-size"),
    ({"machineDefaults": {"bootDisk": {"sizeGib": 19}}}, "machineDefaults.bootDisk.sizeGib", "machine-size"),
    ({"controlPlane": {"vcpuSockets": 1}}, "controlPlane.vcpuSockets", "control-plane"),
    (pool(gpu={"deviceId": 8757}), "pools.gpu.gpu", "gpu"),
    (pool(gpu={"name": None, "count": 1}), "pools.gpu.gpu", "gpu"),
    (pool(gpu={"count": 33}), "pools.gpu.gpu.count", "gpu-count"),
    (pool(gpu={"name": "it's"}), "pools.gpu.gpu.name", "gpu"),
    (pool(gpu={"name": "NVIDIA A40-24Q"}), "pools.gpu.gpu.mode", "vgpu"),
    (pool(gpu={"name": "NVIDIA A40-24Q", "mode": "vgpu"}), "driver", "vgpu"),
    (
        {"pools": {"gpu": {"gpu": {"name": "Tesla K80"}}, "new": {"gpu": {"name": "NVIDIA B200"}}}},
        "driver",
        "driver-mix",
    ),
    (pool(labels={"team": "ml"}), "pools.gpu.labels.team", "label"),
    (pool(image="ubuntu-2404-kube-v1.36.80"), "pools.gpu.image", "image-version"),
    (pool(imageRef="nothing"), "pools.gpu.imageRef", "reference"),
    ({"machineDefaults": {"subnets": None}}, "machineDefaults.subnets", "required"),
    ({"prism": {"url": "https://10.0.0.50"}}, "controlPlaneEndpoint.host", "endpoint"),
    ({"prism": {"url": "http://prism.invalid"}}, "prism.url", "url"),
    ({"prism": {"caBundle": "ca.pem"}}, "prism.caBundle", "tls"),
    ({"controlPlaneEndpoint": {"host": "10.0.0.500"}}, "controlPlaneEndpoint.host", "endpoint"),
    ({"controlPlaneEndpoint": {"host": "192.168.1.50"}}, "podCidr", "cidr"),
    ({"podCidr": "172.16.0.0/24"}, "podCidr", "cidr"),
    ({"registries": [{"url": "https://gcr.io"}, {"url": "gcr.io/"}]}, "registries[1].url", "registry"),
    ({"registries": [{"url": "https://docker.io"}]}, "registries[0].credentials", "registry"),
    ({"registries": [{"url": "gcr.io.example.com"}]}, "registries[0].credentials", "registry"),
    ({"controlPlaneEndpoint": {"host": "api.example.com"}}, "controlPlaneEndpoint.host", "endpoint"),
    ({"controlPlaneEndpoint": {"port": 443}}, "controlPlaneEndpoint.port", "endpoint"),
    ({"addons": {"gpuOperator": {"values": {"nfd": {"enabled": True}}}}}, "addons.gpuOperator.values.nfd", "nfd"),
]


@pytest.mark.parametrize(("changes", "path", "rule"), ON_BOTH_CLOUDS + ON_GCP)
def test_gcp(changes, path, rule):
    assert problems(checked(gcpClusters={"c": gcp_cluster(**changes)})[1]) == {(f"gcpClusters.c.{path}", rule)}


@pytest.mark.parametrize(("changes", "path", "rule"), ON_BOTH_CLOUDS + ON_NUTANIX)
def test_nutanix(changes, path, rule):
    report = checked(nutanixClusters={"c": nutanix_cluster(**changes)})[1]
    assert problems(report) == {(f"nutanixClusters.c.{path}", rule)}


def test_three_mistakes_of_three_kinds_come_at_once():
    cluster = nutanix_cluster(kubernetesVersion=1.3, storageContaner="c", prism={"url": "10.0.0.50"})
    assert problems(checked(nutanixClusters={"c": cluster})[1]) == {
        ("nutanixClusters.c.kubernetesVersion", "type"),
        ("nutanixClusters.c.storageContaner", "unknown-key"),
        ("nutanixClusters.c.controlPlaneEndpoint.host", "endpoint"),
    }


def test_a_colon_in_the_password_is_refused_only_with_csi_and_never_shown():
    credentials = {name: {"username": name, "password": f"{CANARY}:"} for name in ("prism", "addons")}
    assert not checked(nutanixClusters={"c": nutanix_cluster()}, credentials=credentials)[1].failed
    report = checked(nutanixClusters={"c": nutanix_cluster(storageContainer="s")}, credentials=credentials)[1]
    assert problems(report) == {("nutanixClusters.c.prism.addonCredentials", "credentials")}
    assert "canary" not in str(report.problems)


@pytest.mark.parametrize(
    ("sections", "claim"),
    [
        ({"gcpClusters": {"a": gcp_cluster(), "b": gcp_cluster(clusterName="a", namespace="other")}}, "the name a"),
        ({"gcpClusters": {"a": gcp_cluster()}, "nutanixClusters": {"a": nutanix_cluster()}}, "Cluster default/a"),
        ({"nutanixClusters": {"a": nutanix_cluster(), "b": nutanix_cluster()}}, "the address 10.0.0.50"),
        (
            {"gcpClusters": {"a": gcp_cluster(pools={"b-gpu": {"zones": ["us-central1-a"]}}), "a-b": gcp_cluster()}},
            "MachineDeployment default/a-b-gpu-a",
        ),
    ],
)
def test_collisions_between_clusters(sections, claim):
    (problem,) = checked(**sections)[1].problems
    assert problem.rule == "collision" and claim in problem.message
