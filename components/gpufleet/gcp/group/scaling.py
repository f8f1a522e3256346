"""Who decides a group's size: the file, Google's autoscaler, or someone else."""

import re
from dataclasses import dataclass

from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.gcp.group.args import GcpInstanceGroupArgs, MetricArgs
from gpufleet.machines.sizes import EXTERNAL, Size, resolve_size
from gpufleet.values.wording import camel_case, quoted


@dataclass(frozen=True)
class Scaling:
    size: Size
    cpu_utilization: float | None = None
    metric: MetricArgs | None = None


def resolve_scaling(args: GcpInstanceGroupArgs, at: At, *, flex_start: bool) -> Scaling:
    if args.get("external_size"):
        for key in ("replicas", "autoscaling", "resize_request"):
            if args.get(key, False) is not False:
                message = f"this contradicts `externalSize`; remove it or `{camel_case(key)}`"
                getattr(at, key).error(Rule.SCALING, message)
        return Scaling(EXTERNAL)
    size = resolve_size(args, at)
    if "autoscaling" not in args:
        return Scaling(size)
    at, metric = at.autoscaling, args["autoscaling"].get("metric")
    utilization = args["autoscaling"].get("cpu_utilization", None if metric else 0.6)
    if utilization is not None and not 0 < utilization <= 1:
        at.cpu_utilization.error(Rule.SCALING, f"{utilization:g} is not a share; write 60% as 0.6")
    if flex_start:
        at.error(Rule.SCALING, "Google does not autoscale flex-start VMs; use `replicas`")
    elif size.min == 0 and utilization is not None:
        at.min.warn(Rule.SCALING, "CPU load cannot take a group to or from 0 VMs; scale on a `metric` alone for that")
    if metric:
        _check_metric(metric, at.metric)
    return Scaling(size, utilization, metric)


def _check_metric(metric: MetricArgs, at: At) -> None:
    if not re.fullmatch(r"[-\w.]{1,200}/\S{1,200}", metric["name"]):
        at.name.error(Rule.SCALING, f"{quoted(metric['name'])} is not a metric; write it like DOMAIN/PATH")
    if metric["per_instance"] <= 0:
        at.per_instance.error(Rule.SCALING, "a VM must handle some of the work; use a number above 0")
    if "filter" in metric:
        at.filter.checked(metric["filter"], _check_filter)
    else:
        at.filter.warn(Rule.SCALING, "Google looks only among VMs' metrics; add a filter with the `resource.type`")


def _check_filter(text: str, at: At) -> None:
    if found := re.search(r"\b(OR|NOT)\b|[!<>(]", re.sub(r'"[^"]*"', "", text)):
        at.error(Rule.SCALING, f"an autoscaler's filter takes only = and AND; remove {quoted(found[0])}")
