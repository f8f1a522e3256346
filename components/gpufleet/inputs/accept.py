"""The front door of every component: arguments in, a plan out, or every problem at once."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import pulumi

from gpufleet.inputs.errors import settle
from gpufleet.inputs.later import when_known
from gpufleet.inputs.problems import At, Report
from gpufleet.inputs.shape import Shape
from gpufleet.inputs.trees import leaves

Plan = TypeVar("Plan")


class Reported(dict[str, Any]):
    """Arguments that were checked as part of a stack, which has logged their warnings and asked the clouds."""

    def __init__(self, args: Mapping[str, Any], at: At, plan: Any = None) -> None:
        super().__init__(args)
        self.at, self.plan = at, plan


def accept(
    name: str,
    args: Mapping[str, Any],
    opts: pulumi.ResourceOptions | None,
    args_type: Any,
    prepare: Callable[[str, Any, At], Plan],
    check_live: Callable[[Plan], None] | None = None,
    *,
    live_by_default: bool = False,
) -> tuple[Plan, pulumi.ResourceOptions | None]:
    """The plan, and the component's options: these hold it back if the cloud can only be asked later."""
    if isinstance(args, Reported):
        return args.plan or prepare(name, args, args.at), opts
    report = Report(python=True)
    at = report.root[name]
    clean = Shape().check(args, args_type, at)
    plan = prepare(name, clean, at)

    def ask_later(known: Any) -> list[pulumi.Resource]:
        assert check_live
        known_plan = prepare(name, known, at)
        report.forget()
        check_live(known_plan)
        settle(report)
        return []

    if check_live and clean.get("live_checks", live_by_default) and not report.failed:
        if any(isinstance(leaf, pulumi.Output) for leaf in leaves(clean)):
            opts = pulumi.ResourceOptions.merge(opts, pulumi.ResourceOptions(depends_on=when_known(clean, ask_later)))
        else:
            check_live(plan)
    settle(report)
    return plan, opts


def stack_name() -> str:
    return f"{pulumi.get_organization()}/{pulumi.get_project()}/{pulumi.get_stack()}"
