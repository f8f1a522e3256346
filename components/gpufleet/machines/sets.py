"""The one form in which `diff` and a preview compare every kind of entry."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from gpufleet.machines.sizes import Size
from gpufleet.nvidia.sharing import MachineGpus
from gpufleet.values.trees import Json

EVERYWHERE = ""
"""The zone of a set that is not split by zone."""


class Action(StrEnum):
    """What an edit does to a set of machines. The values are public, in `diff --json`."""

    CREATE = "create"
    DELETE = "delete"
    REPLACE = "replace"
    ROLL = "roll"
    HELD = "held"
    RELEASE = "release"
    RENEW = "renew"
    UPDATE = "update"
    NEW_VMS_ONLY = "new VMs only"
    BUILD = "build"
    IMPORT = "import"
    GROW = "grow"
    SHRINK = "shrink"
    MOVE = "move"
    AUTOSCALE = "autoscale"
    FIX_SIZE = "fix size"
    LOOSEN = "loosen"
    """It changes no machine, and weakens something that guards them or their cost."""


class Harmless(str):
    """An effect that restarts, evicts and removes nothing."""


@dataclass(frozen=True)
class MachineSet:
    """A pool, a group or a VM. With no size, it is a template, an image or an add-on, which machines depend on."""

    name: str
    size: Size
    specs: Mapping[str, Json]
    """By zone, the settings of a machine. A change in one causes `on_change`."""
    cards: MachineGpus | None = None
    key: str | None = None
    """What matches it with itself across an edit, where the name can change."""
    settings: Json = field(default_factory=dict)
    """All else that is declared for it, which changes in place."""
    surge: Mapping[str, int] = field(default_factory=dict)
    """By zone, the extra machines that a rollout starts."""
    shares: Mapping[str, Size] = field(default_factory=dict)
    """By zone, its part of `size`."""
    on_change: Action = Action.ROLL
    hold_freezes: str | None = None
    """What else a hold keeps from changing."""
    replaces_on: Collection[str] = ()
    """The conditions for which its health check replaces a node."""
    location: Mapping[str, object] = field(default_factory=dict)
    """What cannot change without deleting every machine and starting again. None takes the provider's setting."""
    protected: bool = False
    retained: bool = False
    """Whether it goes on running, and billing, once it has left the stack."""
    safeguards: Sequence[str] = ()
    """For each further thing that guards it, what follows once that has gone."""
    ordered_as_batch: bool = False
    """Whether a new size orders the machines that it lacks all at once, and removes none that run."""
    side_effects: Mapping[str, str] = field(default_factory=dict)
    """What else happens when one of these keys of the spec, or of the settings, changes."""
    on_lower_max: str | None = None
    """What follows from lowering the most machines that it may have."""
    on_removal: str | None = None
    """What follows from deleting it."""
    renew: str | None = None
    """Each new text replaces the nodes if something was kept back from them, which no file shows."""
    is_minor: bool = False
    """Whether its coming and going follows from other changes, and is not worth a row of its own."""
