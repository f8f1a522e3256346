"""Guesses that are the same on any provider."""

import re
from collections.abc import Collection

from gpufleet.capi.labels import Taint, in_domain, is_synced
from gpufleet.capi.scaling import size_of
from gpufleet.importing.draft import Draft, Guess, Keys
from gpufleet.machines.sizes import Size
from gpufleet.nvidia.sharing import GPU_RESOURCE
from gpufleet.values.trees import Json, list_at, map_at, value_at

_LONGEST_POOL = 30


def first_keys(cluster: Json, version: object) -> Json:
    namespace = cluster["metadata"]["namespace"]
    return {
        **({"namespace": namespace} if namespace != "default" else {}),
        "kubernetesVersion": version,
    }


def guess_cluster(draft: Draft, cluster: Json) -> None:
    network = map_at(cluster, "spec.clusterNetwork")
    for key, part in ("podCidr", "pods"), ("serviceCidr", "services"):
        draft.guess(None, key, next(iter(list_at(network, f"{part}.cidrBlocks")), None), f"clusterNetwork.{part}")
    draft.guess(None, "serviceDomain", network.get("serviceDomain"), "clusterNetwork.serviceDomain")
    for key, value in sorted(map_at(cluster, "metadata.labels").items()):
        if not in_domain(key, "cluster.x-k8s.io"):
            draft.guess(None, ("clusterLabels", key), value, f"labels.{key}")


def guess_users(draft: Draft, users: list[object], *fields: str) -> None:
    if logins := [{"name": value_at(each, "name"), "keys": list_at(each, "sshAuthorizedKeys")} for each in users]:
        draft.guesses.append(Guess({("sshUsers",): logins}, fields, is_for_all=True))


def size_in(deployment: Json) -> Size:
    return size_of(deployment["spec"], map_at(deployment, "metadata.annotations"))


def size_keys(size: Size) -> Json:
    if size.autoscaled:
        return {"autoscaling": {"min": size.min, "max": size.max}}
    return {} if size.max == 1 else {"replicas": size.max}


def guess_rollout(draft: Draft, pool: str, strategy: Json, deletion: Json) -> None:
    limits = {key: value for key, value in sorted(map_at(strategy, "rollingUpdate").items()) if isinstance(value, int)}
    # With a surge, no node goes early by default.
    if limits.get("maxSurge") and limits.get("maxUnavailable") == 0:
        del limits["maxUnavailable"]
    if limits:
        keys: Keys = {("pools", pool, "rollout", key): value for key, value in limits.items()}
        draft.guesses.append(Guess(keys, ["rollout.strategy"], pool))
    seconds = deletion.get("nodeDrainTimeoutSeconds")
    draft.guess(pool, "rollout.drainTimeoutSeconds", seconds, "deletion.nodeDrainTimeoutSeconds")


def guess_synced_labels(draft: Draft, pool: str, labels: Json) -> None:
    for key, value in sorted(labels.items()):
        if is_synced(key):
            draft.guess(pool, ("labels", key), value, f"labels.{key}")


def guess_taints(
    draft: Draft, pool: str, written: list[object], field: str, *, has_gpu: bool, by_default: bool
) -> None:
    """`by_default` is whether the pool would get our GPU taint unasked."""
    ours = Taint(GPU_RESOURCE, "present").manifest
    has_ours = has_gpu and ours in written
    taints = [
        {
            key: each[key]
            for key in ("key", "value", "effect")
            if key in each and (key, each[key]) != ("effect", "NoSchedule")
        }
        for each in written
        if isinstance(each, dict) and not (has_ours and each == ours)
    ]
    keys: Json = {"taints": taints} if taints else {}
    if has_gpu and has_ours != by_default:
        keys["gpuTaint"] = has_ours
    if keys:
        draft.guesses.append(Guess({("pools", pool, key): value for key, value in keys.items()}, [field], pool))


def pool_name(deployment: str, cluster: str, taken: Collection[str]) -> str:
    """A short one, which only the stack file and any later zone use."""
    start = (
        re.sub("[^a-z0-9]+", "-", deployment.removeprefix(f"{cluster}-").lower())[-_LONGEST_POOL:].strip("-") or "pool"
    )
    name, number = start, 1
    while name in taken:
        name = f"{start}-{(number := number + 1)}"
    return name
