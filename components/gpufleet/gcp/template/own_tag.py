"""A network tag that only a template's own VMs have, so that a firewall rule can admit health probes to them alone.

A template that was made without the tag does not get it unasked. It would be replaced, and a group's rule would close
to the running VMs, which would then be recreated as unhealthy.
"""

from enum import StrEnum

from gpufleet.checks.references import Links
from gpufleet.gcp.template.plan import TemplatePlan

STORED_TAG = "ownTag"
"""The output of a template's component that holds its `OwnTag`."""


class OwnTag(StrEnum):
    """Which of a template's VMs have the tag."""

    FROM_THE_START = "from the start"
    MISSING = "missing"
    ADDED = "added"
    """The user has added it in an earlier run, so it is on the VMs of each group that updates them by itself."""


def probed_tags(template: TemplatePlan, links: Links, *, updates_vms: bool) -> list[str]:
    """Returns the tags by which a rule finds a group's VMs. With none, a rule holds for the whole network."""
    if "tags" in template.overrides:
        return list(template.overrides["tags"])
    state = links.get(template.lacks_own_tag)
    if state is None or (state == OwnTag.ADDED and updates_vms and template.own_tag in template.tags):
        return [template.own_tag]
    return [tag for tag in template.tags if tag != template.own_tag]
