"""Clusters as other tools write them."""

import copy
import json

from gpufleet.importing.clusters import Imported, import_clusters
from gpufleet.importing.sources import Objects
from gpufleet.importing.v1beta1 import as_v1beta2
from tests.samples import IMAGE, SSH_KEY, varied

NODE_NAME = '{{ ds.meta_data.local_hostname.split(".")[0] }}'
PASSWORD = "canary-registry-password"
ZONE = "us-central1-a"


def item(group, kind, name, spec, **metadata):
    version = f"{group}{'.' if group else ''}cluster.x-k8s.io/v1beta1"
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}


def ref(to):
    return {"apiVersion": to["apiVersion"], "kind": to["kind"], "name": to["metadata"]["name"]}


def machine(name, **spec):
    return item("infrastructure", "GCPMachineTemplate", name, {"template": {"spec": {"image": IMAGE, **spec}}})


def bootstrap(name, registration=None, **spec):
    node = varied({"name": NODE_NAME, "kubeletExtraArgs": {"cloud-provider": "external"}}, registration or {})
    joining = {"joinConfiguration": {"nodeRegistration": node}}
    return item("bootstrap", "KubeadmConfigTemplate", name, {"template": {"spec": joining | spec}})


def deployment(name, hardware, config, *, machines=None, metadata=None, **spec):
    own = {"clusterName": "train", "version": "v1.36.8", "infrastructureRef": ref(hardware)}
    template = {"spec": own | {"bootstrap": {"configRef": ref(config)}} | (machines or {})}
    whole = {"clusterName": "train", "replicas": 1, "selector": {"matchLabels": None}, "template": template, **spec}
    return [item("", "MachineDeployment", name, whole, **(metadata or {})), hardware, config]


def capg_cluster(project="acme-ml"):
    """In v1beta1, in the style of clusterctl's template: a pool with no zone, and one with GPUs."""
    node = {"nodeRegistration": {"name": NODE_NAME, "kubeletExtraArgs": {"cloud-provider": "external"}}}
    place = {"project": project, "region": "us-central1", "network": {"name": "train"}, "failureDomains": [ZONE]}
    infrastructure = item("infrastructure", "GCPCluster", "train", place)
    template = machine("train-control-plane", instanceType="n1-standard-2")
    login = {"path": "/etc/login.conf", "permissions": "0600", "content": f"password = {PASSWORD}\n"}
    kubeadm = {
        "initConfiguration": node,
        "joinConfiguration": node,
        "clusterConfiguration": {
            "apiServer": {"timeoutForControlPlane": "20m", "extraArgs": {"event-ttl": "2h"}},
            "controllerManager": {"extraArgs": {"cloud-provider": "external", "allocate-node-cidrs": "false"}},
            "kubernetesVersion": "v1.36.8",
        },
        "format": "cloud-config",
        "files": [login],
        "preKubeadmCommands": ["echo {{ ds.meta_data.local_hostname }} ${HOME}"],
    }
    spec = {"replicas": 1, "version": "v1.36.8", "machineTemplate": {"infrastructureRef": ref(template)}}
    plane = item("controlplane", "KubeadmControlPlane", "train-control-plane", spec | {"kubeadmConfigSpec": kubeadm})
    network = {"pods": {"cidrBlocks": ["192.168.0.0/16"]}}
    whole = {"clusterNetwork": network, "infrastructureRef": ref(infrastructure), "controlPlaneRef": ref(plane)}
    gpus = machine(
        "gpus-v2",
        instanceType="n1-standard-8",
        rootDeviceSize=200,
        onHostMaintenance="Terminate",
        guestAccelerators=[{"type": f"zones/{ZONE}/acceleratorTypes/nvidia-tesla-v100", "count": 1}],
    )
    registration = {
        "kubeletExtraArgs": {"node-labels": "team=ml,example.com/gpu=v100", "max-pods": "64"},
        "taints": [{"key": "team", "value": "ml", "effect": "NoExecute"}, {"key": "gpu", "effect": "NoSchedule"}],
    }
    bounds = {
        f"cluster.x-k8s.io/cluster-api-autoscaler-node-group-{end}-size": n for end, n in (("min", "0"), ("max", "4"))
    }
    return copy.deepcopy(
        [
            item("", "Cluster", "train", whole, labels={"cni": "theirs"}),
            infrastructure,
            plane,
            template,
            *deployment("train-md-0", machine("train-md-0", instanceType="n1-standard-2"), bootstrap("train-md-0")),
            *deployment(
                "gpu-workers",
                gpus,
                bootstrap("gpus-v2", registration, files=[login]),
                machines={"failureDomain": ZONE, "nodeDrainTimeout": "1m30s"},
                metadata={"annotations": bounds},
                strategy={"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 2, "deletePolicy": "Oldest"}},
                minReadySeconds=1,
            ),
        ]
    )


def caren_cluster(url="https://prism.invalid:9440"):
    """In v1beta1, in the style of CAREN's examples: one pool takes the cluster's workerConfig, and one has GPUs."""

    def config(**details):
        base = {
            "bootType": "legacy",
            "cluster": {"type": "name", "name": "pe-1"},
            "subnets": [{"type": "name", "name": "vlan-10"}],
            "image": {"type": "name", "name": "ubuntu-2404-kube-v1.36.8"},
            "memorySize": "8Gi",
            "systemDiskSize": "40Gi",
            "vcpuSockets": 2,
            "vcpusPerSocket": 1,
        }
        return {"nutanix": {"machineDetails": base | details}}

    login = {"credentials": {"secretRef": {"name": "prism-login"}}}
    settings = {
        "addons": {"ccm": {**login, "strategy": "HelmAddon"}, "cni": {"provider": "Calico"}, "nfd": {}},
        "controlPlane": config(),
        "encryptionAtRest": {"providers": [{"aescbc": {}}]},
        "users": [{"name": "ops", "sshAuthorizedKeys": [SSH_KEY], "sudo": "ALL=(ALL) NOPASSWD:ALL"}],
        "nutanix": {
            "controlPlaneEndpoint": {"host": "10.0.0.50", "port": 6443, "virtualIP": {"provider": "KubeVIP"}},
            "prismCentralEndpoint": {**login, "url": url, "insecure": False},
        },
    }
    gpus = config(gpus=[{"type": "name", "name": "Ampere 40"}] * 2, memorySize="64Gi")
    pools = [
        {"class": "default-worker", "name": "md-0", "replicas": 2, "nodeDrainTimeout": "5m"},
        {
            "class": "default-worker",
            "name": "gpu",
            "replicas": 1,
            "machineHealthCheck": {"enable": False},
            "variables": {"overrides": [{"name": "workerConfig", "value": gpus}]},
        },
    ]
    topology = {
        "class": "nutanix-quick-start",
        "version": "v1.36.8",
        "controlPlane": {"replicas": 3, "metadata": {}},
        "variables": [{"name": "clusterConfig", "value": settings}, {"name": "workerConfig", "value": config()}],
        "workers": {"machineDeployments": pools},
    }
    network = {
        "pods": {"cidrBlocks": ["192.168.0.0/16"]},
        "services": {"cidrBlocks": ["10.128.0.0/12"]},
        "serviceDomain": "cluster.local",
    }
    spec = {"clusterNetwork": network, "topology": topology}
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "prism-login"},
        "stringData": {"credentials": PASSWORD},
    }
    return copy.deepcopy([secret, item("", "Cluster", "edge", spec, labels={"cluster.x-k8s.io/provider": "nutanix"})])


def in_namespace(items):
    return [as_v1beta2(varied(each, {"metadata": {"namespace": "default"}})) for each in items]


def imported(items):
    """The sections of a stack. A cluster that is refused is left out."""
    results = import_clusters(Objects(in_namespace(items)), None)
    return {each.section: {each.name: each.entry} for each in results if isinstance(each, Imported)}


def as_list(items):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items})


def with_every_moved_field(written):
    """One of `capg_cluster`'s objects, with the fields that v1beta2 keeps elsewhere, or has dropped."""
    timeouts = {"nodeDrainTimeout": "1h2m", "nodeVolumeDetachTimeout": "90s", "nodeDeletionTimeout": "0s"}
    both = {"rolloutAfter": "2100-01-01T00:00:00Z", "machineNamingStrategy": {"template": "a-{{ .random }}"}}
    kubeadm = {
        "clusterConfiguration": {
            "apiVersion": "kubeadm.k8s.io/v1beta3",
            "clusterName": "train",
            "networking": {"dnsDomain": "cluster.local"},
            "scheduler": {"extraArgs": {"v": "2", "bind-address": "::"}},
        },
        "initConfiguration": {"bootstrapTokens": [{"token": "abcdef.0123456789abcdef", "ttl": "24h"}]},
        "joinConfiguration": {"discovery": {"timeout": "6m"}, "nodeRegistration": {"taints": []}},
        "useExperimentalRetryJoin": True,
    }
    specs = {
        "Cluster": {"paused": True},
        "KubeadmControlPlane": {
            **both,
            "rolloutBefore": {"certificatesExpiryDays": 21},
            "rolloutStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0}},
            "replicas": 3,
            "remediationStrategy": {"maxRetry": 2, "retryPeriod": "2m", "minHealthyPeriod": "2h"},
            "machineTemplate": {**timeouts, "readinessGates": [{"conditionType": "Checked"}]},
            "kubeadmConfigSpec": kubeadm,
        },
        "MachineDeployment": {
            **both,
            "progressDeadlineSeconds": 600,
            "revisionHistoryLimit": 1,
            "strategy": {"remediation": {"maxInFlight": 1}},
            "template": {"spec": timeouts},
        },
        "KubeadmConfigTemplate": {"template": {"spec": kubeadm}},
    }
    return varied(written, {"spec": specs[written["kind"]]})


def their_cloud_controller():
    """An add-on of the cluster's own, without which the sandbox ties no Node to its Machine."""
    container = {"name": "a", "image": "registry.invalid/ccm", "command": ["/ccm", "--cloud-provider=gce"]}
    pod = {"hostNetwork": True, "tolerations": [{"operator": "Exists"}], "containers": [container]}
    labels = {"app": "their-ccm"}
    daemons = {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": "their-ccm", "namespace": "kube-system"},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    }
    spec = {"clusterSelector": {"matchLabels": {"cni": "theirs"}}, "resources": [{"kind": "ConfigMap", "name": "ccm"}]}
    manifest = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "ccm"},
        "data": {"a": json.dumps(daemons)},
    }
    return [manifest, item("addons", "ClusterResourceSet", "ccm", spec)]
