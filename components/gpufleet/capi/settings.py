"""What a cluster is on any provider, apart from its infrastructure."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpufleet.capi.args import ClusterArgs, VolumesOnDestroy
from gpufleet.capi.infrastructure import Infrastructure
from gpufleet.capi.labels import resolve_cluster_labels
from gpufleet.capi.networks import ClusterNetwork
from gpufleet.capi.patches import Patch, resolve_patches
from gpufleet.capi.ssh_users import SshUser, resolve_ssh_users
from gpufleet.capi.versions import supported_version
from gpufleet.checks.names import Version, check_name
from gpufleet.checks.report import At, Place
from gpufleet.checks.rules import Lifted, Rule
from gpufleet.checks.waivers import Waivers, allowed_rules
from gpufleet.values.trees import Json, map_at, value_at

_WEEK = 7 * 24 * 3600


@dataclass(frozen=True)
class ClusterSettings:
    entry: str
    """The component's name, which logical names start with."""
    name: str
    namespace: str
    labels: Mapping[str, str]
    version: Version | None
    network: ClusterNetwork
    ssh_users: Sequence[SshUser]
    protected: bool
    is_adopted: bool
    is_retained: bool
    wait: bool
    create_timeout_seconds: int
    delete_timeout_seconds: int
    patches: tuple[Patch, ...]
    operator_values: Json
    """The GPU Operator's chart values that the file itself states."""
    infrastructure: Infrastructure
    volumes_on_destroy: VolumesOnDestroy | None
    waivers: Waivers
    """The rules that the cluster's own `allow` lifts."""
    place: Place

    @property
    def options(self) -> Json:
        """By key, what decides how its objects are declared, and is in none of them."""
        return {
            "deletionProtection": self.protected,
            "retainOnDelete": self.is_retained,
            "onDestroy.volumes": self.volumes_on_destroy,
            "wait": self.wait,
            "createTimeoutSeconds": self.create_timeout_seconds,
            "deleteTimeoutSeconds": self.delete_timeout_seconds,
        }


def resolve_settings(
    entry: str, args: ClusterArgs, at: At, *, infrastructure: Infrastructure, network: ClusterNetwork, longest_name: int
) -> ClusterSettings:
    if "cluster_name" in args and not re.fullmatch(r"[\w.-]{1,100}", entry):
        at.error(Rule.NAME, "Pulumi's resource names are built on this; use letters, digits, '.', '-' and '_'")
    name_at = at.cluster_name if "cluster_name" in args else at
    why = ", since the names of machines and cloud resources are built on it; set a shorter `clusterName`"
    if is_retained := args.get("retain_on_delete", False):
        at.retain_on_delete.warn(
            Rule.RETAINED,
            "a pool or add-on that is removed would keep running; after `pulumi up`, remove the cluster or this key",
        )
    return ClusterSettings(
        entry=entry,
        name=check_name(args.get("cluster_name", entry), name_at, longest=longest_name, why=why),
        namespace=check_name(args.get("namespace", "default"), at.namespace, longest=63, letter_first=False),
        labels=resolve_cluster_labels(args.get("cluster_labels", {}), at.cluster_labels),
        version=supported_version(args["kubernetes_version"], infrastructure, at.kubernetes_version),
        network=network,
        ssh_users=resolve_ssh_users(args.get("ssh_users", []), at.ssh_users),
        protected=args.get("deletion_protection", True) and not is_retained,
        is_adopted="adopt" in args,
        is_retained=is_retained,
        wait=args.get("wait", True),
        create_timeout_seconds=at.create_timeout_seconds.within(args.get("create_timeout_seconds", 3600), 1, _WEEK),
        delete_timeout_seconds=at.delete_timeout_seconds.within(args.get("delete_timeout_seconds", 3600), 1, _WEEK),
        patches=resolve_patches(args.get("patches", []), at.patches),
        operator_values=map_at(args, "addons.gpu_operator.values"),
        infrastructure=infrastructure,
        volumes_on_destroy=value_at(args, "on_destroy.volumes"),
        waivers=Waivers(allowed_rules(args.get("allow", []), [Lifted.CLUSTER], at.allow), at.place),
        place=at.place,
    )
