"""What a cluster is on either cloud, apart from its infrastructure."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gpufleet.capi.args import ClusterArgs
from gpufleet.capi.networks import ClusterNetwork
from gpufleet.capi.patches import Patch, resolve_patches
from gpufleet.inputs.names import Version, check_name, parse_version
from gpufleet.inputs.problems import At
from gpufleet.inputs.trees import Json, merged

# The workload versions of Cluster API v1.12 to v1.14.
OLDEST_MINOR, NEWEST_MINOR = 29, 36
_WEEK = 7 * 24 * 3600


@dataclass(frozen=True)
class ClusterSettings:
    entry: str
    """The component's name, which logical names start with."""
    name: str
    namespace: str
    version: Version | None
    network: ClusterNetwork
    protected: bool
    wait: bool
    create_timeout_seconds: int
    delete_timeout_seconds: int
    patches: tuple[Patch, ...]
    at: At


def resolve_settings(
    entry: str, args: ClusterArgs, at: At, *, network: ClusterNetwork, longest_name: int
) -> ClusterSettings:
    if "cluster_name" in args and not re.fullmatch(r"[\w.-]{1,100}", entry):
        at.error("name", "Pulumi's resource names are built on this; use letters, digits, '.', '-' and '_'")
    name_at = at.cluster_name if "cluster_name" in args else at
    why = ", since the names of machines and cloud resources are built on it; set a shorter `clusterName`"
    return ClusterSettings(
        entry=entry,
        name=check_name(args.get("cluster_name", entry), name_at, longest=longest_name, why=why),
        namespace=check_name(args.get("namespace", "default"), at.namespace, longest=63, letter_first=False),
        version=_supported_version(args["kubernetes_version"], at.kubernetes_version),
        network=network,
        protected=args.get("deletion_protection", True),
        wait=args.get("wait", True),
        create_timeout_seconds=at.create_timeout_seconds.within(args.get("create_timeout_seconds", 3600), 1, _WEEK),
        delete_timeout_seconds=at.delete_timeout_seconds.within(args.get("delete_timeout_seconds", 3600), 1, _WEEK),
        patches=resolve_patches(args.get("patches", []), at.patches),
        at=at,
    )


def with_machine_defaults(cluster: Mapping[str, Any], own: Mapping[str, Any], at: At, own_at: At) -> tuple[Any, At]:
    """A pool's arguments over the cluster's `machineDefaults`, and a cursor that knows which came from where."""
    defaults = cluster.get("machine_defaults", {})
    inherited = merged(defaults, {key: value for key, value in own.items() if key in defaults})
    return {**own, **inherited}, own_at.inheriting(own, defaults, at.machine_defaults)


def control_plane_args(cluster: Mapping[str, Any], at: At) -> tuple[Any, At]:
    """Like a pool's, but it takes no GPU, its zones must not follow the pools', and etcd needs an odd count."""
    defaults = {key: value for key, value in cluster.get("machine_defaults", {}).items() if key not in ("gpu", "zones")}
    own: Json = {"replicas": 1, **cluster.get("control_plane", {})}
    if own.pop("gpu", None):
        at.control_plane.gpu.error("control-plane", "no workload runs on a control plane; move the GPU to a pool")
    if own["replicas"] not in (1, 3, 5, 7, 9):
        at.control_plane.replicas.error(
            "control-plane", f"etcd needs a small, odd number of members, not {own['replicas']}; use 1, 3, 5 or 7"
        )
    return with_machine_defaults({"machine_defaults": defaults}, own, at, at.control_plane)


def _supported_version(text: str, at: At) -> Version | None:
    version = parse_version(text, at)
    if version and version.minor < OLDEST_MINOR:
        at.error("version", f"Cluster API cannot run {version}; use 1.{OLDEST_MINOR} to 1.{NEWEST_MINOR}")
    elif version and version.minor > NEWEST_MINOR:
        at.warn("version", f"{version} is newer than 1.{NEWEST_MINOR}; check that Cluster API supports it")
    return version
