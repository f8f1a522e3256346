"""A set of identical nodes, in the form that decides whether they are replaced."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gpufleet.capi.labels import CONTROL_PLANE_LABEL, DEPLOYMENT_LABEL, MACHINE_SET_LABEL, TOPOLOGY_POOL_LABEL
from gpufleet.steward.names import WAITS_FOR_JOBS
from gpufleet.values.trees import Json, map_at, value_at

CONTROL_PLANE = "control-plane"
MARK = "gpufleet/nodes"
"""The annotation in which a set's `Mark` is stored."""


@dataclass(frozen=True)
class NodeSet:
    """A control plane, or the nodes of one MachineDeployment."""

    key: str
    """`CONTROL_PLANE`, or what `key_of_pool` gives."""
    pool: str | None
    """The first name of its pool. A control plane has none."""
    spec: Json
    """All that its nodes must be replaced for, by part: such as `version`, `machine` and `bootstrap`."""
    templates: Mapping[str, Any] = field(default_factory=dict)
    """For each part that is a template, its name. Cluster API replaces nodes when such a name changes."""
    mark: object = None
    """Its `Mark`, as JSON data."""


@dataclass(frozen=True)
class Node:
    """One live Machine."""

    name: str
    generation: str
    """Its MachineSet, which the nodes of one rollout share. For a control plane, which has none, its own name."""
    spec: Json | None
    """The spec of its infrastructure machine, which is a copy of the template as it was when the node was made."""
    node_name: str | None = None
    """The name of its Node, once it has one."""
    version: str | None = None
    is_deleted: bool = False
    waits_for_jobs: bool = False

    @classmethod
    def of(cls, machine: Json, infrastructure: Json | None) -> "Node":
        name, labels = machine["metadata"]["name"], map_at(machine, "metadata.labels")
        return cls(
            name=name,
            generation=labels.get(MACHINE_SET_LABEL, name),
            spec=infrastructure["spec"] if infrastructure else None,
            node_name=value_at(machine, "status.nodeRef.name"),
            version=value_at(machine, "spec.version"),
            is_deleted="deletionTimestamp" in machine["metadata"],
            waits_for_jobs=WAITS_FOR_JOBS in labels,
        )


def key_of_pool(deployment: str) -> str:
    """The key of a set of workers. `deployment` is its MachineDeployment's name or, in a topology, its name there."""
    return f"pool {deployment}"


def key_of_machine(machine: Json) -> str:
    """The key of the set that a live Machine belongs to."""
    labels = map_at(machine, "metadata.labels")
    if CONTROL_PLANE_LABEL in labels:
        return CONTROL_PLANE
    return key_of_pool(labels.get(TOPOLOGY_POOL_LABEL) or labels.get(DEPLOYMENT_LABEL, ""))
