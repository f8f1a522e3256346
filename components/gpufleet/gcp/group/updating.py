"""Has Google put new labels on a group's running VMs, and recreate them for any other edit to the template.

A group has one least action for every update. With REFRESH, Google would also take a new start-up script for mere
metadata, and no VM would run it. So the component stores digests of the template, and picks the action for each edit.
"""

import pulumi

from gpufleet.gcp.template.keeping import digest_of_users_part
from gpufleet.pulumi_internals import stored_outputs
from gpufleet.values.outputs import when_known
from gpufleet.values.trees import Json, digest

STORED_UPDATE = "lastUpdate"
"""The output of a group's component that holds the digests and the action. It is kept for this module alone."""


def next_update(component: pulumi.ComponentResource, template: Json) -> "Json | pulumi.Output[Json]":
    """Returns what to store of this run, whose `action` is the group's least action. `template` holds its inputs."""
    last = stored_outputs(component, [STORED_UPDATE]).get(STORED_UPDATE)
    return when_known(template, lambda known: choose(known, last))


def choose(template: Json, last: Json | None) -> Json:
    """Compares a template's inputs with what the last run stored, if it stored anything."""
    # A new release's driver installer is kept back from a template, so it is no edit.
    rest = template | {"labels": None, "metadata": digest_of_users_part(template.get("metadata"))}
    update = {"labels": digest(template.get("labels")), "rest": digest(rest)}
    if not last or last["rest"] != update["rest"]:
        action = "REPLACE"
    else:
        # With no edit the action stays, since a rollout may still be under way.
        action = last["action"] if last["labels"] == update["labels"] else "REFRESH"
    return update | {"action": action}
