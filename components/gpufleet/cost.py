"""What a stack costs at its smallest and its largest. An unknown price stays unknown."""

from collections.abc import Iterable
from dataclasses import dataclass

from gpufleet.capi.scaling import Size
from gpufleet.gcp import demand as gcp
from gpufleet.gcp.group.plan import GroupPlan
from gpufleet.gcp.machine import Machine
from gpufleet.gcp.places import region_of
from gpufleet.gcp.prices import Price, vm_price
from gpufleet.gcp.template.plan import TemplatePlan
from gpufleet.inputs.trees import Json
from gpufleet.nutanix import demand as nutanix
from gpufleet.nvidia.sharing import Cards

HOURS_PER_MONTH = 730
LEFT_OUT = (
    "disks, added local SSD, network traffic, NAT, load balancers, licences, discounts, tax, "
    "the extra machines of a rollout, and Nutanix hardware"
)


@dataclass(frozen=True)
class Line:
    name: str
    machine: str
    cards: Cards | None
    size: Size
    price: Price | None
    billed: bool = True
    """False for hardware that the user owns."""

    def gpus(self, machines: int) -> int:
        return machines * self.cards.count if self.cards else 0

    def hourly(self, machines: int) -> float | None:
        return round(self.price.hourly * machines, 5) if self.price else None


@dataclass(frozen=True)
class Estimate:
    lines: list[Line]

    @property
    def unpriced(self) -> list[str]:
        return [line.name for line in self.lines if line.billed and line.size.max and not line.price]

    @property
    def price_dates(self) -> list[str]:
        return sorted({line.price.as_of for line in self.lines if line.price})

    def hourly(self, bound: str) -> float | None:
        """The sum of the known prices at `min` or `max`. None where a sum of zero would be a lie."""
        costs = [line.hourly(count) for line in self.lines if (count := getattr(line.size, bound))]
        known = [cost for cost in costs if cost is not None]
        return round(sum(known), 5) if known or not costs else None

    @property
    def totals(self) -> Json:
        hourly = {bound: self.hourly(bound) for bound in ("min", "max")}
        return {
            "currency": "USD",
            "gpus": {bound: sum(line.gpus(getattr(line.size, bound)) for line in self.lines) for bound in hourly},
            "hourly": hourly,
            "monthly": {bound: monthly(cost) for bound, cost in hourly.items()},
            "unpriced": self.unpriced,
            "pricesAsOf": self.price_dates,
            "leftOut": LEFT_OUT,
        }


def monthly(hourly: float | None) -> float | None:
    return None if hourly is None else round(hourly * HOURS_PER_MONTH, 2)


def estimate(
    templates: Iterable[TemplatePlan],
    groups: Iterable[GroupPlan],
    on_gcp: Iterable[gcp.Demand],
    on_nutanix: Iterable[nutanix.Demand],
) -> Estimate:
    """A template runs nothing itself, so its line has only the price of one VM."""
    lines = []
    for template in templates:
        region = template.region or next(map(region_of, template.zones), None)
        lines.append(_gcp_line(f"{template.name} (template)", template.machine, region, Size(0, 0)))
    lines += [_gcp_line(demand.name, demand.machine, demand.region, demand.size) for demand in on_gcp]
    lines += [
        Line(group.name, "another stack's template", None, group.size, None) for group in groups if not group.template
    ]
    for demand in on_nutanix:
        if not demand.builds_image:
            machine = demand.machine
            cards = machine.gpu.cards if machine.gpu else None
            description = f"{machine.vcpus} vCPUs, {machine.memory_gib} GiB"
            lines.append(Line(demand.name, description, cards, demand.size, None, billed=False))
    return Estimate(lines)


def _gcp_line(name: str, machine: Machine, region: str | None, size: Size) -> Line:
    hardware = machine.hardware
    price = vm_price(hardware, region, machine.provisioning)
    share = f", {hardware.gpu_fraction:g} of a GPU" if hardware.gpu_fraction < 1 else ""
    return Line(name, f"{hardware.machine_type} {machine.provisioning}{share}", hardware.cards, size, price)
