"""List prices of VMs."""

from dataclasses import dataclass

from gpufleet.gcp.args import Provisioning
from gpufleet.gcp.catalog import read_json
from gpufleet.gcp.hardware import Hardware


@dataclass(frozen=True)
class Price:
    hourly: float
    as_of: str
    """The date of the oldest price that went into it."""


def vm_price(hardware: Hardware, region: str | None, provisioning: Provisioning) -> Price | None:
    """None unless every part's price is known."""
    column = {Provisioning.STANDARD: 0, Provisioning.SPOT: 1, Provisioning.PREEMPTIBLE: 1}.get(provisioning)
    if column is None or hardware.workstation:
        return None
    parts = {hardware.machine_type: 1}
    if hardware.attached and hardware.accelerator:
        parts[hardware.accelerator] = hardware.gpu_count
    prices = read_json("prices.json")
    total = 0.0
    for name, count in parts.items():
        each = prices["hourly"].get(name, {}).get(region, (None, None))[column]
        if each is None:
            return None
        total += each * count
    return Price(round(total, 5), min(prices["as_of"][name] for name in parts))
