"""Holds everything that wants one GPU model to the cards that Prism has."""

from collections import Counter
from collections.abc import Callable, Sequence

from gpufleet.checks.rules import Rule
from gpufleet.machines.vm_names import VmNames
from gpufleet.nutanix.demand import Demand
from gpufleet.nutanix.packing import fits
from gpufleet.nutanix.prism.inventory import GpuInventory
from gpufleet.values.wording import counted, listing

_MOST_HOLDERS_NAMED = 8


def check_capacity(model: GpuInventory, element: str, demands: Sequence[Demand]) -> None:
    ours = VmNames.any_of(demand.vm_names for demand in demands)
    # GPUs that our own VMs use count as free, or the second `up` would fail.
    free = {cards.host: cards.free + sum(vm in ours for vm in cards.holders) for cards in model.hosts}
    others = [vm for cards in model.hosts for vm in cards.holders if vm not in ours]
    bins = list(free.values()) if model.counted_by_host else [sum(free.values())]

    def shortage(when: str, vm_count: Callable[[Demand], int]) -> str | None:
        wanted = {
            demand.name: [demand.machine.gpu.count] * vm_count(demand) for demand in demands if demand.machine.gpu
        }
        vms = [cards for each in wanted.values() for cards in each]
        if fits(vms, bins):
            return None
        shares = ", ".join(f"{name}: {sum(each)}" for name, each in wanted.items() if each)
        message = f"{sum(vms)} x {model.name} needed on {element} {when} ({shares}), and {sum(bins)} free or ours"
        if sum(vms) <= sum(bins):
            spread = ", ".join(f"{host}: {count}" for host, count in free.items() if count)
            message += f", but one VM's cards must share a host ({spread})"
        return message + held_by(others)

    at = demands[0].at.gpu
    if message := shortage("at minimum size", lambda demand: demand.size.min):
        at.error(Rule.GPU_CAPACITY, f"{message}; ask for fewer, or free some cards")
    elif message := shortage("during a rollout", lambda demand: demand.size.min + _surge_needed(demand)):
        at.error(Rule.GPU_CAPACITY, f"{message}; set `rollout.maxSurge` to 0, or free some cards")
    elif message := shortage("at maximum size", lambda demand: demand.size.max + _surge(demand)):
        at.warn(Rule.GPU_CAPACITY, f"{message}; machines beyond that will fail to start")


def held_by(holders: Sequence[str]) -> str:
    counts = Counter(holders).most_common()
    named = [f"{vm} ({counted(count, 'card')})" for vm, count in counts[:_MOST_HOLDERS_NAMED]]
    if len(counts) > len(named):
        named.append(counted(len(counts) - len(named), "more VM"))
    return f"; the rest are held by {listing(named, 'and')}" if named else ""


def _surge(demand: Demand) -> int:
    return min(demand.rollout.max_surge, demand.size.max) if demand.rollout else 0


def _surge_needed(demand: Demand) -> int:
    """The spare VMs that a rollout needs. One that may not take a node down first never starts without one."""
    return int(bool(demand.rollout and demand.size.min and not demand.rollout.max_unavailable))
