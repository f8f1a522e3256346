"""Keeps the data on a template's extra disks while a group recreates its VMs."""

from collections.abc import Mapping

from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.gcp.group.plan import GroupPlan
from gpufleet.values.trees import Json, digest, list_at, value_at


def data_disks(template: Json) -> dict[str, Json]:
    """Returns a template's extra disks, by device name. Google names a disk by its place, unless it has a name."""
    disks = {}
    for index, disk in enumerate(list_at(template, "disks")):
        if index and value_at(disk, "type") != "SCRATCH" and not value_at(disk, "source"):
            disks[value_at(disk, "device_name", f"persistent-disk-{index}")] = disk
    return disks


def disk_digests(template: Json) -> dict[str, str]:
    """Returns, by device name, what tells one extra disk from another."""
    return {
        name: digest([disk.get("disk_size_gb"), disk.get("disk_type")]) for name, disk in data_disks(template).items()
    }


def stateful_disks(plan: GroupPlan, template: Json) -> list[Json]:
    """Returns the disks that the group keeps until their VM is deleted for good."""
    names = list(data_disks(template)) if plan.keeps_disks and plan.can_be_stateful else []
    return [{"device_name": name, "delete_rule": "ON_PERMANENT_INSTANCE_DELETION"} for name in names]


def refuse_if_disks_are_lost(plan: GroupPlan, old: Mapping[str, str], new: Mapping[str, str], at: At) -> None:
    """Call this for an edit that recreates the group's VMs, with the `disk_digests` from before and after it."""
    kept = old.keys() & new.keys()
    if not plan.keeps_disks or not plan.update.automatic or not kept:
        return
    if not plan.can_be_stateful:
        problem = "Google cannot keep their `extraDisks` in a group with a surge or with no fixed size"
    elif any(old[name] != new[name] for name in kept):
        problem = (
            "they keep each of their `extraDisks` as it is, by its place, so only the last can be added or removed"
        )
    else:
        return
    at.error(
        Rule.DISK_LOSS,
        f"this edit recreates the VMs, and {problem}. If the data may go, set `keepDisks: false`. To change only new "
        "VMs, set `rollout.automatic: false`",
    )
