"""Has Google put new labels and tags on a group's running VMs, and recreate them for any other edit to the template.

A group has one least action for every update. With REFRESH, Google would also take a new start-up script for mere
metadata, and no VM would run it. So the component stores digests of the template, and picks the action for each edit.
"""

import pulumi

from gpufleet.checks.report import Place
from gpufleet.gcp.group.disks import disk_digests, refuse_if_disks_are_lost
from gpufleet.gcp.group.plan import GroupPlan
from gpufleet.gcp.group.render import IN_PLACE
from gpufleet.gcp.template.keeping import digest_of_users_part
from gpufleet.pulumi_internals import stored_outputs
from gpufleet.values.outputs import when_known
from gpufleet.values.trees import Json, digest

STORED_UPDATE = "lastUpdate"
"""The output of a group's component that holds the digests and the action. It is kept for this module alone."""


def next_update(
    component: pulumi.ComponentResource, plan: GroupPlan, template: Json, place: Place
) -> "Json | pulumi.Output[Json]":
    """Returns what to store of this run, whose `action` is the group's least action. `template` holds its inputs."""
    last = stored_outputs(component, [STORED_UPDATE]).get(STORED_UPDATE)

    def checked(known: Json) -> Json:
        disks, at = disk_digests(known), place.in_new_report()
        update = choose(known, last) | {"disks": disks, "automatic": plan.update.automatic}
        # Once updates are automatic again, Google recreates every VM that an earlier edit passed by.
        if last and (last["rest"] != update["rest"] or last.get("automatic") is False):
            refuse_if_disks_are_lost(plan, last.get("disks", disks), disks, at)
        at.report.raise_or_warn()
        return update

    return when_known(template, checked)


def choose(template: Json, last: Json | None) -> Json:
    """Compares a template's inputs with what the last run stored, if it stored anything."""
    # A new release's driver installer is kept back from a template, so it is no edit.
    rest = {key: value for key, value in template.items() if key not in IN_PLACE}
    rest["metadata"] = digest_of_users_part(template.get("metadata"))
    update = {"labels": digest([template.get(key) for key in IN_PLACE]), "rest": digest(rest)}
    if not last or last["rest"] != update["rest"]:
        action = "REPLACE"
    else:
        # With no edit the action stays, since a rollout may still be under way.
        action = last["action"] if last["labels"] == update["labels"] else "REFRESH"
    return update | {"action": action}
