"""Refuses the edits that would end running Pods with no drain, or take a protected cluster's nodes away unasked."""

import itertools
from collections import Counter
from collections.abc import Iterator

from gpufleet.capi import calico, gpu_operator, own_charts
from gpufleet.capi.addons import values_of
from gpufleet.capi.baseline import Baseline
from gpufleet.capi.diff.addon_sets import RELEASE_LOCATION
from gpufleet.capi.objects import Manifests, by_kind_and_name
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.nvidia.facts import chart_needed_for
from gpufleet.values.outputs import is_output
from gpufleet.values.trees import Json, value_at
from gpufleet.values.wording import counted, listing

_EMPTY_FIRST = "or first give the pools `replicas: 0`, and run `pulumi up`"


def check_disruptions(before: Baseline, after: Manifests, at: At) -> None:
    """Reports each such edit. `after` is the effective cluster."""
    if after.settings.protected:
        _check_removed_pools(before, after, at)
    if not (running := _nodes_by_pool(before, after, with_leaving=True)):
        return
    has_gpu_nodes = any(pool.gpus and pool.first_name in running for pool in after.pools)
    # The file no longer says whether a pool that is leaving has GPUs, so any Job on one counts.
    has_gpu_nodes |= _has_job_on_a_removed_pool(before, after)
    wanted = by_kind_and_name(after.bodies)
    for key, was in by_kind_and_name(before.objects).items():
        role = key[1].removeprefix(f"{after.settings.name}-")
        if key[0] != "HelmChartProxy" or (role == gpu_operator.CHART and not has_gpu_nodes):
            continue
        for message in _harm_to_running_pods(role, was, wanted.get(key), is_retained=after.settings.is_retained):
            after.settings.waivers.doubt(_place_of(role, at), Rule.DISRUPTION, message)


def _nodes_by_pool(before: Baseline, after: Manifests, *, with_leaving: bool) -> dict[str, int]:
    """Returns the number of nodes of each pool that has any, by its first name. A file tells only the fewest."""
    counts: Counter[str] = Counter()
    if not before.is_live:
        for machines in after.machine_sets_in(after, before.objects):
            if machines.key:
                counts[machines.key.removeprefix("pool ")] = machines.size.min
    for node_set in after.node_sets.found_in(after.settings.name, before.objects):
        for node in before.nodes.get(node_set.key, ()):
            if node_set.pool and (with_leaving or not node.is_deleted):
                counts[node_set.pool] += 1
    return {name: count for name, count in counts.items() if count}


def _has_job_on_a_removed_pool(before: Baseline, after: Manifests) -> bool:
    kept = {None, *(pool.first_name for pool in after.pools)}
    live_sets = after.node_sets.found_in(after.settings.name, before.objects)
    staying = {node_set.key for node_set in live_sets if node_set.pool in kept}
    removed = [nodes for key, nodes in before.nodes.items() if key not in staying]
    return any(node.waits_for_jobs and before.may_run_a_job(node) for node in itertools.chain(*removed))


def _check_removed_pools(before: Baseline, after: Manifests, at: At) -> None:
    kept = {pool.first_name for pool in after.pools}
    for name, count in _nodes_by_pool(before, after, with_leaving=False).items():
        if name not in kept:
            at.pools.error(
                Rule.PROTECTED,
                f"this would delete the pool {name} and its {counted(count, 'node')} from a protected cluster; put it "
                f"back or, if it has a new name, give that `renamedFrom: {name}`. To remove it on purpose, first give "
                "it `replicas: 0` in place of any `autoscaling` or `zoneSizes`, and run `pulumi up`",
            )


def _harm_to_running_pods(role: str, was: Json, now: Json | None, *, is_retained: bool) -> Iterator[str]:
    lost = {calico.ROLE: "every Pod its network", gpu_operator.CHART: "every GPU Pod its driver"}.get(role)
    if not now:
        if lost and not is_retained:
            yield f"uninstalling this would cost {lost}; keep it, {_EMPTY_FIRST}"
        return
    moved = [key for key in RELEASE_LOCATION if _differs(was["spec"].get(key), now["spec"].get(key))]
    if moved:
        harm = f"which would cost {lost}" if lost else "with all that it runs"
        yield (
            f"for a new {listing(moved, 'and')} the Helm add-on provider first uninstalls the release, {harm}; "
            f"put that back, {_EMPTY_FIRST}"
        )
    elif role == gpu_operator.CHART and (restart := _why_drivers_restart(was, now)):
        yield f"{restart}, and end every GPU Pod; put that back, {_EMPTY_FIRST}"


def _differs(was: object, now: object) -> bool:
    return not is_output(now) and (was or None) != (now or None)


def _why_drivers_restart(was: Json, now: Json) -> str | None:
    old, new = values_of(was), values_of(now)
    if not old or not new or not value_at(old, "driver.enabled", True):
        return None
    if not value_at(new, "driver.enabled", True):
        return "without the operator's driver, running nodes would lose theirs at once"
    had_resources, has_resources = (bool(value_at(side, "driver.nvidiaDriverCRD.enabled")) for side in (old, new))
    is_handed_over = has_resources and not chart_needed_for("hands_over_driver_pods", str(now["spec"].get("version")))
    if had_resources != has_resources and not is_handed_over:
        return "this change to driver.nvidiaDriverCRD would restart every node's driver at once"
    return None


def _place_of(role: str, at: At) -> At:
    if role.startswith(own_charts.ROLE):
        return at.addons.charts[role.removeprefix(own_charts.ROLE)]
    return at.addons.gpu_operator if role == gpu_operator.CHART else at.addons.cni
