"""Runs the example Job on a workload cluster, and reads where it landed from what the cluster says."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sandbox import handle
from sandbox.compute.project import Document
from sandbox.processes import wait_for
from sandbox.workload.pods import container_of

JOB = handle.ROOT / "examples/gpu-smoke-job.yaml"


@dataclass(frozen=True)
class Kubectl:
    sandbox: handle.Sandbox
    kubeconfig: Path

    def __call__(self, *arguments: str, stdin: str | None = None) -> str:
        command = [str(self.sandbox.folder / "bin/kubectl"), f"--kubeconfig={self.kubeconfig}", *arguments]
        cache = f"--cache-dir={self.sandbox.folder / 'kubectl-cache'}"
        return subprocess.check_output([*command, cache], env=self.sandbox.environment, text=True, input=stdin)

    def get(self, *arguments: str) -> Any:
        return json.loads(self("get", *arguments, "--output=json"))


@dataclass(frozen=True)
class GpuNode:
    name: str
    driver_image: str | None
    offers: dict[str, int]


def gpu_nodes(kubectl: Kubectl) -> dict[str, GpuNode]:
    pods = kubectl.get("pods", "--namespace=gpu-operator")["items"]
    images = {
        pod["spec"].get("nodeName"): driver["image"]
        for pod in pods
        if (driver := container_of(pod, "nvidia-driver-ctr"))
    }
    nodes = {node["metadata"]["name"]: node for node in kubectl.get("nodes", "-l", "cluster-api/accelerator")["items"]}
    return {name: GpuNode(name, images.get(name), _offers(node)) for name, node in nodes.items()}


def completed_on(kubectl: Kubectl, job: str, seconds: float = 300) -> GpuNode:
    """Waits for a Job to complete, and returns the Node that the scheduler gave it."""
    wait_for(f"Job {job}", lambda: kubectl.get("job", job)["status"].get("succeeded"), seconds, pause=2)
    pods = kubectl.get("pods", "-l", f"job-name={job}", "--field-selector=status.phase=Succeeded")["items"]
    return gpu_nodes(kubectl)[pods[0]["spec"]["nodeName"]]


def _offers(node: Document) -> dict[str, int]:
    resources = node["status"]["allocatable"].items()
    return {name: int(count) for name, count in resources if name.startswith("nvidia.com/") and count != "0"}
