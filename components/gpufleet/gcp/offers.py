"""Answers "where can I get 4 L4s, and at what price?"."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from gpufleet.gcp.args import Provisioning
from gpufleet.gcp.catalog import GpuModel, machine_types
from gpufleet.gcp.hardware import Hardware
from gpufleet.gcp.places import documented_zones, region_of
from gpufleet.gcp.prices import vm_price
from gpufleet.sections.costs import Price


@dataclass(frozen=True)
class Offer:
    hardware: Hardware
    region: str
    zones: list[str]
    standard: Price | None
    spot: Price | None

    def order(self) -> float:
        """Sorts the cheapest first, and those with no price last."""
        return price.hourly if (price := self.standard or self.spot) else float("inf")


def offers_of(model: GpuModel, accelerator: str) -> Iterator[Offer]:
    for hardware in _machines_with(model, accelerator):
        for region, zones in groupby(documented_zones(hardware), region_of):
            prices = (
                vm_price(hardware, region, provisioning) if provisioning in hardware.series.provisioning else None
                for provisioning in (Provisioning.STANDARD, Provisioning.SPOT)
            )
            yield Offer(hardware, region, list(zones), *prices)


def _machines_with(model: GpuModel, accelerator: str) -> list[Hardware]:
    """Every documented type that bundles the GPU, or for an attached one the types that we derive."""
    if model.attach:
        return [Hardware(name, machine_types()[name], accelerator, count) for count, name in model.machines.items()]
    return [
        Hardware(shape.name, shape, accelerator, shape.gpu_count)
        for shape in machine_types().values()
        if shape.gpu == model.name and not shape.name.endswith("-nolssd")
    ]
