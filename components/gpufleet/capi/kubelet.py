"""The user's settings for a node's kubelet."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gpufleet.capi.args import KubeletArgs
from gpufleet.capi.flags import resolve_flags
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule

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
    flags = resolve_flags(args.get("extra_args", {}), _OUR_FLAGS, at.extra_args, Rule.KUBELET)
    max_pods = at.max_pods.within(args["max_pods"], fewest_pods, most_pods) if "max_pods" in args else None
    return Kubelet(max_pods, {name: flag.value for name, flag in flags.items()})
