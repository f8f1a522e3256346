"""What a cluster was before an edit."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from gpufleet.capi.diff.marks import Mark
from gpufleet.capi.node_sets import Node
from gpufleet.capi.objects import Find, Manifests, by_kind_and_name
from gpufleet.checks.names import Version, version_in
from gpufleet.values.trees import Json, value_at

_VERSION_PATHS = {"KubeadmControlPlane": "spec.version", "Cluster": "spec.topology.version"}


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

    @classmethod
    def declared_by(cls, manifests: Manifests) -> "Baseline":
        """Takes the earlier side from a stack file."""
        index = by_kind_and_name(manifests.bodies)

        def find(kind: str, name: str, *, in_any_namespace: bool = False) -> Json | None:
            return index.get((kind, name))

        record = manifests.identity.body["data"]
        return cls(record, manifests.bodies, versions_in(manifests.bodies), find, is_live=False)


def versions_in(objects: Sequence[Json]) -> list[Version]:
    """The version that a control plane, or a Cluster's topology, is told to have."""
    written = (value_at(each, _VERSION_PATHS[each["kind"]]) for each in objects if each["kind"] in _VERSION_PATHS)
    return list(filter(None, (version_in(text) for text in written if isinstance(text, str))))
