"""The control plane that a cluster's first VM starts, and the loop that plays its machines."""

import json
import logging
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import requests
import yaml

from sandbox import tools
from sandbox.apiserver import Api, ApiServers
from sandbox.compute.project import Document
from sandbox.compute.user_data import UserData
from sandbox.pki import issue_certificates
from sandbox.workload import cloud_controller
from sandbox.workload.cloud_resources import COLLECTIONS, CloudResources
from sandbox.workload.gpu_operator import GpuOperator
from sandbox.workload.kernel_log import KernelLog
from sandbox.workload.kubelet import NODES, Kubelet
from sandbox.workload.machine import Machine
from sandbox.workload.mirror import Mirror
from sandbox.workload.pods import is_running, runs
from sandbox.workload.problem_detector import ProblemDetectors

_log = logging.getLogger(__name__)
_RESYNC_SECONDS, _BATCH_SECONDS = 2, 0.2


class WorkloadCluster:
    def __init__(
        self, servers: ApiServers, folder: Path, data: UserData, in_cloud: Callable[[Api], CloudResources]
    ) -> None:
        self._processes, self._name = servers.processes, folder.name
        self._sandbox_folder = folder.parent
        authority = data.files["/etc/kubernetes/pki/ca.crt"], data.files["/etc/kubernetes/pki/ca.key"]
        certificates = issue_certificates(folder, authority)
        configuration = data.kubeadm["ClusterConfiguration"]
        extra = {flag["name"]: flag["value"] for flag in configuration.get("apiServer", {}).get("extraArgs", [])}
        # The API server runs on this machine, so a flag that names one of the VM's files gets a copy of it.
        for name in (name for name, value in extra.items() if value in data.files):
            (copy := folder / name).write_text(data.files[extra[name]])
            extra[name] = str(copy)
        flags = {
            "authorization-mode": "Node,RBAC",
            "enable-bootstrap-token-auth": "true",
            "enable-admission-plugins": "NodeRestriction",
            **extra,
        }
        self._api = api = servers.start(self._name, int(data.endpoint.rpartition(":")[2]), certificates, flags)
        (kubeconfig := folder / "admin.kubeconfig").write_text(json.dumps(api.own_kubeconfig()))
        (authority_key := folder / "ca.key").write_text(authority[1])
        self._start("kube-scheduler", kubeconfig, {})
        controller_flags = {
            "controllers": "*,bootstrapsigner",
            "service-account-private-key-file": certificates.key,
            "root-ca-file": certificates.authority,
            "cluster-signing-cert-file": certificates.authority,
            "cluster-signing-key-file": authority_key,
            "flex-volume-plugin-dir": folder / "volume-plugins",
            # Simulated kubelets send no heartbeats.
            "node-monitor-grace-period": "8760h",
        }
        self._start("kube-controller-manager", kubeconfig, controller_flags)
        uploaded = {
            "metadata": {"name": "kubeadm-config"},
            "data": {"ClusterConfiguration": yaml.safe_dump(configuration)},
        }
        api.create("/api/v1/namespaces/kube-system/configmaps", uploaded)

        self._machines: dict[str, tuple[Machine, Kubelet | None]] = {}
        self._changed, self._stopped = threading.Event(), threading.Event()
        self._nodes, self._pods = (Mirror(api, path, self._changed, self._stopped) for path in (NODES, "/api/v1/pods"))
        self._requests = {name: Mirror(api, f"/api/v1/{name}", self._changed, self._stopped) for name in COLLECTIONS}
        self._cloud = in_cloud(api)
        self._operator = GpuOperator(api, self._processes, folder)
        self._detectors = ProblemDetectors(api, self._processes, folder)
        self._loop = threading.Thread(target=self._play, daemon=True)
        self._loop.start()

    def join(self, machine: Machine, *, simulated: bool) -> None:
        """A machine that is not simulated brings a kubelet of its own."""
        kubelet = Kubelet(self._api, machine, KernelLog.of(self._sandbox_folder, machine.name)) if simulated else None
        if kubelet:
            kubelet.register()
        self._machines[machine.name] = machine, kubelet
        self._changed.set()

    def stop(self) -> None:
        self._stopped.set()
        self._changed.set()
        self._loop.join()
        self._detectors.sync([])
        for suffix in "-gpu-operator", "-kube-controller-manager", "-kube-scheduler", "":
            self._processes.stop(self._name + suffix)

    def _start(self, program: str, kubeconfig: Path, flags: Mapping[str, object]) -> None:
        common = {"kubeconfig": kubeconfig, "leader-elect": "false", "secure-port": 0}
        self._processes.start(
            f"{self._name}-{program}", tools.KUBERNETES.install() / "bin" / program, {**common, **flags}
        )

    def _play(self) -> None:
        while not self._stopped.is_set():
            self._changed.clear()
            pods = self._pods.items
            steps: list[Callable[[], None]] = [partial(self._sync_node, node, pods) for node in self._nodes.items]
            requested = {name: mirror.items for name, mirror in self._requests.items()}
            steps.append(partial(self._cloud.sync, requested, pods))
            steps += [partial(self._operator.sync, pods), partial(self._detectors.sync, pods)]
            for step in steps:
                try:
                    step()
                # The object has changed or gone since it was seen, and the next pass will see that.
                except requests.RequestException as error:
                    _log.warning("%s: %s", self._name, error)
                except Exception:
                    _log.exception("%s: a simulated machine failed", self._name)
            self._changed.wait(_RESYNC_SECONDS)
            time.sleep(_BATCH_SECONDS)

    def _sync_node(self, node: Document, pods: list[Document]) -> None:
        name = node["metadata"]["name"]
        machine, kubelet = self._machines.get(name, (None, None))
        if machine and any(runs(pod, cloud_controller.FLAG) and is_running(pod) for pod in pods):
            cloud_controller.initialise_node(self._api, node, machine)
        if kubelet:
            kubelet.sync(node, [pod for pod in pods if pod["spec"].get("nodeName") == name])
