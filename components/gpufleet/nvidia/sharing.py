"""A node's GPUs as Kubernetes sees them, after time slicing and MIG."""

import re
from dataclasses import dataclass

from gpufleet.inputs.problems import At
from gpufleet.inputs.wording import listing, quoted
from gpufleet.nvidia.args import SharingArgs
from gpufleet.nvidia.cards import Card, card_named

GPU_RESOURCE = "nvidia.com/gpu"
ACCELERATOR_LABEL = "cluster-api/accelerator"
_MOST_TIME_SLICES = 1024


@dataclass(frozen=True)
class Cards:
    """The GPUs in one machine."""

    name: str
    count: int
    virtual: bool = False

    @property
    def card(self) -> Card:
        return card_named(self.name)

    def __str__(self) -> str:
        return f"{self.count} x {self.name}"


@dataclass(frozen=True)
class NodeGpus:
    cards: Cards
    time_slices: int
    mig_profile: str | None
    mig_instances: int

    @property
    def advertised(self) -> int:
        return self.cards.count * self.mig_instances * self.time_slices

    @property
    def plugin_config(self) -> str | None:
        return f"time-slices-{self.time_slices}" if self.time_slices > 1 else None

    @property
    def labels(self) -> dict[str, str]:
        labels = {
            # Without it, the autoscaler adds more nodes while the first one's driver is still installing.
            ACCELERATOR_LABEL: re.sub(r"[^A-Za-z0-9_.]+", "-", self.cards.name)[:63].strip("-_.") or "gpu",
            "nvidia.com/device-plugin.config": self.plugin_config,
            "nvidia.com/mig.config": self.mig_profile and f"all-{self.mig_profile}",
        }
        return {key: value for key, value in labels.items() if value}


def resolve_sharing(cards: Cards, args: SharingArgs, at: At) -> NodeGpus:
    slices = at.time_slices.within(args.get("time_slices", 1), 1, _MOST_TIME_SLICES, "sharing")
    profile = args.get("mig_profile", "").lower().removeprefix("all-") or None
    instances = _mig_instances(cards, profile, at.mig_profile) if profile else 1
    return NodeGpus(cards, slices, profile, instances)


def _mig_instances(cards: Cards, profile: str, at: At) -> int:
    profiles = cards.card.mig
    shape = re.fullmatch(r"([1-7])g\.[0-9]{1,3}gb", profile)
    if cards.virtual:
        at.error("mig-profile", f"{cards.name} is a virtual GPU, which a guest cannot split; use `timeSlices`")
    elif profiles is None and shape:
        at.warn("mig-profile", f"the MIG profiles of {quoted(cards.name)} are not known, so this is unchecked")
        return 7 // int(shape[1])
    elif profiles is None:
        at.error("mig-profile", f"{quoted(profile)} is not a MIG profile; write it like 1g.10gb")
    elif not profiles:
        at.error("mig-profile", f"{cards.name} has no MIG; use `timeSlices`")
    elif profile not in profiles:
        at.error("mig-profile", f"{cards.name} has no profile {quoted(profile)}; use {listing(profiles)}")
    else:
        return profiles[profile]
    return 1
