"""Runs NVIDIA's real operator as a process of this machine, for as long as the chart's Pod for it is running."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sandbox import namespaces, tools
from sandbox.apiserver import Api
from sandbox.compute.project import Document
from sandbox.processes import Processes
from sandbox.workload.pods import environment_of, is_running, runs

_PROGRAM = "gpu-operator"
_YEAR = 365 * 24 * 3600


class GpuOperator:
    def __init__(self, api: Api, processes: Processes, folder: Path) -> None:
        self._api, self._processes = api, processes
        self._name, self._kubeconfig = f"{folder.name}-{_PROGRAM}", folder / "operator.kubeconfig"
        self._pod_uid: str | None = None

    def sync(self, pods: Sequence[Document]) -> None:
        pod = next((each for each in pods if runs(each, _PROGRAM) and is_running(each)), None)
        uid = pod["metadata"]["uid"] if pod else None
        if uid != self._pod_uid:
            self._processes.stop(self._name)
        self._pod_uid = uid
        if pod and namespaces.are_allowed() and not self._processes.is_running(self._name):
            self._start(pod)

    def _start(self, pod: Document) -> None:
        """It gets the token of the Pod's service account, and so only the rights that the chart gives it."""
        account = (
            f"/api/v1/namespaces/{pod['metadata']['namespace']}/serviceaccounts/{pod['spec']['serviceAccountName']}"
        )
        token = self._api.create(f"{account}/token", {"spec": {"expirationSeconds": _YEAR}})["status"]["token"]
        self._kubeconfig.write_text(json.dumps(replace(self._api, token=token).own_kubeconfig()))
        built = tools.GPU_OPERATOR.install()
        files = {
            f"/{_PROGRAM}": built / "bin" / _PROGRAM,
            # The operator has this path built in.
            "/opt/gpu-operator": built / "opt",
            "/kubeconfig": self._kubeconfig,
        }
        command = [f"/{_PROGRAM}", "--metrics-bind-address=0", "--health-probe-bind-address=0", "--zap-log-level=error"]
        variables = environment_of(pod, pod["spec"]["containers"][0]) | {"KUBECONFIG": "/kubeconfig"}
        self._processes.run(self._name, namespaces.confined(command, files, network=True), variables)
