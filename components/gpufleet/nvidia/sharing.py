"""A node's GPUs as Kubernetes sees them, after time slicing, MPS and MIG."""

import re
from dataclasses import dataclass

from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.nvidia.args import SharingArgs
from gpufleet.nvidia.cards import Card, card_named
from gpufleet.values.wording import listing, quoted

GPU_RESOURCE = "nvidia.com/gpu"
ACCELERATOR_LABEL = "cluster-api/accelerator"
PLUGIN_CONFIG_LABEL = "nvidia.com/device-plugin.config"
MIG_CONFIG_LABEL = "nvidia.com/mig.config"
SHARED_CONFIG_PREFIX, MPS_CONFIG_PREFIX = "time-slices-", "mps-"
_MOST_TIME_SLICES = 1024


@dataclass(frozen=True)
class MachineGpus:
    """The GPUs in one machine."""

    name: str
    count: int
    virtual: bool = False
    device_id: int | None = None

    @property
    def card(self) -> Card:
        return card_named(self.name, self.device_id)

    def __str__(self) -> str:
        return f"{self.count} x {self.name}"


@dataclass(frozen=True)
class NodeGpus:
    cards: MachineGpus
    time_slices: int
    mig_profile: str | None
    mig_instances: int
    mps_clients: int = 1
    pool_config: str | None = None
    """The device plugin config that is this pool's own. Without one, pools share a config for each slice count."""

    @property
    def advertised(self) -> int:
        return self.cards.count * self.mig_instances * self.time_slices * self.mps_clients

    @property
    def shared_config(self) -> str | None:
        return f"{SHARED_CONFIG_PREFIX}{self.time_slices}" if self.time_slices > 1 else None

    @property
    def mps_config(self) -> str | None:
        """It is named by its count, since the MPS daemon reads its config again only when the node's label changes."""
        return f"{MPS_CONFIG_PREFIX}{self.mps_clients}" if self.mps_clients > 1 else None

    @property
    def labels(self) -> dict[str, str]:
        labels = {
            # Without this label, the autoscaler adds more nodes while the first one's driver is still installing.
            ACCELERATOR_LABEL: re.sub(r"[^A-Za-z0-9_.]+", "-", self.cards.name)[:63].strip("-_.") or "gpu",
            PLUGIN_CONFIG_LABEL: self.mps_config or self.pool_config or self.shared_config,
            MIG_CONFIG_LABEL: self.mig_profile and f"all-{self.mig_profile}",
        }
        return {key: value for key, value in labels.items() if value}


def resolve_sharing(cards: MachineGpus, args: SharingArgs, at: At, pool_config: str | None = None) -> NodeGpus:
    slices = at.time_slices.within(args.get("time_slices", 1), 1, _MOST_TIME_SLICES, Rule.SHARING)
    profile = args.get("mig_profile", "").lower().removeprefix("all-") or None
    instances = _mig_instances(cards, profile, at.mig_profile) if profile else 1
    # The device plugin gives 48 to Turing and later cards, which are those that drivers still follow.
    clients = at.mps.within(args.get("mps", 1), 1, 16 if cards.card.last_branch else 48, Rule.SHARING)
    if clients > 1 and (slices > 1 or profile):
        other = "`migProfile`" if profile else "`timeSlices`"
        at.mps.error(Rule.SHARING, f"the device plugin cannot combine this with {other}; keep one")
        clients = 1
    return NodeGpus(cards, slices, profile, instances, clients, pool_config)


def _mig_instances(cards: MachineGpus, profile: str, at: At) -> int:
    profiles = cards.card.mig
    shape = re.fullmatch(r"([1-7])g\.[0-9]{1,3}gb", profile)
    if cards.virtual:
        at.error(Rule.MIG_PROFILE, f"{cards.name} is a virtual GPU, which a guest cannot split; use `timeSlices`")
    elif profiles is None and shape:
        at.warn(Rule.MIG_PROFILE, f"the MIG profiles of {quoted(cards.name)} are not known, so this is unchecked")
        return 7 // int(shape[1])
    elif profiles is None:
        at.error(Rule.MIG_PROFILE, f"{quoted(profile)} is not a MIG profile; write it like 1g.10gb")
    elif not profiles:
        at.error(Rule.MIG_PROFILE, f"{cards.name} has no MIG; use `timeSlices`")
    elif profile not in profiles:
        at.error(Rule.MIG_PROFILE, f"{cards.name} has no profile {quoted(profile)}; use {listing(profiles)}")
    else:
        fewest, *more = profiles[profile]
        if more:
            at.warn(
                Rule.MIG_PROFILE,
                f"{cards.name} gives {listing(profiles[profile])} of these, depending on its memory, and is counted "
                f"as {fewest}; name the card by `gpu.deviceId` to be exact",
            )
        return fewest
    return 1
