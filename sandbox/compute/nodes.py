"""The objects that kubeadm, kubelet and the cloud controller would create for a VM."""

from datetime import UTC, datetime, timedelta

import yaml

from sandbox.apiserver import Api
from sandbox.compute import hardware
from sandbox.compute.project import Document
from sandbox.compute.user_data import UserData

NODES = "/api/v1/nodes"
_SYSTEM = "/api/v1/namespaces/kube-system"
_CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


def initialise_cluster(api: Api, data: UserData) -> None:
    config = {"ClusterConfiguration": yaml.safe_dump(data.kubeadm["ClusterConfiguration"])}
    api.create(f"{_SYSTEM}/configmaps", {"metadata": {"name": "kubeadm-config"}, "data": config})


def register_node(api: Api, vm: Document, data: UserData) -> None:
    name, plane = data.registration["name"], data.is_control_plane
    labels = {
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        **data.kubelet_labels,
        **({_CONTROL_PLANE: ""} if plane else {}),
    }
    taints = data.registration.get("taints", [{"key": _CONTROL_PLANE, "effect": "NoSchedule"}] if plane else [])
    gpus = hardware.gpus_of(vm)
    capacity = {"nvidia.com/gpu": str(gpus[1])} if gpus else {}
    unpressed = [{"type": f"{resource}Pressure", "status": "False"} for resource in ("Memory", "Disk", "PID")]
    status = {"capacity": capacity, "conditions": [_ready("True", datetime.now(UTC)), *unpressed]}
    api.create(NODES, {"metadata": {"name": name, "labels": labels}, "spec": {"taints": taints}, "status": status})
    for component in ("kube-apiserver", "kube-controller-manager", "kube-scheduler") if plane else ():
        metadata = {
            "name": f"{component}-{name}",
            "labels": {"tier": "control-plane", "component": component},
            "annotations": {"kubernetes.io/config.mirror": "sandbox"},
        }
        spec = {"nodeName": name, "containers": [{"name": component, "image": component}]}
        api.create(f"{_SYSTEM}/pods", {"metadata": metadata, "spec": spec})
        running = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        api.patch(f"{_SYSTEM}/pods/{metadata['name']}/status", {"status": running})


def has_cloud_controller(api: Api) -> bool:
    workloads = api.get("/apis/apps/v1/daemonsets")["items"]
    containers = (container for each in workloads for container in each["spec"]["template"]["spec"]["containers"])
    return any("--cloud-provider=gce" in each.get("command", []) + each.get("args", []) for each in containers)


def identify_node(api: Api, project: str, vm: Document) -> None:
    zone = hardware.last_part(vm["zone"])
    labels = {
        "node.kubernetes.io/instance-type": hardware.last_part(vm["machineType"]),
        "topology.kubernetes.io/region": zone.rpartition("-")[0],
        "topology.kubernetes.io/zone": zone,
    }
    spec = {"providerID": f"gce://{project}/{zone}/{vm['name']}"}
    api.patch(f"{NODES}/{vm['name']}", {"metadata": {"labels": labels}, "spec": spec})


def lose_node(api: Api, name: str) -> None:
    """Dated back, so that a health check's timeout has already passed."""
    condition = _ready("Unknown", datetime.now(UTC) - timedelta(minutes=10))
    api.patch(f"{NODES}/{name}/status", {"status": {"conditions": [condition]}})


def _ready(status: str, since: datetime) -> Document:
    return {"type": "Ready", "status": status, "lastTransitionTime": since.strftime("%Y-%m-%dT%H:%M:%SZ")}
