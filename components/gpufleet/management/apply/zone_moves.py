"""Keeps a zone from shrinking until the zones that take over from it have their nodes."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpufleet.capi.diff.machine_sets import deployments_by_pool
from gpufleet.capi.objects import KubeObject, Manifests
from gpufleet.capi.scaling import size_of
from gpufleet.machines.changes import shrinks
from gpufleet.machines.sizes import Size
from gpufleet.management.preflight.live_state import LiveState
from gpufleet.values.trees import Json, digest, map_at, value_at

TAKES_OVER = "gpufleet/takes-over"
"""On a zone that grew while another was to shrink, a digest of all the pool's sizes in that edit."""


@dataclass(frozen=True)
class Move:
    """One pool's capacity on its way from some of its MachineDeployments to others."""

    shrinking: Sequence[KubeObject]
    filling: Sequence[KubeObject]
    mark: str
    """The value of `TAKES_OVER` for those that fill."""


def zone_moves(cluster: Manifests, live: LiveState) -> list[Move]:
    """Returns each move that this run makes, or that an earlier run with the same sizes left unfinished.

    A zone that merely has a dead node, or cannot get a GPU, takes over from no other, and so holds none back.
    """
    items = {item.name: item for item in cluster.objects if item.kind == "MachineDeployment"}
    moves = []
    for bodies in deployments_by_pool(cluster.settings.name, cluster.bodies).values():
        mark = digest({body["metadata"]["name"]: str(_size(body)) for body in bodies})
        shrinking, filling = [], []
        for item in (items[body["metadata"]["name"]] for body in bodies):
            found, wanted = live.of(item), _size(item.body)
            grows = not found or _size(found).min < wanted.min
            is_short = value_at(found, "status.availableReplicas", 0) < wanted.min
            if found and shrinks(_size(found), wanted):
                shrinking.append(item)
            elif is_short and (grows or map_at(found, "metadata.annotations").get(TAKES_OVER) == mark):
                filling.append(item)
        if shrinking and filling:
            moves.append(Move(shrinking, filling, mark))
    return moves


def _size(deployment: Json) -> Size:
    return size_of(deployment["spec"], map_at(deployment, "metadata.annotations"))
