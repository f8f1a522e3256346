"""One row of a cost estimate."""

from dataclasses import dataclass

from gpufleet.machines.sizes import Size
from gpufleet.nvidia.sharing import MachineGpus


@dataclass(frozen=True)
class Price:
    hourly: float
    as_of: str
    """The date of the oldest price that went into it."""


@dataclass(frozen=True)
class CostLine:
    name: str
    machine: str
    cards: MachineGpus | None
    size: Size
    price: Price | None
    """Of one machine. None if it is not known."""
    billed: bool = True
    """False for hardware that the user owns."""

    def gpus(self, machines: int) -> int:
        return machines * self.cards.count if self.cards else 0

    def hourly(self, machines: int) -> float | None:
        return round(self.price.hourly * machines, 5) if self.price else None
