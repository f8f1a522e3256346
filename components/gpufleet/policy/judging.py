"""Puts a raw resource to the rules of our own components, and to those that our components cannot break."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

from gpufleet.checks.problems import Problem, Severity
from gpufleet.checks.report import At, Report, Source
from gpufleet.checks.rules import Lifted, Rule
from gpufleet.checks.waivers import Waivers
from gpufleet.gcp.args import GcpGpuArgs, GcpVmArgs, Provisioning
from gpufleet.gcp.hardware import accelerator_spelt, hardware_named, resolve_hardware
from gpufleet.gcp.machine import LOCAL_SSD_GIB, Machine, extra_disk_type, resolve_machine
from gpufleet.gcp.places import check_sold_in
from gpufleet.gcp.vm_requests import VmRequest
from gpufleet.policy.resources import Resource
from gpufleet.policy.scheduling import check_maintenance, check_scheduling
from gpufleet.values.trees import pruned
from gpufleet.values.wording import listing, printable, quoted

_ABOUT_A_CLUSTER = (Rule.IMAGE_VERSION, Rule.SHARED_NETWORK)
LIFTABLE = [rule for rule in Rule if rule.lifted is Lifted.GCP_MACHINE and rule not in _ABOUT_A_CLUSTER]
REFUSING = (*LIFTABLE, Rule.DISK_SIZE, Rule.MAINTENANCE, Rule.SCHEDULING)
DOUBTING = (
    Rule.DISK_SIZE,
    Rule.DISK_TYPE,
    Rule.GPU,
    Rule.GPU_DEPRECATED,
    Rule.LOCAL_SSD,
    Rule.PROVISIONING,
    Rule.SCHEDULING,
    Rule.ZONE,
)
LIFTED = "lifted-rule"
_OUR_COMPONENTS = "gpufleet:index:"
_DEPEND_ON_THE_COUNT = (Rule.MAX_VCPUS, Rule.MAX_MEMORY)
# The catalog counts the bundled local SSDs of GPU machines only.
_COMES_WITH_LOCAL_SSDS = re.compile(r"^z3-|(?<!no)lssd")


@dataclass(frozen=True)
class Violation:
    policy: str
    message: str


def doubt_about(rule: Rule) -> str:
    """The advisory policy of a rule's warnings. A policy has one level, and a warning must not block."""
    return rule if rule not in REFUSING and rule is not Rule.GPU else f"{rule}-doubt"


def judge(resource: Resource) -> list[Violation]:
    if not (request := resource.request):
        return []
    report = Report(Source(has_our_keys=False))
    at = report.root
    _check_spelling(request, at)
    _check_links(request, resource.kind, at)
    gpu, has_gpu = _gpu_of(request, at), bool(request.gpus)
    if request.machine_type:
        has_gpu |= bool(_check_machine(request, request.machine_type, gpu, at).hardware.gpu_count)
    elif gpu:
        report.silence(at.machine_type.trail)
        resolve_hardware({"gpu": gpu}, Waivers(()), at)
    check_maintenance(request, at, has_gpu=has_gpu)
    check_scheduling(request, at)
    problems = [each for each in report.problems if "count" in gpu or each.rule not in _DEPEND_ON_THE_COUNT]
    return list(_violations(problems, request, is_ours=_OUR_COMPONENTS in resource.urn.rpartition("::")[0]))


def _check_spelling(request: VmRequest, at: At) -> None:
    """Our keys take short names and any case, and Google takes neither."""
    names = [
        (request.machine_type, Rule.UNKNOWN_MACHINE_TYPE, at.machine_type),
        (request.boot_disk.type, Rule.DISK_TYPE, at.boot_disk.type),
        *((each.type, Rule.DISK_TYPE, at.other_disks) for each in request.other_disks),
        *((each.type, Rule.UNKNOWN_GPU, at.gpu) for each in request.gpus or ()),
    ]
    for name, rule, name_at in names:
        if name and name != (exact := accelerator_spelt(name) or name.strip().lower()):
            name_at.error(rule, f"Google does not know {quoted(name)}; write {exact}")


def _check_links(request: VmRequest, kind: str, at: At) -> None:
    """Only for an instance does the provider turn an accelerator's name into the form that Google wants."""
    are_urls = {"/" in each.link for each in request.gpus or () if each.link}
    if kind.endswith("InstanceTemplate") and True in are_urls:
        at.gpu.warn(Rule.GPU, "Google has refused a URL here; a template takes the bare name, such as nvidia-l4")
    elif kind == "GCPMachineTemplate" and False in are_urls:
        at.gpu.warn(Rule.GPU, "CAPG sends this as it is; write projects/PROJECT/zones/ZONE/acceleratorTypes/NAME")


def _gpu_of(request: VmRequest, at: At) -> GcpGpuArgs:
    """All the accelerators as one, with as much as is known of it."""
    entries = request.gpus or ()
    if not (types := sorted({each.type for each in entries if each.type})):
        return {}
    if len(types) > 1:
        at.gpu.error(Rule.GPU_MACHINE_MISMATCH, f"a VM takes one type of GPU; keep {listing(types)}")
    if len(types) > 1 or not all(each.type and each.count for each in entries):
        return {"type": types[0]}
    return {"type": types[0], "count": sum(each.count or 0 for each in entries)}


def _check_machine(request: VmRequest, machine_type: str, gpu: GcpGpuArgs, at: At) -> Machine:
    args = {
        "machine_type": machine_type,
        "gpu": gpu or None,
        "provisioning": request.provisioning,
        "boot_disk": {"type": request.boot_disk.type, "size_gib": request.boot_disk.gib},
        "local_ssds": None if _lists_bundled_ssds(machine_type, request.local_ssds) else request.local_ssds,
    }
    may_hide_a_gpu = request.gpus != [] and not gpu
    if request.provisioning is None or (request.provisioning is Provisioning.FLEX_START and may_hide_a_gpu):
        at.report.silence(at.provisioning.trail)
    machine = resolve_machine(cast(GcpVmArgs, pruned(args)), at, reserved=request.is_reserved is not False)
    for disk_type in filter(None, (each.type for each in request.other_disks)):
        extra_disk_type(machine.hardware, disk_type, machine.waivers, at.other_disks)
    if request.place and request.place.count("-") > 1:
        machine.check_zones({request.place: at.place_of_vm})
    elif request.place:
        check_sold_in(machine.hardware, request.place, machine.waivers, at.place_of_vm)
    return machine


def _lists_bundled_ssds(machine_type: str, count: int | None) -> bool:
    """Google reports those among a VM's disks, so teams list them to keep the provider from seeing a change."""
    shape = hardware_named(machine_type, None, 0).shape
    is_counted = shape and count and shape.local_ssd_gib == count * LOCAL_SSD_GIB
    return bool(is_counted or _COMES_WITH_LOCAL_SSDS.search(machine_type))


def _violations(problems: list[Problem], request: VmRequest, *, is_ours: bool) -> Iterator[Violation]:
    for problem in problems:
        key = problem.dotted_path.replace("placeOfVm", "place")
        field = request.fields.get(key) or request.fields[key.partition(".")[0]]
        rule = Rule.ZONE if problem.rule is Rule.REGION else problem.rule
        if problem.severity is Severity.WARNING:
            policy = doubt_about(rule)
        else:
            # One of our components declares this only if its `allow` or its `capacity` has lifted the rule.
            policy = LIFTED if is_ours and rule in LIFTABLE else rule
        yield Violation(policy, printable(f"{field}: {problem.message}"))
