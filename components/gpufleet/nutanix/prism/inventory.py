"""The GPUs of a Prism Element: what there is, where, and who holds it.

No one v4 call has this. Profiles give the models, hosts list their cards by name, and running VMs say which
cards they hold. vGPU capacity is reported only for a whole Prism Element.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gpufleet.nutanix.prism.client import Prism

ANY_HOST = "(any host)"
_VIRTUAL = "VIRTUAL"


@dataclass(frozen=True)
class HostCards:
    host: str
    free: int
    holders: Sequence[str]
    """The VM that holds each card in use."""


@dataclass(frozen=True)
class GpuInventory:
    name: str
    device_id: int
    mode: str
    vendor: str
    hosts: Sequence[HostCards]
    most_per_vm: int | None = None
    """Known only for a vGPU profile."""

    @property
    def virtual(self) -> bool:
        return self.mode == _VIRTUAL

    @property
    def counted_by_host(self) -> bool:
        return all(cards.host != ANY_HOST for cards in self.hosts)


def gpu_models(prism: Prism, element_id: str, vms: Sequence[Any]) -> list[GpuInventory]:
    clusters = prism.api("clustermgmt", "ClustersApi")
    hosts = {host.ext_id: host for host in prism.every(clusters.list_hosts_by_cluster_id, element_id)}
    physical = [row.physical_gpu_config for row in prism.every(clusters.list_physical_gpu_profiles, element_id)]
    virtual = [row.virtual_gpu_config for row in prism.every(clusters.list_virtual_gpu_profiles, element_id)]
    running = [vm for vm in vms if vm.gpus and vm.host and vm.host.ext_id in hosts and vm.power_state != "OFF"]
    models: dict[tuple[bool, str, int], list[Any]] = defaultdict(list)
    for row in [*physical, *virtual]:
        models[row.type == _VIRTUAL, row.device_name, row.device_id].append(row)
    return [_model(rows, hosts, running) for _, rows in sorted(models.items(), key=lambda item: item[0])]


def _model(rows: Sequence[Any], hosts: Mapping[str, Any], vms: Sequence[Any]) -> GpuInventory:
    # A card may be listed once for compute and once for graphics. Those are not two cards.
    mode = min(row.type for row in rows)
    rows = [row for row in rows if row.type == mode]
    name, device_id = rows[0].device_name, rows[0].device_id
    holders: dict[str, list[str]] = defaultdict(list)
    for host_id, vm_name in _holdings(rows, hosts, vms):
        holders[host_id].append(vm_name)
    installed = {host_id: (host.gpu_list or []).count(name) for host_id, host in hosts.items()}
    by_host = mode != _VIRTUAL and any(installed.values())
    cards = [
        HostCards(
            host.host_name, max(0, installed[host_id] - len(holders[host_id])) if by_host else 0, holders[host_id]
        )
        for host_id, host in hosts.items()
        if holders[host_id] or (by_host and installed[host_id])
    ]
    cards.sort(key=lambda one: one.host)
    if not by_host:
        cards.append(HostCards(ANY_HOST, sum(row.assignable or 0 for row in rows), []))
    most_per_vm = rows[0].max_instances_per_vm if mode == _VIRTUAL else None
    return GpuInventory(name, device_id, mode, rows[0].vendor_name.removeprefix("k").upper(), cards, most_per_vm)


def _holdings(rows: Sequence[Any], hosts: Mapping[str, Any], vms: Sequence[Any]) -> Iterator[tuple[str, str]]:
    """A host and a VM for each unit in use. A card that serves any vGPU is lost to passthrough.

    Prism may list a model once, with one card's address. So a card counts as this model unless its address is not
    listed and its host has cards of another model too.
    """
    virtual = rows[0].type == _VIRTUAL
    addresses = {row.sbdf for row in rows}
    no_other_model = {host_id for host_id, host in hosts.items() if set(host.gpu_list or []) == {rows[0].device_name}}
    shared: set[tuple[str, str]] = set()
    for vm in vms:
        for gpu in vm.gpus:
            if gpu.device_id == rows[0].device_id and (gpu.mode == _VIRTUAL) == virtual:
                yield vm.host.ext_id, vm.name
            elif gpu.mode == _VIRTUAL and not virtual and (at := gpu.pci_address):
                card = vm.host.ext_id, f"{at.segment:04x}:{at.bus:02x}:{at.device:02x}"
                is_listed = any(address.startswith(card[1]) for address in filter(None, addresses))
                if card not in shared and (is_listed or vm.host.ext_id in no_other_model):
                    shared.add(card)
                    yield vm.host.ext_id, vm.name
