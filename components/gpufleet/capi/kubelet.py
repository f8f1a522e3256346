"""The user's settings for a node's kubelet."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from gpufleet.capi.args import KubeletArgs
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule

LONGEST_FLAG_VALUE = 1024
# Cluster API takes 100 flags, and a few of them are ours.
_MOST_FLAGS = 90
_OUR_FLAGS = {
    "cloud-provider": "remove it",
    "hostname-override": "remove it",
    "max-pods": "set `kubelet.maxPods`, which the autoscaler is told too",
    "node-labels": "set `labels`",
    "register-with-taints": "set `taints`",
}


@dataclass(frozen=True)
class Kubelet:
    max_pods: int | None = None
    extra_args: Mapping[str, str] = field(default_factory=dict)

    @property
    def flags(self) -> dict[str, str]:
        """In the order of their names, so that reordering them rolls nothing."""
        max_pods = {"max-pods": str(self.max_pods)} if self.max_pods else {}
        return dict(sorted({**self.extra_args, **max_pods}.items()))


def resolve_kubelet(args: KubeletArgs, at: At, *, fewest_pods: int = 10, most_pods: int = 1024) -> Kubelet:
    flags: dict[str, str] = {}
    for written, value in args.get("extra_args", {}).items():
        name, flag_at = written.removeprefix("--").replace("_", "-"), at.extra_args[written]
        if not re.fullmatch(r"[a-z][-a-z0-9]{0,255}", name):
            flag_at.error(Rule.KUBELET, "this is not a flag's name; write it like image-gc-high-threshold")
        elif name in _OUR_FLAGS:
            flag_at.error(Rule.KUBELET, f"gpufleet relies on this flag; {_OUR_FLAGS[name]}")
        elif name in flags:
            flag_at.error(Rule.KUBELET, f"{name} is given twice; keep one")
        elif len(value) > LONGEST_FLAG_VALUE or not value.isprintable():
            flag_at.error(Rule.KUBELET, f"a flag takes one line of at most {LONGEST_FLAG_VALUE} characters; shorten it")
        flags[name] = value
    if len(flags) > _MOST_FLAGS:
        at.extra_args.error(Rule.LIMIT, f"kubelet may get at most {_MOST_FLAGS} further flags; remove some")
    max_pods = at.max_pods.within(args["max_pods"], fewest_pods, most_pods) if "max_pods" in args else None
    return Kubelet(max_pods, flags)
