"""What runs on a workload cluster's nodes that replacing one would end."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from gpufleet.checks.cloud_errors import CloudError
from gpufleet.management.client.kubernetes_api import KubernetesApi
from gpufleet.steward.names import JOB
from gpufleet.values.trees import Json, list_at, map_at


@dataclass(frozen=True)
class Workload:
    """A Pod that has not ended, and that has a GPU or belongs to a Job."""

    namespace: str
    pod: str
    job: str | None

    def __str__(self) -> str:
        return f"{self.namespace}/{self.pod}" + (f" of Job {self.job}" if self.job else "")


Workloads: TypeAlias = Mapping[str, Sequence[Workload]]
"""By the name of each Node that has any."""


def read_workloads(management: KubernetesApi, namespace: str, cluster: str) -> Workloads | None:
    """Returns None if the cluster cannot be read from here, as behind an internal endpoint."""
    try:
        workload = management.workload(namespace, cluster)
        pods = workload.running_pods() if workload else []
    except CloudError:
        return None
    found: dict[str, list[Workload]] = {}
    for pod in pods:
        metadata, job = pod["metadata"], map_at(pod, "metadata.labels").get(JOB)
        if job or _has_gpu(pod):
            found.setdefault(pod["spec"]["nodeName"], []).append(Workload(metadata["namespace"], metadata["name"], job))
    return found


def jobs_on(workloads: Workloads, node: str | None) -> list[str]:
    """Returns the Jobs that have a Pod on a Node, each as `NAMESPACE/NAME`."""
    return sorted({f"{each.namespace}/{each.job}" for each in workloads.get(node or "", ()) if each.job})


def _has_gpu(pod: Json) -> bool:
    for container in list_at(pod, "spec.containers"):
        if any(name.startswith("nvidia.com/") for name in map_at(container, "resources.limits")):
            return True
    return False
