import pulumi

from gpufleet.gcp.resources import compute_resource
from gpufleet.gcp.template.args import GcpInstanceTemplateArgs
from gpufleet.gcp.template.plan import TemplatePlan, prepare_template
from gpufleet.inputs.accept import accept
from gpufleet.inputs.later import Text


class GcpInstanceTemplate(pulumi.ComponentResource):
    """A global or regional instance template whose VMs start with their GPUs and a driver."""

    self_link: pulumi.Output[str]
    """The template's URL, for a managed instance group."""

    def __init__(self, name: str, args: GcpInstanceTemplateArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        self._plan, opts = accept(name, args, opts, GcpInstanceTemplateArgs, prepare_template)
        super().__init__("gpufleet:index:GcpInstanceTemplate", name, None, opts)
        plan = self._plan
        kind = "RegionInstanceTemplate" if plan.region else "InstanceTemplate"
        # With a generated name, Pulumi creates a replacement before it deletes the old template.
        options = pulumi.ResourceOptions(parent=self, retain_on_delete=plan.retain)
        self.self_link = compute_resource(kind, name, plan.inputs, options, plan.at).self_link
        self.register_outputs({"self_link": self.self_link})

    def as_template(self) -> tuple[TemplatePlan, Text]:
        return self._plan, self.self_link
