"""Lets a user past the catalog's rules, since a catalog ages."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpufleet.gcp.args import GcpMachineArgs
from gpufleet.inputs.problems import At
from gpufleet.inputs.wording import quoted, suggestion

CATALOG_RULES = (
    "custom-shape",
    "disk-type",
    "gpu-count",
    "gpu-machine-mismatch",
    "gpu-retired",
    "image-version",
    "local-ssd",
    "machine-takes-no-gpu",
    "max-memory",
    "max-vcpus",
    "provisioning",
    "unknown-gpu",
    "unknown-machine-type",
    "zone",
)


@dataclass(frozen=True)
class Waivers:
    rules: Sequence[str]

    def refuse(self, at: At, rule: str, message: str, way_past: str = "") -> None:
        if rule in self.rules:
            at.warn(rule, message)
        else:
            at.error(rule, message + way_past)


def resolve_waivers(args: GcpMachineArgs, at: At) -> Waivers:
    rules = [rule.lower() for rule in args.get("allow", [])]
    for index, rule in enumerate(rules):
        if rule not in CATALOG_RULES:
            at.allow[index].error("allow", f"{quoted(rule)} is not a catalog rule; {suggestion(rule, CATALOG_RULES)}")
    return Waivers([*rules, "unknown-machine-type"] if "capacity" in args else rules)
