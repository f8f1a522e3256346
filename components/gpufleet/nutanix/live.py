"""Asks Prism whether what a stack names exists, and whether its GPUs are free."""

import contextlib
import ipaddress
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from gpufleet.inputs.extras import CloudError
from gpufleet.inputs.problems import At
from gpufleet.nutanix.capacity import check_capacity
from gpufleet.nutanix.demand import Demand
from gpufleet.nutanix.image_versions import check_image_name
from gpufleet.nutanix.machine import GIB
from gpufleet.nutanix.prism.client import Prism
from gpufleet.nutanix.prism.inventory import GpuModel
from gpufleet.nutanix.prism.lookup import Lookup, UnknownNameError


def check_live(demands: Iterable[Demand], *, force: bool = False) -> None:
    by_prism: dict[str, list[Demand]] = defaultdict(list)
    for demand in demands:
        if demand.live_checks or force:
            by_prism[demand.prism.url].append(demand)
    for members in by_prism.values():
        try:
            with Prism(members[0].prism) as prism:
                _check(Lookup(prism), members)
        except CloudError as error:
            members[0].at.warn("live-check", f"names and free GPUs were not checked: {error}")


def _check(lookup: Lookup, demands: Sequence[Demand]) -> None:
    wanted: dict[tuple[str, int, bool], tuple[GpuModel, str, list[Demand]]] = {}
    for demand in demands:
        if demand.builds_image and lookup.images(demand.builds_image):
            continue
        _check_image(lookup, demand)
        with _reported(demand.at.prism_element, "prism-element"):
            element = lookup.element(str(demand.machine.prism_element))
            _check_subnets(lookup, demand, element)
            if gpu := demand.machine.gpu:
                with _reported(demand.at.gpu.name if gpu.name else demand.at.gpu.device_id, "gpu-name"):
                    model = lookup.gpu(gpu, element)
                    key = element.ext_id, model.device_id, model.virtual
                    wanted.setdefault(key, (model, element.name, []))[2].append(demand)
    for model, element_name, users in wanted.values():
        check_capacity(model, element_name, users)


def _check_subnets(lookup: Lookup, demand: Demand, element: Any) -> None:
    for index, name in enumerate(demand.machine.subnets):
        with _reported(demand.at.subnets[index], "subnet"):
            subnet = lookup.subnet(str(name), element)
            if demand.cluster and subnet.ip_prefix and "." in subnet.ip_prefix:
                addresses = ipaddress.IPv4Network(subnet.ip_prefix, strict=False)
                demand.cluster.network.check_clear_of(
                    addresses, f"subnet {subnet.name}, {addresses}", demand.cluster.at
                )


def _check_image(lookup: Lookup, demand: Demand) -> None:
    machine = demand.machine
    if machine.own_image or not machine.image:
        return
    with _reported(demand.at.image, "image"):
        image = lookup.image(str(machine.image))
        if demand.cluster and demand.cluster.version and not demand.held:
            check_image_name(image.name, demand.cluster.version, demand.at.image)
        if (image.size_bytes or 0) > machine.disk_gib * GIB:
            needed = -(-image.size_bytes // GIB)
            demand.at.boot_disk.size_gib.error("machine-size", f"{image.name} needs {needed} GiB; use at least that")


@contextlib.contextmanager
def _reported(at: At, rule: str) -> Iterator[None]:
    try:
        yield
    except UnknownNameError as error:
        at.error(rule, str(error))
