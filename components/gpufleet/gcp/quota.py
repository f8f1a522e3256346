"""Holds a stack's GPUs, CPUs and disks to the project's regional and global quota."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from gpufleet.checks.rules import Rule
from gpufleet.gcp.args import Provisioning
from gpufleet.gcp.catalog import machine_types
from gpufleet.gcp.charges import GPUS, VCPUS, Charge, charges_of, cpu_metric
from gpufleet.gcp.compute_client import Compute
from gpufleet.gcp.demand import Demand
from gpufleet.values.wording import listing

_ON_PREEMPTIBLE_QUOTA = (Provisioning.SPOT, Provisioning.PREEMPTIBLE, Provisioning.FLEX_START)


@dataclass(frozen=True)
class _Spender:
    demand: Demand
    charge: Charge
    in_use: int
    """What its own VMs add to the usage. Without this, a second `up` would count them twice."""


def check_quota(compute: Compute, project: str, demands: Sequence[Demand]) -> None:
    spenders: dict[tuple[str, str], list[_Spender]] = defaultdict(list)
    quotas: dict[tuple[str, str], Any] = {}
    for demand in demands:
        zones = demand.zones or compute.zones(project, str(demand.region))
        vms = [vm for zone in zones for vm in compute.instances(project, zone) if vm.name in demand.vm_names]
        for charge in charges_of(demand):
            for scope, quota in _quotas_of(compute, project, demand, charge):
                spenders[scope, quota.metric].append(
                    _Spender(demand, charge, _in_use(demand, charge, quota.metric, vms))
                )
                quotas[scope, quota.metric] = quota
    for (scope, metric), users in spenders.items():
        _check_one(quotas[scope, metric], scope, users)


def _check_one(quota: Any, scope: str, users: Sequence[_Spender]) -> None:
    others = max(0, int(quota.usage) - sum(user.in_use for user in users))
    available = int(quota.limit) - others
    at_minimum = sum(user.demand.size.min * user.charge.amount for user in users)
    at_maximum = sum(user.demand.size.max * user.charge.amount for user in users)
    if quota.limit < 0 or at_maximum <= max(0, available):
        return
    at, charge = users[0].demand.at, users[0].charge
    report = at.error if at_minimum > max(0, available) and charge.is_certain else at.warn
    report(
        Rule.QUOTA,
        f"quota {quota.metric} in {scope} is {at_maximum - available} short: "
        f"{listing((user.demand.name for user in users), 'and')} can use {at_maximum} {charge.unit}, and must have "
        f"{at_minimum}; the limit is {int(quota.limit)}, and other VMs use {others}. "
        "Ask for more quota, or for fewer machines",
    )


def _quotas_of(compute: Compute, project: str, demand: Demand, charge: Charge) -> Iterator[tuple[str, Any]]:
    regional = _by_metric(compute.get("Regions", project=project, region=demand.region))
    preemptible = regional.get(charge.preemptible_metric)
    # A project that has no preemptible quota spends its standard quota.
    if demand.machine.provisioning in _ON_PREEMPTIBLE_QUOTA and preemptible and preemptible.limit:
        yield str(demand.region), preemptible
    elif charge.metric in regional:
        yield str(demand.region), regional[charge.metric]
    elif charge.unit == GPUS:
        demand.at.warn(
            Rule.LIVE_CHECK,
            f"{demand.region} reports no {charge.metric} quota; check GPUS-PER-GPU-FAMILY-per-project-region yourself",
        )
    if everywhere := _by_metric(compute.get("Projects", project=project)).get(charge.global_metric):
        yield f"project {project}", everywhere


def _by_metric(resource: Any) -> dict[str | None, Any]:
    return {quota.metric: quota for quota in resource.quotas} if resource else {}


def _in_use(demand: Demand, charge: Charge, metric: str, vms: Sequence[Any]) -> int:
    """By what each VM has now, which an edit may be about to change."""
    vms = [vm for vm in vms if charge.holds_while_stopped or vm.status != "TERMINATED"]
    if charge.unit == VCPUS:
        types = [vm.machine_type.rpartition("/")[2] for vm in vms]
        counted = (name for name in types if metric != charge.metric or cpu_metric(name) == metric)
        return sum(shape.vcpus if (shape := machine_types().get(name)) else charge.amount for name in counted)
    if charge.unit != GPUS:
        # A VM lists the sizes of its disks, and not their types.
        return sum(min(charge.amount, sum(disk.disk_size_gb for disk in vm.disks) or charge.amount) for vm in vms)
    accelerators = (gpu for vm in vms for gpu in vm.guest_accelerators)
    ours = f"/{demand.machine.hardware.accelerator}"
    return sum(gpu.accelerator_count for gpu in accelerators if gpu.accelerator_type.endswith(ours))
