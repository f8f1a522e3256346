"""A machine type's vCPUs, memory and bundled GPUs: from the catalog, or from a custom name."""

import re
from dataclasses import replace

from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.checks.waivers import Waivers
from gpufleet.gcp.catalog import MachineType, catalog_date, machine_types, series_of
from gpufleet.values.wording import closest, listing, quoted

_CUSTOM = re.compile(
    r"(?:(?P<series>n1|n2|n2d|n4|n4a|n4d|e2|g2)-)?custom-(?P<vcpus>[1-9][0-9]{0,2})-(?P<mib>[1-9][0-9]{0,6})"
    r"(?P<extended>-ext)?"
)
_SHARED_CORE_CUSTOM = re.compile(r"e2-custom-(micro|small|medium)-(?P<mib>[1-9][0-9]{3})")
# Google's limits for a custom N1.
_N1_MOST_VCPUS, _N1_MOST_MIB = 96, 624 * 1024
_N1_GIB_PER_VCPU = (0.9, 6.5)


def shape_of(name: str, waivers: Waivers, at: At) -> MachineType | None:
    if name in machine_types():
        return machine_types()[name]
    if shared := _SHARED_CORE_CUSTOM.fullmatch(name):
        return MachineType(name, 2, int(shared["mib"]))
    if custom := _CUSTOM.fullmatch(name):
        shape = MachineType(name, int(custom["vcpus"]), int(custom["mib"]))
        if fault := _custom_fault(shape, extended=bool(custom["extended"])):
            waivers.refuse(at, Rule.CUSTOM_SHAPE, f"{name} cannot be made: {fault}")
        standard = machine_types().get(f"{custom['series']}-standard-{shape.vcpus}")
        return replace(shape, gpu=standard.gpu, gpu_count=standard.gpu_count) if standard else shape
    if not re.fullmatch(r"[a-z][-a-z0-9]{0,61}[a-z0-9]", name):
        at.reject(Rule.UNKNOWN_MACHINE_TYPE, f"{quoted(name)} is not a machine type; write it like g2-standard-4")
        return None
    waivers.refuse(
        at,
        Rule.UNKNOWN_MACHINE_TYPE,
        f"{quoted(name)} is not in the catalog of {catalog_date()}; {_alternatives(name)}",
        " If it is newer, describe it with `capacity`",
    )
    return None


def _alternatives(name: str) -> str:
    family = name.rpartition("-")[0]
    sizes = sorted(
        (known for known in machine_types().values() if known.name.rpartition("-")[0] == family),
        key=lambda known: known.vcpus,
    )
    if sizes:
        return f"{family} comes in {listing(known.name.rpartition('-')[2] for known in sizes)}."
    match = closest(name, machine_types())
    return f"did you mean {match}?" if match else "check its spelling."


def _custom_fault(shape: MachineType, *, extended: bool) -> str | None:
    series = series_of(shape.name)
    if ranges := series.custom_memory_gib:
        if shape.vcpus not in ranges:
            return f"use {listing(ranges)} vCPUs"
        low, high = ranges[shape.vcpus]
        if extended or shape.memory_mib % 1024 or not low * 1024 <= shape.memory_mib <= high * 1024:
            return f"with {shape.vcpus} vCPUs, use {low * 1024} to {high * 1024} MB in steps of 1024, and no -ext"
    if shape.memory_mib % 256:
        return "use a multiple of 256 MB"
    if series.takes_gpus:
        if shape.vcpus > _N1_MOST_VCPUS or (shape.vcpus > 1 and shape.vcpus % 2):
            return f"use 1 vCPU, or an even number up to {_N1_MOST_VCPUS}"
        low, high = (round(shape.vcpus * gib * 1024) for gib in _N1_GIB_PER_VCPU)
        if not low <= shape.memory_mib <= (_N1_MOST_MIB if extended else high):
            return f"with {shape.vcpus} vCPUs, use {low} to {high} MB, or up to {_N1_MOST_MIB} MB with -ext"
    return None
