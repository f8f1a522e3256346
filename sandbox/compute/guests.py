"""Boots simulated VMs: the first control-plane VM into a workload cluster, and every VM into one of its machines."""

import logging
from functools import partial
from pathlib import Path

from sandbox.apiserver import ApiServers
from sandbox.compute.api import ComputeApi
from sandbox.compute.project import Document, Project
from sandbox.compute.user_data import read_user_data
from sandbox.workload.cloud_resources import CloudResources
from sandbox.workload.cluster import WorkloadCluster
from sandbox.workload.machine import Machine

_log = logging.getLogger(__name__)


class Guests:
    def __init__(self, compute: ComputeApi, servers: ApiServers, folder: Path) -> None:
        self._compute, self._servers, self._folder = compute, servers, folder
        self._booted: dict[str, Machine | None] = {}
        self._clusters: dict[str, WorkloadCluster] = {}

    def advance(self) -> None:
        """Boots each new VM, and stops each cluster whose last control-plane VM has gone."""
        with self._compute.lock:
            vms = {vm["id"]: (project, vm) for project in self._compute.projects.values() for vm in project.vms}
        self._booted = {vm_id: machine for vm_id, machine in self._booted.items() if vm_id in vms}
        for vm_id, (project, vm) in vms.items():
            if vm_id in self._booted:
                continue
            try:
                self._booted[vm_id] = self._boot(project, vm)
            # A VM that cannot boot just never joins, as in a real cloud.
            except Exception:
                _log.exception("%s failed to boot", vm["name"])
                self._booted[vm_id] = None
        planes = (each.user_data for each in self._booted.values() if each and each.user_data.is_control_plane)
        for endpoint in self._clusters.keys() - {data.endpoint for data in planes}:
            self._clusters.pop(endpoint).stop()

    def _boot(self, project: Project, vm: Document) -> Machine | None:
        if not (data := read_user_data(vm)):
            return None
        if data.starts_cluster:
            folder = self._folder / f"workload-{data.endpoint.rpartition(':')[2]}"
            network = vm["networkInterfaces"][0].get("network", "")
            in_cloud = partial(CloudResources, project=project, lock=self._compute.lock, network=network)
            self._clusters[data.endpoint] = WorkloadCluster(self._servers, folder, data, in_cloud)
        machine = Machine(project.name, vm, data)
        self._clusters[data.endpoint].join(machine, simulated=not vm["name"].startswith(tuple(project.unbooted)))
        return machine
