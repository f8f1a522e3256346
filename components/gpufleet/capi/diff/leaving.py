"""Keeps what the file has dropped for as long as a Job still runs on it.

Pulumi waits for each deletion, and a Job may outlast any timeout. So a pool or a zone that still runs one is emptied
instead, and a later run deletes it. The GPU Operator stays with it, since the Job would fail without its driver.
"""

from collections.abc import Iterator
from dataclasses import replace

from gpufleet.capi import gpu_operator
from gpufleet.capi.baseline import Baseline
from gpufleet.capi.diff.machine_sets import first_name_of, zone_of
from gpufleet.capi.diff.plugin_configs import config_named_by, with_earlier_configs
from gpufleet.capi.node_sets import CONTROL_PLANE, key_of_pool
from gpufleet.capi.objects import FORCE, KubeObject, Manifests, by_kind_and_name
from gpufleet.capi.scaling import MAX_SIZE, MIN_SIZE
from gpufleet.values.trees import merged


def keep_while_jobs_run(cluster: Manifests, baseline: Baseline) -> Manifests:
    """Returns the cluster with what its leaving nodes need, if any of them holds a Job's Pod."""
    if not (busy := _busy_leaving_sets(cluster, baseline)):
        return cluster
    notices = [
        f"{key} is no longer in the file, and runs a Job. Each of its nodes goes once it is free; "
        "run `pulumi up` after the last, to remove what is left"
        for key in busy
    ]
    objects = [*cluster.objects, *_emptied_deployments(cluster, baseline, busy), *_dropped_operator(cluster, baseline)]
    cluster = replace(cluster, objects=objects, notices=[*cluster.notices, *notices])
    return with_earlier_configs(cluster, baseline, _plugin_configs(cluster, baseline, busy), overrides=False)


def _busy_leaving_sets(cluster: Manifests, baseline: Baseline) -> list[str]:
    """Returns the keys of the live sets of nodes that the file has dropped, and that hold a Job's Pod."""
    wanted = {node_set.key for node_set in cluster.node_sets.declared_in(cluster)} | {CONTROL_PLANE}
    return [
        key
        for key, nodes in baseline.nodes.items()
        if key not in wanted and any(node.waits_for_jobs and baseline.may_run_a_job(node) for node in nodes)
    ]


def _plugin_configs(cluster: Manifests, baseline: Baseline, keys: list[str]) -> set[str]:
    """Returns the names of the device plugin's configs that these sets' nodes were given."""
    leaving = [each for each in cluster.node_sets.found_in(cluster.settings.name, baseline.objects) if each.key in keys]
    return {config_named_by({"spec": node_set.spec.get("bootstrap", {})}) or "" for node_set in leaving} - {""}


def _emptied_deployments(cluster: Manifests, baseline: Baseline, keys: list[str]) -> Iterator[KubeObject]:
    settings = cluster.settings
    no_nodes = {"metadata": {"annotations": {MIN_SIZE: None, MAX_SIZE: None, FORCE: "true"}}, "spec": {"replicas": 0}}
    for live in baseline.objects:
        if live["kind"] == "MachineDeployment" and key_of_pool(live["metadata"]["name"]) in keys:
            logical_name = f"{settings.entry}/{first_name_of(settings.name, live)}/{zone_of(live)}"
            yield KubeObject(logical_name, merged(live, no_nodes), after=(cluster.cluster,))


def _dropped_operator(cluster: Manifests, baseline: Baseline) -> Iterator[KubeObject]:
    name = f"{cluster.settings.name}-{gpu_operator.CHART}"
    live = by_kind_and_name(baseline.objects).get(("HelmChartProxy", name))
    if live and name not in cluster.names_of("HelmChartProxy"):
        yield KubeObject(f"{cluster.settings.entry}/{gpu_operator.CHART}", live)
