"""Holds a stack's GPUs to the project's regional and global quota."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from gpufleet.gcp.args import Provisioning
from gpufleet.gcp.compute_client import Compute
from gpufleet.gcp.demand import Demand
from gpufleet.inputs.wording import listing

_GLOBAL = "GPUS_ALL_REGIONS"
_ON_PREEMPTIBLE_QUOTA = (Provisioning.SPOT, Provisioning.PREEMPTIBLE, Provisioning.FLEX_START)


def check_quota(compute: Compute, project: str, demands: Sequence[Demand]) -> None:
    # A reservation has used its quota already.
    demands = [demand for demand in demands if demand.machine.hardware.model and not demand.reservation]
    charged: dict[tuple[str, str], list[Demand]] = defaultdict(list)
    quotas: dict[tuple[str, str], Any] = {}
    for demand in demands:
        for scope, quota in _quotas_of(compute, project, demand):
            charged[scope, quota.metric].append(demand)
            quotas[scope, quota.metric] = quota
    held = _gpus_held(compute, project, demands)
    for (scope, metric), users in charged.items():
        quota = quotas[scope, metric]
        others = max(0, int(quota.usage) - sum(held[user.name] for user in users))
        available = int(quota.limit) - others
        at_minimum = sum(user.size.min * user.machine.hardware.gpu_count for user in users)
        at_maximum = sum(user.size.max * user.machine.hardware.gpu_count for user in users)
        if quota.limit < 0 or at_maximum <= available:
            continue
        blocked = at_minimum > available
        report = users[0].at.error if blocked else users[0].at.warn
        report(
            "quota",
            f"quota {metric} in {scope} is {at_maximum - available} short: "
            f"{listing((user.name for user in users), 'and')} can use {at_maximum} GPUs, and must have {at_minimum}; "
            f"the limit is {int(quota.limit)}, and other VMs use {others}. Ask for more quota, or for fewer machines",
        )


def _quotas_of(compute: Compute, project: str, demand: Demand) -> Iterator[tuple[str, Any]]:
    hardware = demand.machine.hardware
    assert hardware.model
    standard = f"NVIDIA_{hardware.model.quota}{'_VWS' if hardware.workstation else ''}_GPUS"
    regional = _by_metric(compute.get("Regions", project=project, region=demand.region))
    preemptible = regional.get(f"PREEMPTIBLE_{standard}")
    # A project that has no preemptible quota spends its standard quota.
    if demand.machine.provisioning in _ON_PREEMPTIBLE_QUOTA and preemptible and preemptible.limit:
        yield str(demand.region), preemptible
    elif standard in regional:
        yield str(demand.region), regional[standard]
    else:
        demand.at.warn(
            "live-check",
            f"{demand.region} reports no {standard} quota; check GPUS-PER-GPU-FAMILY-per-project-region yourself",
        )
    if everywhere := _by_metric(compute.get("Projects", project=project)).get(_GLOBAL):
        yield f"project {project}", everywhere


def _by_metric(resource: Any) -> dict[str, Any]:
    return {quota.metric: quota for quota in resource.quotas} if resource else {}


def _gpus_held(compute: Compute, project: str, demands: Sequence[Demand]) -> dict[str, int]:
    """What our own VMs add to the usage. Without this, a second `up` would count them twice."""
    by_zone = {zone: compute.instances(project, zone) for zone in {z for demand in demands for z in demand.zones}}
    return {
        demand.name: sum(
            gpu.accelerator_count
            for zone in demand.zones
            for vm in by_zone[zone]
            if vm.status != "TERMINATED" and re.fullmatch(demand.vm_names, vm.name)
            for gpu in vm.guest_accelerators
            if gpu.accelerator_type.endswith(f"/{demand.machine.hardware.accelerator}")
        )
        for demand in demands
    }
