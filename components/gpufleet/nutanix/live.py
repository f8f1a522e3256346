"""Asks Prism whether what a stack names exists, and whether its GPUs are free."""

import contextlib
import ipaddress
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gpufleet.capi.identity import runs_already
from gpufleet.checks.cloud_errors import CloudError
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.nutanix.capacity import check_capacity
from gpufleet.nutanix.demand import Demand
from gpufleet.nutanix.image_versions import check_image_name
from gpufleet.nutanix.machine import GIB
from gpufleet.nutanix.prism.client import Prism
from gpufleet.nutanix.prism.inventory import GpuInventory
from gpufleet.nutanix.prism.lookup import Lookup, UnknownNameError


def ask_prism(demands: Sequence[Demand], config: Mapping[str, object]) -> None:
    by_prism: dict[str, list[Demand]] = defaultdict(list)
    for demand in demands:
        by_prism[demand.prism.url].append(demand)
    for members in by_prism.values():
        try:
            with Prism(members[0].prism) as prism:
                _check(Lookup(prism), members)
        except CloudError as error:
            members[0].at.warn(Rule.LIVE_CHECK, f"names and free GPUs were not checked: {error}")


def _check(lookup: Lookup, demands: Sequence[Demand]) -> None:
    wanted: dict[tuple[str, int, bool], tuple[GpuInventory, str, list[Demand]]] = {}
    for demand in demands:
        if any(map(lookup.images, demand.builds_image)):
            continue
        if demand.is_new_control_plane:
            _check_no_such_cluster(lookup, demand)
        _check_image(lookup, demand)
        _check_project_and_categories(lookup, demand)
        with _reported((demand.location_at or demand.at).prism_element, Rule.PRISM_ELEMENT):
            element = lookup.element(str(demand.machine.prism_element))
            _check_subnets(lookup, demand, element)
            _check_storage_container(lookup, demand, element)
            if gpu := demand.machine.gpu:
                with _reported(demand.at.gpu.name if gpu.name else demand.at.gpu.device_id, Rule.GPU_NAME):
                    model = lookup.gpu(gpu, element)
                    if model.most_per_vm and gpu.count > model.most_per_vm:
                        demand.at.gpu.count.error(
                            Rule.GPU_COUNT,
                            f"a VM takes at most {model.most_per_vm} of {model.name}; ask for fewer, or a bigger one",
                        )
                    key = element.ext_id, model.device_id, model.virtual
                    wanted.setdefault(key, (model, element.name, []))[2].append(demand)
    for model, element_name, users in wanted.values():
        check_capacity(model, element_name, users)


def _check_no_such_cluster(lookup: Lookup, demand: Demand) -> None:
    """Refuses a new cluster if Prism has the control plane of one by that name, which would hold the same address."""
    assert demand.cluster
    name = demand.cluster.name
    if running := [vm for vm in lookup.vm_names_starting(f"{name}-") if vm in demand.vm_names]:
        demand.at.entry.error(Rule.LOST_CLUSTER, runs_already(name, f"Prism has the VM {min(running)}"))


def _check_project_and_categories(lookup: Lookup, demand: Demand) -> None:
    if demand.machine.project:
        with _reported(demand.at.project, Rule.PROJECT):
            lookup.project(str(demand.machine.project))
    for key, value in demand.machine.categories.items():
        with _reported(demand.at.categories[key], Rule.CATEGORY):
            lookup.category(key, value)


def _check_subnets(lookup: Lookup, demand: Demand, element: Any) -> None:
    for index, name in enumerate(demand.machine.subnets):
        with _reported((demand.location_at or demand.at).subnets[index], Rule.SUBNET):
            subnet = lookup.subnet(str(name), element)
            if demand.cluster:
                for addresses in _ranges_of(subnet):
                    description = f"subnet {subnet.name}, {addresses}"
                    demand.cluster.network.check_clear_of(addresses, description, demand.at.entry)


def _ranges_of(subnet: Any) -> list[ipaddress.IPv4Network]:
    """A managed subnet has its range under `ipConfig`, and leaves `ipPrefix` null."""
    managed = (config.ipv4.ip_subnet for config in subnet.ip_config or [] if config.ipv4 and config.ipv4.ip_subnet)
    written = [f"{each.ip.value}/{each.prefix_length}" for each in managed]
    if subnet.ip_prefix and "." in subnet.ip_prefix:
        written.append(subnet.ip_prefix)
    return [ipaddress.IPv4Network(text, strict=False) for text in written]


def _check_storage_container(lookup: Lookup, demand: Demand, element: Any) -> None:
    """Checks that the container is on the Prism Element of every machine, as CAREN demands."""
    if demand.cluster and demand.storage_container:
        with _reported(demand.at.entry.storage_container, Rule.STORAGE_CONTAINER):
            lookup.storage_container(demand.storage_container, element)


def _check_image(lookup: Lookup, demand: Demand) -> None:
    machine = demand.machine
    if machine.own_image or not machine.image:
        return
    with _reported(demand.at.image, Rule.IMAGE):
        image = lookup.image(str(machine.image))
        if demand.cluster and demand.cluster.version and not demand.held:
            check_image_name(image.name, demand.cluster.version, demand.at.image)
        if (image.size_bytes or 0) > machine.disk_gib * GIB:
            needed = -(-image.size_bytes // GIB)
            demand.at.boot_disk.size_gib.error(Rule.MACHINE_SIZE, f"{image.name} needs {needed} GiB; use at least that")


@contextlib.contextmanager
def _reported(at: At, rule: Rule) -> Iterator[None]:
    try:
        yield
    except UnknownNameError as error:
        at.error(rule, str(error))
