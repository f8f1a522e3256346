"""Removes what a cluster's workloads have made in the cloud, while the controllers that made it still run."""

import time
from collections.abc import Sequence

from gpufleet.capi.args import VolumesOnDestroy
from gpufleet.management.client.kubernetes_api import KubernetesApi
from gpufleet.management.client.snapshot import is_deleted
from gpufleet.values.trees import Json, list_at, map_at, value_at
from gpufleet.values.wording import first_few, listing

_QUOTA = "gpufleet-teardown"
_PAUSE_SECONDS = 2
_MOST_NAMED = 10
SAY_WHAT_TO_DO = "set `onDestroy: {volumes: keep}` or `{volumes: delete}` on the cluster, and run `pulumi up`"


class LeftoversError(Exception):
    """A teardown cannot go on. The message says why, and what to do."""


def would_remove_anything(workload: KubernetesApi, volumes: VolumesOnDestroy | None) -> bool:
    """Whether there is a load balancer, or a disk that is to be deleted."""
    has_disks = volumes is VolumesOnDestroy.DELETE and any(map(_is_a_disk, workload.volumes()))
    return has_disks or any(map(_has_load_balancer, workload.objects("v1", "Service", None) or []))


def remove_leftovers(workload: KubernetesApi, volumes: VolumesOnDestroy | None, seconds: float) -> list[str]:
    """Deletes the load balancers and, if asked, the disks, and waits for that. Returns the disks that are kept."""
    disks = list(filter(_is_a_disk, workload.volumes()))
    if disks and not volumes:
        raise LeftoversError(f"nothing was deleted, since there are disks for {_named(disks)}; {SAY_WHAT_TO_DO}")
    deadline = time.monotonic() + seconds
    while remaining := _delete_what_remains(workload, with_disks=volumes is VolumesOnDestroy.DELETE):
        if time.monotonic() > deadline:
            _allow_new_ones(workload)
            raise LeftoversError(
                f"{_named(remaining)} did not go in {seconds:.0f} s, so the cluster was not deleted; see their events. "
                "To give one up, remove its finalizers, and delete what it made in the cloud yourself"
            )
        time.sleep(_PAUSE_SECONDS)
    return [
        str(value_at(disk, "spec.csi.volumeHandle", disk["metadata"]["name"]))
        for disk in disks
        if _stays(disk, volumes)
    ]


def _delete_what_remains(workload: KubernetesApi, *, with_disks: bool) -> list[Json]:
    """Makes one pass, and returns the Services and volumes that have yet to go."""
    services = [each for each in workload.objects("v1", "Service", None) or [] if _has_load_balancer(each)]
    disks = [each for each in workload.volumes() if with_disks and _is_a_disk(each) and _goes_with_its_claim(each)]
    claimed = {(value_at(disk, "spec.claimRef.namespace"), value_at(disk, "spec.claimRef.name")) for disk in disks}
    claims = [each for each in workload.objects("v1", "PersistentVolumeClaim", None) or [] if _key(each) in claimed]
    pods = [pod for pod in workload.objects("v1", "Pod", None) or [] if claimed & _claims_of(pod)] if claims else []
    doomed = [item for item in (*services, *claims, *pods) if not is_deleted(item)]
    for namespace in {item["metadata"]["namespace"] for item in doomed}:
        _forbid_new_ones(workload, namespace, with_claims=with_disks)
    for item in doomed:
        workload.delete_core(item)
    return [*services, *disks]


def _forbid_new_ones(workload: KubernetesApi, namespace: str, *, with_claims: bool) -> None:
    """A StatefulSet or a GitOps controller would otherwise make each of them again."""
    if any(quota["metadata"]["name"] == _QUOTA for quota in workload.objects("v1", "ResourceQuota", namespace) or []):
        return
    limits = {"services.loadbalancers": "0", **({"persistentvolumeclaims": "0"} if with_claims else {})}
    metadata = {"name": _QUOTA, "namespace": namespace}
    workload.create_core({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": limits}})


def _allow_new_ones(workload: KubernetesApi) -> None:
    for quota in workload.objects("v1", "ResourceQuota", None) or []:
        if quota["metadata"]["name"] == _QUOTA:
            workload.delete_core(quota)


def _has_load_balancer(service: Json) -> bool:
    return bool(service["spec"].get("type") == "LoadBalancer")


def _is_a_disk(volume: Json) -> bool:
    """An NFS share or a node's folder that someone merely declared is not the cluster's to keep or delete."""
    is_provisioned = "pv.kubernetes.io/provisioned-by" in map_at(volume, "metadata.annotations")
    return is_provisioned or "csi" in volume["spec"] or "gcePersistentDisk" in volume["spec"]


def _goes_with_its_claim(volume: Json) -> bool:
    return volume["spec"].get("persistentVolumeReclaimPolicy") == "Delete" and "claimRef" in volume["spec"]


def _stays(volume: Json, volumes: VolumesOnDestroy | None) -> bool:
    return volumes is VolumesOnDestroy.KEEP or not _goes_with_its_claim(volume)


def _claims_of(pod: Json) -> set[tuple[str, str]]:
    """Returns the claims that a Pod keeps from going. One that has no node keeps none."""
    namespace, name = _key(pod)
    claims = set()
    for volume in list_at(pod, "spec.volumes") if "nodeName" in pod["spec"] else ():
        own = f"{name}-{volume['name']}" if "ephemeral" in volume else None
        claims.add((namespace, value_at(volume, "persistentVolumeClaim.claimName", own)))
    return claims


def _key(item: Json) -> tuple[str, str]:
    return item["metadata"]["namespace"], item["metadata"]["name"]


def _named(items: Sequence[Json]) -> str:
    """Names a volume by its claim, if it has one."""
    known_by = [map_at(item, "spec.claimRef") or item["metadata"] for item in items]
    names = ["/".join(filter(None, [each.get("namespace"), each["name"]])) for each in known_by]
    return listing(first_few(names, _MOST_NAMED), "and")
