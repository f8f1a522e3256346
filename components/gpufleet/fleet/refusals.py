"""The edits that `pulumi up` would refuse, found from two stack files."""

from gpufleet.capi.diff.declared import baseline_of
from gpufleet.capi.diff.edits import check_edit
from gpufleet.checks.claims import Claim
from gpufleet.checks.report import At, Report
from gpufleet.checks.rules import Rule
from gpufleet.fleet.changes import located_sets
from gpufleet.fleet.check import Fleet
from gpufleet.fleet.collisions import claims_of, users_in

_LIFT_PROTECTION = "or first set `deletionProtection: false` and run `pulumi up`"


def check_edits(old: Fleet, new: Fleet, report: Report) -> None:
    """Reports each edit that a run would refuse. `new` must have its effective clusters."""
    edited = {entry.path: entry for entry in new.entries}
    for before in old.entries:
        at, after = report.root.move_to(before.place), edited.get(before.path)
        if after and before.cluster and after.cluster:
            check_edit(baseline_of(before.cluster), after.cluster, at)
            continue
        if after and after.section.check_edit:
            after.section.check_edit(before, after, at)
        locations = {each.name: each.location for each in located_sets(after, new.config)}
        for protected in (each for each in located_sets(before, old.config) if each.protected):
            if not after:
                at.error(Rule.PROTECTED, f"this would be deleted; put it back under this name, {_LIFT_PROTECTION}")
            elif locations.get(protected.name) != protected.location:
                at.error(Rule.PROTECTED, f"this would be replaced; put it back where it was, {_LIFT_PROTECTION}")
    _check_new_clusters(old, new, report.root)
    _check_removed_makers(old, new, report.root)


def _check_new_clusters(old: Fleet, new: Fleet, root: At) -> None:
    """A cluster's record names its entry, so another entry cannot take it over."""
    owners = {(each.settings.namespace, each.settings.name): each.settings.entry for each in old.clusters}
    known = {entry.path for entry in old.entries}
    for entry in new.entries:
        if not entry.cluster or entry.path in known or entry.cluster.settings.is_adopted:
            continue
        at, settings = root.move_to(entry.place), entry.cluster.settings
        entry.cluster.check_new(entry.cluster, at)
        if owner := owners.get((settings.namespace, settings.name)):
            fix = "put that name back, or set another `clusterName`"
            at.error(Rule.OWNERSHIP, f"the cluster {settings.name} belongs to the entry {owner}; {fix}")


def _check_removed_makers(old: Fleet, new: Fleet, root: At) -> None:
    staying = {entry.path for entry in new.entries}
    users = users_in(new.entries, new.config)
    for removed in (entry for entry in old.entries if entry.path not in staying):
        if removed.cluster and removed.cluster.settings.is_retained:
            continue
        for claim in claims_of(removed, old.config):
            if isinstance(claim, Claim) and (user := users.get(claim.subject)):
                root.move_to(removed.place).error(Rule.SHARED_NETWORK, claim.refusal(user))
