"""List prices of VMs."""

from gpufleet.gcp.args import Provisioning
from gpufleet.gcp.catalog import read_json
from gpufleet.gcp.hardware import Hardware
from gpufleet.gcp.machine import Machine
from gpufleet.machines.sizes import Size
from gpufleet.sections.costs import CostLine, Price


def vm_price(hardware: Hardware, region: str | None, provisioning: Provisioning) -> Price | None:
    """The hourly price of a VM, or None unless the price of every part is known."""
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


def cost_line(name: str, machine: Machine, region: str | None, size: Size) -> CostLine:
    hardware = machine.hardware
    share = f", {hardware.gpu_fraction:g} of a GPU" if hardware.gpu_fraction < 1 else ""
    description = f"{hardware.machine_type} {machine.provisioning}{share}"
    return CostLine(name, description, hardware.cards, size, vm_price(hardware, region, machine.provisioning))
