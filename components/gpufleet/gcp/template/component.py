import pulumi

from gpufleet.checks.references import Reference
from gpufleet.gcp.resources import ComputeResource
from gpufleet.gcp.template.args import GcpInstanceTemplateArgs, TemplateRef
from gpufleet.gcp.template.plan import TemplatePlan
from gpufleet.gcp.template.section import SECTION
from gpufleet.sections.component import Component
from gpufleet.sections.section import Entry
from gpufleet.values.outputs import Text


class GcpInstanceTemplate(Component[TemplatePlan, ComputeResource], TemplateRef):
    """A global or regional instance template whose VMs start with their GPUs and a driver."""

    self_link: pulumi.Output[str]
    """The template's URL, for a managed instance group."""

    def __init__(self, name: str, args: GcpInstanceTemplateArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__(SECTION, name, args, opts)

    def _declare(self, entry: Entry[TemplatePlan, ComputeResource], rendered: ComputeResource) -> None:
        # With a generated name, Pulumi creates a replacement before it deletes the old template.
        options = pulumi.ResourceOptions(parent=self, retain_on_delete=entry.plan.retain)
        self.self_link = rendered.declare(entry.name, options).self_link

    def as_reference(self) -> tuple[Reference[object], Text]:
        assert self._entry.reference
        return self._entry.reference, self.self_link
