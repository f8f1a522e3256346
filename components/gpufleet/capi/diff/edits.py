"""The rules about an edit to a cluster, written once over what it was before and what it will be.

`diff` takes the earlier side from a stack file, and a Pulumi run from the management cluster.
"""

from collections.abc import Iterator, Sequence

from gpufleet.capi.baseline import Baseline
from gpufleet.capi.diff.declared import versions_in
from gpufleet.capi.diff.disruptions import check_disruptions
from gpufleet.capi.diff.machine_sets import deployments_by_pool
from gpufleet.capi.identity import check_identity
from gpufleet.capi.labels import POOL_LABEL
from gpufleet.capi.objects import Manifests
from gpufleet.checks.names import Version, version_in
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.values.trees import Json, list_at, map_at, value_at
from gpufleet.values.wording import listing, suggestion

_MOST_MINORS_BEHIND = 3


def check_edit(before: Baseline, after: Manifests, at: At) -> None:
    """Refuses an edit that a live cluster cannot take. `after` is the effective cluster."""
    record = {key: value for key, value in after.identity.body["data"].items() if isinstance(value, str)}
    check_identity(before.record, record, at)
    # The record holds what our keys say, and a patch can change the same settings. Deleting the record lifts both.
    if before.record:
        check_identity(_fixed(before.objects, after), _fixed(after.bodies, after), at)
    for version in versions_in(after.bodies) if before.versions else ():
        _check_version(before, version, at.kubernetes_version)
    check_version_skew(after, at)
    _check_nodes_left_behind(before, after, at)
    _check_renames(before, after, at)
    check_disruptions(before, after, at)
    after.check_edit(after, before.find, at)


def check_version_skew(cluster: Manifests, at: At) -> None:
    """Refuses a held pool whose kubelets Kubernetes does not support under the control plane's version."""
    plane = cluster.settings.version
    deployments = deployments_by_pool(cluster.settings.name, cluster.bodies)
    for pool in cluster.pools:
        for deployment in deployments.get(pool.first_name, []):
            version = version_in(str(value_at(deployment, "spec.template.spec.version")))
            if not (pool.held and plane and version):
                continue
            if version.minor > plane.minor:
                at.move_to(pool.place).hold_upgrade.error(
                    Rule.VERSION,
                    f"this holds the pool on {version}, and no kubelet may be newer than the control plane's {plane}; "
                    "raise `kubernetesVersion`, or lift the hold",
                )
            elif plane.minor - version.minor > _MOST_MINORS_BEHIND:
                at.move_to(pool.place).hold_upgrade.error(
                    Rule.HOLD,
                    f"this holds the pool on {version}, more than {_MOST_MINORS_BEHIND} minor versions behind {plane}, "
                    "which Kubernetes does not support; lift the hold before you upgrade",
                )


def _check_nodes_left_behind(before: Baseline, after: Manifests, at: At) -> None:
    """Refuses an upgrade that would leave a node, which still waits for its Job, too far behind the control plane."""
    plane = after.settings.version
    if not plane or not before.versions or plane.minor <= max(before.versions).minor:
        return
    leaving = [node for nodes in before.nodes.values() for node in nodes if node.is_deleted and node.waits_for_jobs]
    for node in leaving:
        if (version := version_in(node.version or "")) and plane.minor - version.minor > _MOST_MINORS_BEHIND:
            at.kubernetes_version.error(
                Rule.VERSION,
                f"{node.name} still runs {version}, more than {_MOST_MINORS_BEHIND} minor versions behind {plane}; "
                f"wait for its Jobs, or end them with `gpufleet replace --now {node.name}`",
            )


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


def _check_version(before: Baseline, new: Version, at: At) -> None:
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


def _check_renames(before: Baseline, after: Manifests, at: At) -> None:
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
