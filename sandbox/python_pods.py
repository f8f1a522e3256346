"""Runs each Deployment of the management cluster whose command is Python, as a process of this machine.

The management cluster has no kubelet. This gives a Pod what one would: its volumes, its account's token, and its
readiness probe. The interpreter sees no installed package, like that of a stock image.
"""

import base64
import logging
import shutil
import subprocess
import sys
import threading
import urllib.parse
from pathlib import Path

import requests

from sandbox import namespaces
from sandbox.apiserver import Api
from sandbox.compute.project import Document
from sandbox.processes import Processes
from sandbox.workload.mirror import Mirror

_log = logging.getLogger(__name__)
_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
_YEAR = 365 * 24 * 3600
_PAUSE_SECONDS = 2


class PythonPods:
    def __init__(self, api: Api, processes: Processes, folder: Path) -> None:
        self._api, self._processes, self._folder = api, processes, folder
        self._stopped = threading.Event()
        self._deployments = Mirror(api, "/apis/apps/v1/deployments", threading.Event(), self._stopped)
        self._started: set[str] = set()
        threading.Thread(target=self._play, daemon=True).start()

    def _play(self) -> None:
        while not self._stopped.wait(_PAUSE_SECONDS):
            wanted = {_name_of(each): each for each in self._deployments.items if _is_python(each)}
            for name in self._started - wanted.keys():
                self._processes.stop(name)
            self._started &= wanted.keys()
            for name, deployment in wanted.items() if namespaces.are_allowed() else ():
                try:
                    self._sync(name, deployment)
                # The object has changed or gone since it was seen, and the next pass will see that.
                except requests.RequestException as error:
                    _log.warning("%s: %s", name, error)

    def _sync(self, name: str, deployment: Document) -> None:
        pod, root = deployment["spec"]["template"]["spec"], self._folder / name
        container, namespace = pod["containers"][0], deployment["metadata"]["namespace"]
        is_wanted = deployment["spec"]["replicas"] > 0
        if is_wanted and not self._processes.is_running(name) and self._fill_volumes(pod, namespace, root):
            server = urllib.parse.urlsplit(self._api.url)
            variables = {each["name"]: each["value"] for each in container.get("env", [])}
            variables |= {"KUBERNETES_SERVICE_HOST": server.hostname, "KUBERNETES_SERVICE_PORT": str(server.port)}
            command = [str(Path(sys.executable).resolve()), "-S", *container["command"][1:]]
            self._processes.run(name, _confined(command, container, root), variables)
            self._started.add(name)
        probe = _confined(container["readinessProbe"]["exec"]["command"], container, root)
        is_ready = self._processes.is_running(name) and subprocess.run(probe, check=False).returncode == 0
        if is_ready != bool(deployment["status"].get("availableReplicas")):
            counts = {"replicas": 1, "readyReplicas": int(is_ready), "availableReplicas": int(is_ready)}
            path = f"/apis/apps/v1/namespaces/{namespace}/deployments/{deployment['metadata']['name']}/status"
            self._api.patch(path, {"status": counts})

    def _fill_volumes(self, pod: Document, namespace: str, root: Path) -> bool:
        """Returns False while a Secret or a ConfigMap is missing, which keeps a real Pod from starting too."""
        core, volumes = f"/api/v1/namespaces/{namespace}", {}
        for volume in pod["volumes"]:
            files: dict[str, str] = {}
            if "secret" in volume:
                encoded = (self._api.get(f"{core}/secrets/{volume['secret']['secretName']}") or {}).get("data", {})
                files = {key: base64.b64decode(value).decode() for key, value in encoded.items()}
            elif "configMap" in volume:
                files = (self._api.get(f"{core}/configmaps/{volume['configMap']['name']}") or {}).get("data", {})
            if not files and "emptyDir" not in volume:
                return False
            volumes[volume["name"]] = files
        request = {"spec": {"expirationSeconds": _YEAR}}
        token = self._api.create(f"{core}/serviceaccounts/{pod['serviceAccountName']}/token", request)["status"][
            "token"
        ]
        volumes["account"] = {"token": token, "ca.crt": Path(self._api.authority).read_text()}
        shutil.rmtree(root, ignore_errors=True)
        for name, files in volumes.items():
            (root / name).mkdir(parents=True)
            namespaces.lay_out(root / name, files)
        return True


def _is_python(deployment: Document) -> bool:
    return bool(deployment["spec"]["template"]["spec"]["containers"][0].get("command", [""])[0] == "python3")


def _name_of(deployment: Document) -> str:
    """It holds the generation, so that an edit starts a new process."""
    metadata = deployment["metadata"]
    return f"{metadata['namespace']}-{metadata['name']}-{metadata['generation']}"


def _confined(command: list[str], container: Document, root: Path) -> list[str]:
    read_only = {**namespaces.SYSTEM, sys.base_prefix: Path(sys.base_prefix), _ACCOUNT: root / "account"}
    writable: dict[str, Path] = {}
    for mount in container["volumeMounts"]:
        (read_only if mount.get("readOnly") else writable)[mount["mountPath"]] = root / mount["name"]
    return namespaces.confined(command, read_only, writable, network=True)
