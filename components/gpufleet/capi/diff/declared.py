"""Reads the earlier side of an edit from a stack file, which says nothing of what has come to run."""

from collections.abc import Sequence

from gpufleet.capi.baseline import Baseline
from gpufleet.capi.objects import Manifests, by_kind_and_name
from gpufleet.checks.names import Version, version_in
from gpufleet.values.trees import Json, value_at

_VERSION_PATHS = {"KubeadmControlPlane": "spec.version", "Cluster": "spec.topology.version"}


def baseline_of(manifests: Manifests) -> Baseline:
    """Returns the cluster that a stack file declares, as the earlier side."""
    index = by_kind_and_name(manifests.bodies)

    def find(kind: str, name: str, *, in_any_namespace: bool = False) -> Json | None:
        return index.get((kind, name))

    record = manifests.identity.body["data"]
    return Baseline(record, manifests.bodies, versions_in(manifests.bodies), find, is_live=False)


def versions_in(objects: Sequence[Json]) -> list[Version]:
    """Returns the version that a control plane, or a Cluster's topology, is told to have."""
    written = (value_at(each, _VERSION_PATHS[each["kind"]]) for each in objects if each["kind"] in _VERSION_PATHS)
    return list(filter(None, (version_in(text) for text in written if isinstance(text, str))))
