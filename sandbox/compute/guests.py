"""Boots simulated VMs: the first control-plane VM into a real API server, and every VM into a Node."""

import logging
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from sandbox.apiserver import Api, ApiServers
from sandbox.compute import nodes
from sandbox.compute.api import ComputeApi
from sandbox.compute.project import Document
from sandbox.compute.user_data import UserData, read_user_data
from sandbox.pki import issue_certificates

_log = logging.getLogger(__name__)


class _Stage(Enum):
    BOOTING = auto()
    REGISTERED = auto()
    IDENTIFIED = auto()
    DEAD = auto()


@dataclass
class _Guest:
    data: UserData | None
    stage: _Stage = _Stage.BOOTING


class Guests:
    def __init__(self, compute: ComputeApi, servers: ApiServers, folder: Path) -> None:
        self._compute, self._servers, self._folder = compute, servers, folder
        self._guests: dict[str, _Guest] = {}
        self._clusters: dict[str, Api] = {}

    def advance(self) -> None:
        """Move each VM on by as much as it can go now."""
        with self._compute.lock:
            vms = {vm["id"]: (project.name, vm) for project in self._compute.projects.values() for vm in project.vms}
        self._guests = {vm_id: guest for vm_id, guest in self._guests.items() if vm_id in vms}
        for vm_id, (project, vm) in vms.items():
            guest = self._guests.setdefault(vm_id, _Guest(None))
            try:
                self._advance(guest, project, vm)
            # A VM that cannot boot just never joins, as in a real cloud.
            except Exception:
                _log.exception("%s failed to boot", vm["name"])
                guest.stage = _Stage.DEAD
        serving = {guest.data.endpoint for guest in self._guests.values() if guest.data and guest.data.is_control_plane}
        for endpoint in self._clusters.keys() - serving:
            del self._clusters[endpoint]
            self._servers.processes.stop(_process_name(endpoint))

    def _advance(self, guest: _Guest, project: str, vm: Document) -> None:
        if guest.stage is _Stage.DEAD:
            return
        data = guest.data = guest.data or read_user_data(vm)
        if data is None:
            return
        if data.starts_cluster and data.endpoint not in self._clusters:
            self._clusters[data.endpoint] = self._start_cluster(data)
        if not (api := self._clusters.get(data.endpoint)):
            return
        if guest.stage is _Stage.BOOTING:
            nodes.register_node(api, vm, data)
            guest.stage = _Stage.REGISTERED
        # Until a cloud controller has been delivered, no Node gets the id that ties it to its Machine.
        if guest.stage is _Stage.REGISTERED and nodes.has_cloud_controller(api):
            nodes.identify_node(api, project, vm)
            guest.stage = _Stage.IDENTIFIED
        if vm["status"] == "TERMINATED":
            nodes.lose_node(api, vm["name"])
            guest.stage = _Stage.DEAD

    def _start_cluster(self, data: UserData) -> Api:
        name = _process_name(data.endpoint)
        authority = data.files["/etc/kubernetes/pki/ca.crt"], data.files["/etc/kubernetes/pki/ca.key"]
        port = int(data.endpoint.rpartition(":")[2])
        api = self._servers.start(name, port, issue_certificates(self._folder / name, authority))
        nodes.initialise_cluster(api, data)
        return api


def _process_name(endpoint: str) -> str:
    return f"workload-{endpoint.rpartition(':')[2]}"
