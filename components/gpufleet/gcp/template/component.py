import pulumi

from gpufleet.checks.references import Links, Reference
from gpufleet.gcp.resources import ComputeResource
from gpufleet.gcp.template import keeping
from gpufleet.gcp.template.args import GcpInstanceTemplateArgs, TemplateRef
from gpufleet.gcp.template.own_tag import STORED_TAG, OwnTag
from gpufleet.gcp.template.plan import TemplatePlan
from gpufleet.gcp.template.render import render_template
from gpufleet.gcp.template.section import SECTION
from gpufleet.pulumi_internals import stored_outputs
from gpufleet.sections.component import Component
from gpufleet.sections.section import Entry
from gpufleet.values.outputs import Text, when_known


class GcpInstanceTemplate(Component[TemplatePlan, ComputeResource], TemplateRef):
    """A global or regional instance template whose VMs start with their GPUs and a driver."""

    self_link: pulumi.Output[str]
    """The template's URL, for a managed instance group."""

    def __init__(self, name: str, args: GcpInstanceTemplateArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__(SECTION, name, args, opts)

    def _declare(self, entry: Entry[TemplatePlan, ComputeResource], rendered: ComputeResource) -> None:
        stored = stored_outputs(self, ["self_link", STORED_TAG])
        tag = stored.get(STORED_TAG, OwnTag.MISSING if "self_link" in stored else OwnTag.FROM_THE_START)
        self._links: Links = {}
        if tag != OwnTag.FROM_THE_START:
            self._links = {entry.plan.lacks_own_tag: tag}
            rendered = render_template(entry.plan, self._links)
            tag = OwnTag.ADDED if entry.plan.own_tag in entry.plan.tags else OwnTag.MISSING
        self._stored[STORED_TAG] = str(tag)
        # With a generated name, Pulumi creates a replacement before it deletes the old template.
        options = pulumi.ResourceOptions(parent=self, retain_on_delete=entry.plan.retain)
        wanted = rendered.inputs.get("metadata", {})
        keeps = entry.plan.installs_driver and keeping.may_keep_metadata(self, wanted)
        options.ignore_changes = ["metadata"] if keeps else None
        template = rendered.declare(entry.name, options)
        checked = keeping.checked_for_edits(template.metadata, wanted, entry.place) if keeps else None
        # A group that uses the link waits for that check, and so does the digest that the next run goes by.
        self.self_link = checked.apply(lambda _: template.self_link) if checked is not None else template.self_link
        live = when_known([checked, template.metadata], lambda known: keeping.digest_of_users_part(known[1]))
        self._stored[keeping.STORED_DIGEST] = live

    def further_links(self) -> Links:
        return self._links

    def as_reference(self) -> tuple[Reference[object], Text]:
        assert self._entry.reference
        return self._entry.reference, self.self_link
