"""What the generic code must know of one Cluster API infrastructure provider. Each cloud states its own."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from gpufleet.capi.bindings import Unasked
from gpufleet.capi.controllers import Controller, common_controllers
from gpufleet.checks.claims import Claim, Use
from gpufleet.checks.losses import ModelledPaths
from gpufleet.values.trees import Json


@dataclass(frozen=True)
class Cause:
    """A kind of failure that the provider reports, as `gpufleet status` names it."""

    pattern: str
    """A regular expression over the provider's message, in any case."""
    name: str
    advice: str


@dataclass(frozen=True)
class Infrastructure:
    name: str
    """As in "install NAME"."""
    api_version: str
    cluster_kind: str
    machine_kind: str
    gpus_in: Callable[[Json], int]
    """How many GPUs the spec of one of its machines asks for."""
    causes: Sequence[Cause]
    modelled: ModelledPaths
    """Our keys for the fields of its objects, by which a patch is judged."""
    claims_of: Callable[[Json], Iterable[Claim | Use]]
    """What a Cluster, or an object of `cluster_kind`, takes in the cloud. It may be anyone's, and of any shape."""
    fixed_in: Callable[[Json], Json]
    """By our keys, the settings in one of a cluster's objects that a live cluster cannot change."""
    controllers: Sequence[Controller] = field(default_factory=common_controllers)
    """All that its clusters need in the management cluster."""
    class_advice: str = "install it in the cluster's namespace"
    """What to do if the ClusterClass is missing."""
    default_class: str | None = None
    class_manifest: str | None = None
    """The URL of a file that holds the default class."""
    extension: str | None = None
    """The name of the ExtensionConfig that its ClusterClasses rely on."""
    retries_failed_machines: bool = True
    """Whether it looks at a machine again once that has a `failureMessage`."""
    vm_id_in_status: str | None = None
    """For a provider that records no events, the field that shows that a machine's VM has been made."""

    unasked: Sequence[Unasked] = ()
    """What is left out of an adopted cluster's objects."""
    filled: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    """By kind, and by a field's last two keys, the value that the server gives a field that is left out."""
    often_written: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    """The same, for defaults that examples spell out. An import keeps these."""

    @property
    def cluster_api_minors(self) -> range:
        """The minor versions of Cluster API that it works with."""
        return next(controller.minors for controller in self.controllers if controller.role == "core")

    @property
    def template_kind(self) -> str:
        return f"{self.machine_kind}Template"
