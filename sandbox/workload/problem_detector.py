"""Runs the real node-problem-detector for a simulated node, for as long as its Pod is running there.

Only its reader is swapped, for one that follows a file. It starts once a test has written to that file, so that other
tests need neither the program nor its CPU time.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sandbox import namespaces, tools
from sandbox.apiserver import Api
from sandbox.compute.project import Document
from sandbox.processes import Processes
from sandbox.workload.kernel_log import KernelLog
from sandbox.workload.pods import config_map_at, container_of, environment_of, is_running

_PROGRAM = "node-problem-detector"
_YEAR = 365 * 24 * 3600
_FILE_READER = {
    "plugin": "filelog",
    "logPath": "/log/kernel.log",
    "pluginConfig": {"timestamp": r"^\S+", "message": r"^\S+ (.*)", "timestampFormat": "2006-01-02T15:04:05Z07:00"},
}


class ProblemDetectors:
    def __init__(self, api: Api, processes: Processes, folder: Path) -> None:
        self._api, self._processes, self._folder = api, processes, folder
        self._running: set[str] = set()

    def sync(self, pods: Sequence[Document]) -> None:
        wanted = {}
        for pod in pods:
            if container_of(pod, _PROGRAM) and is_running(pod) and self._log_of(pod).file.exists():
                wanted[f"{_PROGRAM}-{pod['metadata']['uid']}"] = pod
        for name in self._running - wanted.keys():
            self._processes.stop(name)
        self._running &= wanted.keys()
        for name in wanted.keys() - self._running:
            self._start(name, wanted[name])
            self._running.add(name)

    def _log_of(self, pod: Document) -> KernelLog:
        return KernelLog.of(self._folder.parent, pod["spec"]["nodeName"])

    def _start(self, name: str, pod: Document) -> None:
        """It gets the token of the Pod's service account, and so only the rights that the manifest gives it."""
        container, log = pod["spec"]["containers"][0], self._log_of(pod)
        files = self._api.get(config_map_at(pod, container, "/config"))["data"]
        for key in [key for key in files if key.endswith(".json")]:
            files[key] = json.dumps(json.loads(files[key]) | _FILE_READER, indent=2)
        account = (
            f"/api/v1/namespaces/{pod['metadata']['namespace']}/serviceaccounts/{pod['spec']['serviceAccountName']}"
        )
        token = self._api.create(f"{account}/token", {"spec": {"expirationSeconds": _YEAR}})["status"]["token"]
        files["kubeconfig"] = json.dumps(replace(self._api, token=token).own_kubeconfig())
        namespaces.lay_out(self._folder / name, files)
        # This stands for the host's folder, which outlasts the Pod.
        (state := log.file.parent / "state").mkdir(exist_ok=True)
        read_only = {
            **namespaces.SYSTEM,
            f"/{_PROGRAM}": tools.PROBLEM_DETECTOR.install() / "bin" / _PROGRAM,
            "/config": self._folder / name,
            "/log": log.file.parent,
        }
        server = f"--apiserver-override={self._api.url}?inClusterConfig=false&auth=/config/kubeconfig"
        command = [*container["command"], *container["args"], server]
        confined = namespaces.confined(command, read_only, {"/state": state}, network=True)
        self._processes.run(name, confined, environment_of(pod, container))
