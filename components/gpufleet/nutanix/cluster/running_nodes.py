"""Keeps an edit from the running nodes of a topology, where Cluster API or CAREN would carry it out at once."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from gpufleet.capi.baseline import Baseline
from gpufleet.capi.diff.drivers import replaced_driver, with_held_driver
from gpufleet.capi.diff.plugin_configs import keep_configs, with_earlier_configs
from gpufleet.capi.node_sets import key_of_pool
from gpufleet.capi.node_settings import (
    follows_machine,
    is_stewarded,
    settings_of,
    taint_settings,
    with_removals,
    with_settings,
    with_taints_of,
)
from gpufleet.capi.objects import KeptBack, Manifests, by_kind_and_name
from gpufleet.capi.plain_objects import changed_fields
from gpufleet.capi.pool import HINT, Pool
from gpufleet.capi.scaling import MAX_SIZE, size_of
from gpufleet.checks.names import version_in
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.machines.vm_names import VmNames
from gpufleet.nutanix.cluster.edits import worker_config_of
from gpufleet.nutanix.cluster.label_rules import LABEL_RULES, PoolLabels, from_config_map, to_manifest
from gpufleet.nutanix.cluster.topology import POOLS, in_every_machine, rolling_config, with_worker_config
from gpufleet.nvidia.pool_drivers import DRIVER_LABEL
from gpufleet.nvidia.sharing import PLUGIN_CONFIG_LABEL
from gpufleet.values.trees import Json, item_at, map_at, value_at, with_item
from gpufleet.values.wording import counted, listing

_OF_THE_MACHINE = (("class",), ("failureDomain",), ("rollout", "after"), ("variables",))
_GPU_HINTS = [("metadata", "annotations", f"{HINT}/{name}") for name in ("gpu-count", "gpu-type")]


def keep_running(cluster: Manifests, baseline: Baseline, at: At) -> Manifests:
    """Returns the cluster with its held pools as they were, and with no edit that would harm a running node."""
    if not (earlier := by_kind_and_name(baseline.objects).get(("Cluster", cluster.settings.name))):
        return cluster
    body, notices = cluster.cluster.body, list(cluster.notices)
    held = []
    for pool in cluster.pools:
        path = (*POOLS, pool.first_name)
        entry, was = item_at(body, path), item_at(earlier, path)
        if not entry or not was:
            continue
        config, old_config = worker_config_of(body, entry), worker_config_of(earlier, was)
        if pool.held:
            entry = _as_held(entry, was, config, old_config)
            held.append(pool)
        elif is_stewarded(entry) and not _differences(rolling_config(old_config), rolling_config(config), cluster):
            entry = _with_old_taints(entry, config, old_config)
        if is_stewarded(entry):
            settings = with_removals(settings_of(entry), settings_of(was))
            entry = with_settings(entry, with_removals(settings, {"taints": taint_settings(old_config.get("taints"))}))
        if (size := _size_above_maximum(entry, was, baseline)) is not None:
            entry = with_item(entry, ("metadata", "annotations", MAX_SIZE), str(size))
            notices.append(
                f"{cluster.settings.entry}/{pool.name} keeps a maximum of {size}, which is its size, since CAREN would "
                "cut it down at once. Run `pulumi up` again once the autoscaler has removed the nodes that are idle"
            )
        body = with_item(body, path, entry)
    _refuse_shared_edits(earlier, cluster, held, at)
    _refuse_overlapping_upgrades(earlier, body, baseline, at)
    cluster = replace(cluster.with_bodies({cluster.cluster: body}), notices=notices)
    return _keep_labels(cluster, baseline, held)


def _as_held(entry: Json, was: Json, config: Json, old_config: Json) -> Json:
    """Returns a pool with the machine that it had. Cluster API's own annotation defers only a new version."""
    for path in _OF_THE_MACHINE:
        entry = with_item(entry, path, item_at(was, path))
    if config != old_config:
        entry = with_worker_config(entry, old_config)
    for hint in _GPU_HINTS:
        if item_at(entry, hint) and item_at(was, hint):
            entry = with_item(entry, hint, item_at(was, hint))
    return entry


def _with_old_taints(entry: Json, config: Json, old_config: Json) -> Json:
    """Leaves a pool's taints to the steward, since CAREN would replace the nodes for a new one."""
    taints = with_taints_of(old_config.get("taints"), config.get("taints"))
    return entry if taints == config.get("taints") else with_worker_config(entry, with_item(config, ["taints"], taints))


def _size_above_maximum(entry: Json, earlier: Json, baseline: Baseline) -> int | None:
    """Returns the number of an autoscaled pool's nodes, if the edit lowers its maximum below that."""
    old, new = (size_of(side, map_at(side, "metadata.annotations")) for side in (earlier, entry))
    nodes = sum(not node.is_deleted for node in baseline.nodes.get(key_of_pool(entry["name"]), ()))
    # A rollout's extra nodes are no part of the pool's size.
    size = min(nodes, old.max)
    return size if new.autoscaled and new.max < size else None


def _refuse_shared_edits(earlier: Json, cluster: Manifests, held: Sequence[Pool], at: At) -> None:
    """CAREN has one value of these settings for every machine, so a held pool cannot keep its own."""
    old, new = (in_every_machine(side) | {"version": None} for side in (earlier, cluster.cluster.body))
    fields = _differences(old, new, cluster) if held else []
    for pool in held if fields else ():
        at.move_to(pool.place).hold_upgrade.error(
            Rule.HOLD,
            f"CAREN would replace this pool's nodes too for the change to {listing(fields, 'and')}, which every "
            "machine shares; put that back, or lift the hold",
        )


def _refuse_overlapping_upgrades(earlier: Json, wanted: Json, baseline: Baseline, at: At) -> None:
    """Cluster API's webhook would refuse this too, without saying that the cause is a Job."""
    was, now = (version_in(str(value_at(side, "spec.topology.version"))) for side in (earlier, wanted))
    if not (was and now and was < now):
        return
    for node in itertools.chain(*baseline.nodes.values()):
        if node.is_deleted and node.waits_for_jobs and version_in(node.version or "") != was:
            at.kubernetes_version.error(
                Rule.VERSION,
                f"{node.name} still runs {node.version}, and Cluster API takes no further version until it has gone; "
                f"wait for its Jobs, or end them with `gpufleet replace --now {node.name}`",
            )


def _differences(old: Json, new: Json, cluster: Manifests) -> list[str]:
    return changed_fields(
        old, new, cluster.settings.infrastructure.filled, cluster.settings.infrastructure.often_written
    )


def _keep_labels(cluster: Manifests, baseline: Baseline, held: Sequence[Pool]) -> Manifests:
    """Keeps the labels that follow a machine: on every node that exists, and for the new nodes of a held pool."""
    key = "ConfigMap", f"{cluster.settings.name}-{LABEL_RULES}"
    if not (item := next((item for item in cluster.objects if (item.kind, item.name) == key), None)):
        return cluster
    earlier, wanted = from_config_map(by_kind_and_name(baseline.objects).get(key)), from_config_map(item.body)
    driver, kept_back = replaced_driver(cluster, baseline), list(cluster.kept_back)
    for pool in held:
        wanted[pool.first_name] = _held_labels(pool, earlier, wanted, driver if pool.gpus else None, cluster)
    for name in sorted(earlier.keys() | wanted.keys()):
        # A pool with no rule has no labels.
        pattern = (wanted.get(name) or earlier[name]).node_names
        was, now = (side.get(name, PoolLabels(pattern, {})) for side in (earlier, wanted))
        nodes = [node.node_name or node.name for node in baseline.nodes.get(key_of_pool(name), ())]
        pinned = was.pinned
        if was.following() != now.following():
            pinned = {node: was.following(node) for node in nodes if was.following(node) != now.following()}
        wanted[name] = replace(now, pinned=pinned)
        kept_back += _nodes_with_earlier_labels(f"{cluster.settings.entry}/{name}", wanted[name], nodes)
    cluster = replace(cluster, kept_back=kept_back)
    cluster = cluster.with_bodies(
        {item: with_item(item.body, ("data", "manifest.yaml"), to_manifest(dict(sorted(wanted.items()))))}
    )
    of_held = {wanted[pool.first_name].labels.get(PLUGIN_CONFIG_LABEL, "") for pool in held}
    of_pinned = [own.get(PLUGIN_CONFIG_LABEL) for pool in wanted.values() for own in pool.pinned.values()]
    return keep_configs(with_earlier_configs(cluster, baseline, of_held - {""}, overrides=True), baseline, of_pinned)


def _nodes_with_earlier_labels(name: str, pool: PoolLabels, nodes: Sequence[str]) -> list[KeptBack]:
    """Names the pinned nodes that lack an edit, since not every edit to such a label makes CAREN roll the pool."""
    labels: set[str] = set()
    behind = []
    for node in nodes:
        if differing := {key for key, _ in pool.following(node).items() ^ pool.following().items()} - {DRIVER_LABEL}:
            labels |= differing
            behind.append(node)
    if not behind:
        return []
    problem = f"{counted(len(behind), 'node')} cannot take the new {listing(sorted(labels), 'and')} while Pods run"
    return [
        KeptBack(name, problem, f"unless a rollout does so, replace each, such as with: gpufleet replace {behind[0]}")
    ]


def _held_labels(
    pool: Pool, earlier: dict[str, PoolLabels], wanted: dict[str, PoolLabels], driver: str | None, cluster: Manifests
) -> PoolLabels:
    names = VmNames.suffixed(f"{cluster.settings.name}-{pool.first_name}", times=3)
    none = PoolLabels(f"^{names.pattern}$", {})
    was, now = earlier.get(pool.first_name, none), wanted.get(pool.first_name, none)
    labels = {key: value for key, value in now.labels.items() if not follows_machine(key)} | dict(was.following())
    return replace(now, labels=dict(sorted(with_held_driver(labels, was.labels, driver).items())))
