"""Computes what a run will apply. Cost, the budget, quota, the edit rules, `diff`, `status` and apply all read this."""

from collections.abc import Callable
from dataclasses import replace

from gpufleet.capi.baseline import Baseline
from gpufleet.capi.diff.adopted import with_inline_secrets, with_server_set_fields
from gpufleet.capi.diff.drivers import keep_drivers
from gpufleet.capi.diff.keeping import keep_back
from gpufleet.capi.diff.leaving import keep_while_jobs_run
from gpufleet.capi.objects import Deletion, Manifests
from gpufleet.checks.report import At
from gpufleet.values.outputs import as_secret


def effective(
    rendered: Manifests,
    baseline: Baseline,
    at: At,
    *,
    resolved: Manifests | None = None,
    wrap_secret: Callable[[str], object] = as_secret,
) -> Manifests:
    """Returns the cluster that the file gives, in view of what it was before. It reads and changes nothing else.

    It differs from what was rendered in these ways:

    1. Running nodes go without the changes of gpufleet's own that would replace them.
    2. An adopted cluster's secrets are filled in from its live objects, through `wrap_secret`.
    3. Held pools stay as they were, and running nodes keep their driver and the way that their GPUs are split.
    4. Adopted objects keep the fields that the server gave them.
    5. A pool that the file has dropped stays, empty, while a Job runs on it.

    A stack file knows nothing of what runs, so against one only the third applies. `resolved` is `rendered` with each
    Output's value in its place, and is needed only if a set has Outputs and something is kept back from it.
    """
    if not baseline.is_live:
        return _keep_running(rendered, baseline, at)
    cluster = keep_back(rendered, resolved or rendered, baseline)
    if cluster.settings.is_adopted:
        cluster = with_inline_secrets(cluster, baseline, at, wrap_secret)
    cluster = _keep_running(cluster, baseline, at)
    cluster = with_server_set_fields(_with_kept_templates_updated(cluster, baseline), baseline)
    cluster = keep_while_jobs_run(cluster, baseline)
    return replace(cluster, is_new=not baseline.find("Cluster", cluster.settings.name))


def _keep_running(cluster: Manifests, baseline: Baseline, at: At) -> Manifests:
    return keep_drivers(cluster.node_sets.keep_running(cluster, baseline, at), baseline, at)


def _with_kept_templates_updated(cluster: Manifests, baseline: Baseline) -> Manifests:
    """Makes sure that the templates which keep their names get their new content, even in a held pool.

    A machine template cannot be updated, so one that lacks an urgent fix is deleted first, and then made again.
    """
    kept = [mark.kept for mark in baseline.marks.values() if mark.kept]
    closed = {
        spec.templates.get("machine"): [each for each in spec.leaks if each.is_closed_for_new_nodes] for spec in kept
    }
    names = {name for spec in kept for name in spec.templates.values()}
    changed = {}
    for item in cluster.objects:
        if not (item.is_template and isinstance(item.name, str) and item.name in names):
            continue
        live = baseline.find(item.kind, item.name)
        is_machine = item.kind == cluster.settings.infrastructure.template_kind
        is_leaky = live and is_machine and any(leak.is_in(live["spec"]) for leak in closed.get(item.name, ()))
        changed[item] = replace(item, frozen=(), deletes_first=Deletion.of(live) if live and is_leaky else None)
    return cluster.with_objects(changed)
