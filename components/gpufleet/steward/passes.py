"""One pass of the steward: read the cluster, decide on the steps, and take them."""

import logging
import urllib.error
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta

from gpufleet.steward import names
from gpufleet.steward.api import Api
from gpufleet.steward.drains import finish_drain
from gpufleet.steward.health_checks import spare_nodes
from gpufleet.steward.nodes import apply_settings, lift_sharing_taint
from gpufleet.steward.objects import Json, annotations_of, labels_of
from gpufleet.steward.rollouts import cordon_outdated_nodes, keep_autoscaler_off_jobs, mark_idle_nodes, retire_next_node
from gpufleet.steward.workers import Step, Worker

_log = logging.getLogger(__name__)
_NODES = "/api/v1/nodes"
_NOT_ENDED = "status.phase!=Succeeded,status.phase!=Failed"
_LATELY = timedelta(minutes=30)


class Steward:
    """Looks after the workers of one cluster."""

    def __init__(self, namespace: str, cluster: str) -> None:
        self._group = f"/apis/cluster.x-k8s.io/v1beta2/namespaces/{namespace}"
        self._cluster = cluster
        self._last_busy: dict[str, datetime] = {}

    def run_once(self, management: Api, workload: Api) -> None:
        """Makes one pass. A cluster that is paused or is being deleted is left alone."""
        cluster = management.get(f"{self._group}/clusters/{self._cluster}")
        if cluster["spec"].get("paused") or "deletionTimestamp" in cluster["metadata"]:
            return
        deployments = self._by_name(management, "machinedeployments")
        workers = self._read_workers(management, workload)
        for steps in self.decide(workers, deployments, datetime.now(UTC)):
            self._take(steps, management, workload)

    def decide(
        self, workers: Sequence[Worker], deployments: Mapping[str, Json], now: datetime
    ) -> Iterator[Iterator[Step]]:
        """Yields the steps in groups. Within a group, each step relies on those before it."""
        self._last_busy = {name: time for name, time in self._last_busy.items() if now - time < _LATELY}
        self._last_busy |= {worker.name: now for worker in workers if worker.is_busy}
        for worker in workers:
            yield finish_drain(worker, now)
            yield apply_settings(worker)
            yield lift_sharing_taint(worker)
        for pool in _grouped(workers, names.POOL).values():
            yield spare_nodes(pool)
        for name, members in _grouped(workers, "cluster.x-k8s.io/deployment-name").items():
            deployment = deployments.get(name, {})
            yield mark_idle_nodes(deployment, members)
            yield keep_autoscaler_off_jobs(deployment, members)
            yield cordon_outdated_nodes(deployment, members, self._last_busy)
            yield retire_next_node(deployment, members, now)

    def _read_workers(self, management: Api, workload: Api) -> list[Worker]:
        machine_sets = self._by_name(management, "machinesets")
        machines = self._by_name(management, "machines")
        # The Pods are read last. A Node that was already cordoned then has no Job that this pass does not see.
        nodes = {node["metadata"]["name"]: node for node in workload.items(_NODES)}
        pods = workload.items("/api/v1/pods", labelSelector=names.JOB, fieldSelector=_NOT_ENDED)
        busy = {pod["spec"]["nodeName"] for pod in pods if "nodeName" in pod["spec"]}
        workers = []
        for machine in filter(_is_ours, machines.values()):
            node_name = machine.get("status", {}).get("nodeRef", {}).get("name")
            owners = [
                owner["name"] for owner in machine["metadata"].get("ownerReferences", []) if owner.get("controller")
            ]
            machine_set = machine_sets.get(owners[0], {}) if owners else {}
            workers.append(Worker(machine, machine_set, nodes.get(node_name, {}), is_busy=node_name in busy))
        return workers

    def _by_name(self, management: Api, plural: str) -> dict[str, Json]:
        selector = f"cluster.x-k8s.io/cluster-name={self._cluster}"
        items = management.items(f"{self._group}/{plural}", labelSelector=selector)
        return {item["metadata"]["name"]: item for item in items}

    def _take(self, steps: Iterator[Step], management: Api, workload: Api) -> None:
        """Takes a group's steps until one is refused. The next pass decides afresh."""
        for step in steps:
            if step.kind == "Node":
                api, path = workload, f"{_NODES}/{step.name}"
            else:
                api, path = management, f"{self._group}/{step.kind.lower()}s/{step.name}"
            try:
                if step.patch is None:
                    api.delete(path)
                else:
                    api.patch(path, step.patch)
            except urllib.error.HTTPError as error:
                _log.warning("%s/%s was not changed: %s", step.kind, step.name, error)
                return
            _log.info("%s/%s: %s", step.kind, step.name, step.why)


def _is_ours(machine: Json) -> bool:
    """Whether a Machine is of a pool that gpufleet gave to the steward, and is not paused."""
    is_marked = {names.POOL, names.WAITS_FOR_JOBS} & labels_of(machine).keys()
    return bool(is_marked) and "cluster.x-k8s.io/paused" not in annotations_of(machine)


def _grouped(workers: Sequence[Worker], label: str) -> dict[str, list[Worker]]:
    groups = defaultdict(list)
    for worker in workers:
        if value := labels_of(worker.machine).get(label):
            groups[value].append(worker)
    return groups
