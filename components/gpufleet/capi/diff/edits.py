"""The rules about an edit to a cluster, written once over what it was before and what it will be.

`diff` takes the earlier side from a stack file, and a Pulumi run from the management cluster.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from gpufleet.capi.diff.machine_sets import deployments_by_pool
from gpufleet.capi.identity import check_identity
from gpufleet.capi.labels import POOL_LABEL
from gpufleet.capi.objects import Find, Manifests, by_kind_and_name
from gpufleet.checks.names import Version, version_in
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.values.trees import Json, list_at, map_at, value_at
from gpufleet.values.wording import listing, suggestion


@dataclass(frozen=True)
class Before:
    record: Mapping[str, str]
    """The data of the identity record."""
    objects: Sequence[Json]
    """The cluster's objects, with only the fields that gpufleet set."""
    versions: Collection[Version]
    """Those of the control plane's nodes."""
    find: Find
    is_live: bool
    """False if this is only what a file says, which may never have come to run."""

    @classmethod
    def declared_by(cls, manifests: Manifests) -> "Before":
        index = by_kind_and_name(manifests.bodies)

        def find(kind: str, name: str, *, in_any_namespace: bool = False) -> Json | None:
            return index.get((kind, name))

        return cls(
            manifests.identity.body["data"], manifests.bodies, versions_in(manifests.bodies), find, is_live=False
        )


def check_edit(before: Before, after: Manifests, at: At) -> None:
    record = {key: value for key, value in after.identity.body["data"].items() if isinstance(value, str)}
    check_identity(before.record, record, at)
    # The record holds what our keys say, and a patch can change the same settings. Deleting the record lifts both.
    if before.record:
        check_identity(_fixed(before.objects, after), _fixed(after.bodies, after), at)
    for version in versions_in(after.bodies) if before.versions else ():
        _check_version(before, version, at.kubernetes_version)
    _check_renames(before, after, at)
    after.check_edit(before.find, at)


def versions_in(objects: Sequence[Json]) -> list[Version]:
    """The version that a control plane, or a Cluster's topology, is told to have."""
    paths = {"KubeadmControlPlane": "spec.version", "Cluster": "spec.topology.version"}
    written = (value_at(each, paths[each["kind"]]) for each in objects if each["kind"] in paths)
    return list(filter(None, (version_in(text) for text in written if isinstance(text, str))))


def _fixed(objects: Sequence[Json], manifests: Manifests) -> dict[str, str]:
    found: Json = {}
    for each in objects:
        found |= manifests.settings.infrastructure.fixed_in(each)
        if each["kind"] == "Cluster":
            network = map_at(each, "spec.clusterNetwork")
            found["serviceDomain"] = network.get("serviceDomain")
            for key, part in ("podCidr", "pods"), ("serviceCidr", "services"):
                found[key] = ", ".join(
                    block for block in list_at(network, f"{part}.cidrBlocks") if isinstance(block, str)
                )
    return {key: value for key, value in found.items() if isinstance(value, str)}


def _check_version(before: Before, new: Version, at: At) -> None:
    oldest, newest = min(before.versions), max(before.versions)
    if new.minor > oldest.minor + 1:
        at.error(
            Rule.VERSION,
            f"Cluster API cannot update Kubernetes version from {oldest} to {new}, which skips a minor version; "
            f"upgrade to 1.{oldest.minor + 1} first",
        )
    elif (new.minor, new.patch) < (newest.minor, newest.patch):
        fix = (
            f"a node of the control plane runs it, so keep {newest} or later"
            if before.is_live
            else f"keep {newest} or later. The exception is the revert of an upgrade that replaced no machine, "
            "which only `pulumi preview` can see, and allows"
        )
        at.error(Rule.VERSION, f"Kubernetes cannot go back from {newest} to {new}; {fix}")


def _check_renames(before: Before, after: Manifests, at: At) -> None:
    """Refuses to replace a renamed pool merely because `renamedFrom` was dropped, or has the wrong name."""
    first_names = dict(_first_names(after.settings.name, before.objects))
    kept = {pool.first_name for pool in after.pools}
    for pool in after.pools:
        had = first_names.get(pool.first_name) or first_names.get(pool.name)
        if pool.first_name in first_names.values():
            continue
        if had and had not in kept:
            at.move_to(pool.place).renamed_from.error(
                Rule.RENAME,
                f"this pool's nodes would all be replaced, since its objects are named after {had}; "
                f"write `renamedFrom: {had}`. To replace them, give the pool a new name",
            )
        elif pool.first_name != pool.name and (removed := sorted(set(first_names.values()) - kept)):
            at.move_to(pool.place).renamed_from.error(
                Rule.RENAME,
                f"there is no pool {pool.first_name}, and this edit removes {listing(removed, 'and')}; "
                f"{suggestion(pool.first_name, removed)}",
            )


def _first_names(cluster: str, objects: Sequence[Json]) -> Iterator[tuple[object, str]]:
    """Each pool's name, with the one that its objects have."""
    for first_name, deployments in deployments_by_pool(cluster, objects).items():
        yield map_at(deployments[0], "spec.template.metadata.labels").get(POOL_LABEL), first_name
    for pool in (pool for each in objects for pool in list_at(each, "spec.topology.workers.machineDeployments")):
        yield map_at(pool, "metadata.labels").get(POOL_LABEL), pool["name"]
