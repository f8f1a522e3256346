"""Keeps Pulumi from deleting an object that the file has dropped, and that someone else has since made their own.

Pulumi deletes by name. But if a resource in its state is declared again as a read of the same object, it lets go of it.
"""

from collections.abc import Iterator

import pulumi

from gpufleet.capi.objects import Manifests
from gpufleet.management.apply.resources import Applied
from gpufleet.management.preflight.live_state import LiveState
from gpufleet.pulumi_internals import stored_outputs
from gpufleet.values.trees import Json
from gpufleet.values.wording import printable

STORED_NAMES = "logicalNames"
"""The output of a cluster's component that has the logical name of each object, by `KIND/NAME`."""


def logical_names(cluster: Manifests) -> dict[str, str]:
    """Returns the value of `STORED_NAMES`. Pulumi never deletes a template, so those are left out."""
    return {f"{item.kind}/{item.name}": item.logical_name for item in cluster.objects if not item.is_template}


def let_go_of_foreign_objects(component: pulumi.ComponentResource, cluster: Manifests, live: LiveState) -> None:
    """Reads each object that the last run declared, that this one does not, and that is no longer ours."""
    foreign = {f"{item['kind']}/{item['metadata']['name']}": item for item in _foreign_objects(cluster, live)}
    if not foreign:
        return
    earlier: dict[str, str] = stored_outputs(component, [STORED_NAMES]).get(STORED_NAMES, {})
    in_use = {(item.kind, item.logical_name) for item in cluster.objects}
    for subject in sorted(foreign.keys() & earlier.keys()):
        item = foreign[subject]
        if (item["kind"], earlier[subject]) not in in_use:
            pulumi.log.warn(
                printable(f"{subject} is no longer ours, so the stack lets go of it, and it stays"), component
            )
            options = pulumi.ResourceOptions(
                parent=component, id=f"{cluster.settings.namespace}/{item['metadata']['name']}"
            )
            Applied(earlier[subject], item, options)


def _foreign_objects(cluster: Manifests, live: LiveState) -> Iterator[Json]:
    settings = cluster.settings
    for kind, listing in live.listings.items() if live.exists else ():
        for item in listing.items:
            name = item["metadata"]["name"]
            could_be_ours = settings.is_adopted or name.startswith(f"{settings.name}-")
            is_ours = (kind, name) in live.objects or item is live.record
            if could_be_ours and not is_ours and item["metadata"]["namespace"] == settings.namespace:
                yield item
