"""What a cluster was before an edit."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from gpufleet.capi.marks import Mark
from gpufleet.capi.node_sets import Node
from gpufleet.checks.names import Version
from gpufleet.values.trees import Json


class Find(Protocol):
    """Finds an object as it was before an edit: in the old stack file for `diff`, and live for `pulumi up`."""

    def __call__(self, kind: str, name: str, *, in_any_namespace: bool = False) -> Json | None: ...


@dataclass(frozen=True)
class Baseline:
    """The earlier side of an edit: an earlier stack file for `diff`, and the management cluster for a run."""

    record: Mapping[str, str]
    """The data of the identity record."""
    objects: Sequence[Json]
    """The cluster's objects, with only the fields that gpufleet set."""
    versions: Collection[Version]
    """Those of the control plane's nodes."""
    find: Find
    is_live: bool
    """False if this is only what a file says, which may never have come to run."""
    marks: Mapping[str, Mark] = field(default_factory=dict)
    """By the key of each live set of nodes that has one."""
    nodes: Mapping[str, Sequence[Node]] = field(default_factory=dict)
    """By the key of their set."""
    adopted: Collection[tuple[str, str]] = ()
    """The kinds and names of the live objects that someone else made."""
    may_run_a_job: Callable[[Node], bool] = lambda node: False
    """Asks the workload cluster. If that cannot be read, any Node may."""
