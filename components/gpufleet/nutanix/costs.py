"""Nutanix hardware is the user's own, so a cost estimate only counts its GPUs."""

from gpufleet.machines.sizes import Size
from gpufleet.nutanix.machine import Machine
from gpufleet.sections.costs import CostLine


def cost_line(name: str, machine: Machine, size: Size) -> CostLine:
    description = f"{machine.vcpus} vCPUs, {machine.memory_gib} GiB"
    return CostLine(name, description, machine.gpu.cards if machine.gpu else None, size, None, billed=False)
