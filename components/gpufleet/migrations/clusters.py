"""Brings a live cluster that an earlier release made to today's format, in memory. The run then stores the result."""

from dataclasses import replace

from gpufleet.capi.baseline import Baseline
from gpufleet.capi.objects import Manifests
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.management.client.snapshot import subject
from gpufleet.management.status.drift import describe, edited_by_hand
from gpufleet.migrations.addons import keep_one_driver, remove_carens_autoscaler
from gpufleet.migrations.node_sets import mark_node_sets, refuse_later_formats


def migrate(rendered: Manifests, resolved: Manifests, baseline: Baseline, at: At) -> tuple[Manifests, Baseline]:
    """Returns the cluster and its baseline, as the code that knows only today's format can take them.

    `resolved` is `rendered` with each Output's value in its place.
    """
    refuse_later_formats(baseline, at)
    marked, notices = mark_node_sets(rendered, resolved, baseline, at)
    if marked.marks != baseline.marks:
        _refuse_edits_by_hand(rendered, baseline, at)
    cluster = replace(rendered, notices=[*rendered.notices, *notices])
    return remove_carens_autoscaler(keep_one_driver(cluster, baseline), baseline), marked


def _refuse_edits_by_hand(rendered: Manifests, baseline: Baseline, at: At) -> None:
    """Storing a mark updates its object, which would undo an edit by hand, such as a pool's larger size."""
    for item in rendered.objects:
        live = baseline.find(item.kind, item.name) if isinstance(item.name, str) else None
        if live and (edits := edited_by_hand(item.body, live)):
            at.error(
                Rule.UPGRADE,
                f"{subject(live)} was edited by hand, and its {describe(edits)}. The first run of a new gpufleet would "
                "undo that, which could remove nodes; write the live value in the file, or put it back with kubectl",
            )
