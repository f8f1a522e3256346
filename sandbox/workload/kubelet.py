"""Registers a machine's Node, and reports on it and on the Pods that are bound to it."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from sandbox.apiserver import Api
from sandbox.compute import hardware
from sandbox.compute.project import Document
from sandbox.workload.kernel_log import KernelLog
from sandbox.workload.machine import Machine
from sandbox.workload.nvidia import NvidiaContainers
from sandbox.workload.pods import path_of, runs

NODES = "/api/v1/nodes"
UNINITIALIZED = {"key": "node.cloudprovider.kubernetes.io/uninitialized", "value": "true", "effect": "NoSchedule"}
_CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
_STATIC_PODS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")


class Kubelet:
    def __init__(self, api: Api, machine: Machine, kernel_log: KernelLog) -> None:
        self._api, self._machine, self._kernel_log = api, machine, kernel_log
        self._path = f"{NODES}/{machine.name}"
        self._nvidia = NvidiaContainers(api, machine)

    def register(self) -> None:
        machine, data = self._machine, self._machine.user_data
        plane = data.is_control_plane
        labels = {
            "kubernetes.io/hostname": machine.name,
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": "amd64",
            **data.kubelet_labels,
            **({_CONTROL_PLANE: ""} if plane else {}),
        }
        if (taints := data.registration.get("taints")) is None:
            taints = [{"key": _CONTROL_PLANE, "effect": "NoSchedule"}] if plane else []
        if data.kubelet_flags.get("cloud-provider") == "external":
            spec: Document = {"taints": [*taints, UNINITIALIZED]}
        else:
            spec = {"taints": taints, "providerID": machine.provider_id}
        vcpus = hardware.MACHINE_TYPES[machine.machine_type].vcpus
        capacity = {"cpu": str(vcpus), "memory": f"{vcpus * 4}Gi", "pods": "110"}
        unpressed = [{"type": f"{resource}Pressure", "status": "False"} for resource in ("Memory", "Disk", "PID")]
        status = {
            "capacity": capacity,
            "allocatable": capacity,
            "conditions": [_condition("Ready", "True"), *unpressed],
            "nodeInfo": {"containerRuntimeVersion": "containerd://2.3.4"},
        }
        self._api.create(NODES, {"metadata": {"name": machine.name, "labels": labels}, "spec": spec, "status": status})
        for component in _STATIC_PODS if plane else ():
            metadata = {
                "name": f"{component}-{machine.name}",
                "labels": {"tier": "control-plane", "component": component},
                "annotations": {"kubernetes.io/config.mirror": "sandbox"},
            }
            spec = {
                "nodeName": machine.name,
                "containers": [{"name": component, "image": component}],
                "tolerations": [{"operator": "Exists"}],
            }
            self._api.create("/api/v1/namespaces/kube-system/pods", {"metadata": metadata, "spec": spec})

    def sync(self, node: Document, pods: Sequence[Document]) -> None:
        if not self._machine.is_running:
            self._fall_silent(node)
            return
        live = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
        effects = self._nvidia.play(node["metadata"]["labels"], live)
        if not effects.labels.items() <= node["metadata"]["labels"].items():
            self._api.patch(self._path, {"metadata": {"labels": effects.labels}})
        # A resource whose device plugin has gone stays listed, with none left.
        listed = {name: count for name, count in node["status"]["allocatable"].items() if "/" in name}
        resources = dict.fromkeys(listed, "0") | {name: str(count) for name, count in effects.resources.items()}
        healthy = {name: self._without_lost_cards(count) for name, count in resources.items()}
        if healthy != listed:
            self._api.patch(f"{self._path}/status", {"status": {"capacity": resources, "allocatable": healthy}})
        for pod in live:
            self._report(pod, effects.waiting.get(pod["metadata"]["uid"]))
        for pod in pods:
            if pod["metadata"].get("deletionGracePeriodSeconds"):
                self._api.request("DELETE", path_of(pod), {"gracePeriodSeconds": 0})

    def _without_lost_cards(self, count: str) -> str:
        cards = self._machine.gpus[1] if self._machine.gpus else 1
        return str(
            int(count) // cards * (cards - self._kernel_log.lost_cards) if self._kernel_log.lost_cards else count
        )

    def _fall_silent(self, node: Document) -> None:
        """What the node controller would write, dated back so that a health check's timeout has already passed."""
        if all(each["status"] != "Unknown" for each in node["status"]["conditions"]):
            silent = _condition("Ready", "Unknown", timedelta(minutes=10))
            self._api.patch(f"{self._path}/status", {"status": {"conditions": [silent]}})

    def _report(self, pod: Document, waiting: str | None) -> None:
        """No container runs. Unless it is kept waiting, a server starts, and a task succeeds unless it sleeps."""
        # A test ends a Pod that sleeps by giving it its last phase.
        if pod["status"]["phase"] in ("Succeeded", "Failed"):
            return
        state: Document
        if waiting:
            phase, state = "Pending", {"waiting": {"reason": waiting}}
        elif pod["spec"]["restartPolicy"] == "Always" or runs(pod, "sleep"):
            phase, state = "Running", {"running": {}}
        else:
            phase, state = "Succeeded", {"terminated": {"exitCode": 0, "reason": "Completed", "message": "simulated"}}
        reported = pod["status"].get("containerStatuses", [{}])[0].get("state", {})
        if reported.keys() == state.keys() and reported.get("waiting") == state.get("waiting"):
            return
        is_ready = phase == "Running"
        containers = [
            {
                "name": each["name"],
                "image": each["image"],
                "imageID": "",
                "restartCount": 0,
                "ready": is_ready,
                "state": state,
            }
            for each in pod["spec"]["containers"]
        ]
        conditions = [_condition("PodScheduled", "True"), _condition("Ready", str(is_ready))]
        status = {"phase": phase, "conditions": conditions, "containerStatuses": containers}
        self._api.patch(f"{path_of(pod)}/status", {"status": status})


def _condition(name: str, status: str, age: timedelta = timedelta()) -> Document:
    return {"type": name, "status": status, "lastTransitionTime": f"{datetime.now(UTC) - age:%Y-%m-%dT%H:%M:%SZ}"}
