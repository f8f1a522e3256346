"""What a stack costs at its smallest and its largest. An unknown price stays unknown."""

from dataclasses import dataclass

from gpufleet.machines.sizes import EXTERNAL
from gpufleet.sections.costs import CostLine
from gpufleet.values.trees import Json

HOURS_PER_MONTH = 730
LEFT_OUT = (
    "disks, added local SSD, network traffic, NAT, load balancers, licences, discounts, tax, "
    "the extra machines of a rollout, and Nutanix hardware"
)


@dataclass(frozen=True)
class Estimate:
    lines: list[CostLine]

    @property
    def unpriced(self) -> list[str]:
        return [line.name for line in self.lines if line.billed and line.size.max and not line.price]

    @property
    def unsized(self) -> list[str]:
        return [line.name for line in self.lines if line.size == EXTERNAL]

    @property
    def price_dates(self) -> list[str]:
        return sorted({line.price.as_of for line in self.lines if line.price})

    def hourly(self, bound: str) -> float | None:
        """The sum of the known prices at `min` or `max`. None if there are machines, and none of them has a price."""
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
            "unsized": self.unsized,
            "pricesAsOf": self.price_dates,
            "leftOut": LEFT_OUT,
        }


def monthly(hourly: float | None) -> float | None:
    return None if hourly is None else round(hourly * HOURS_PER_MONTH, 2)
