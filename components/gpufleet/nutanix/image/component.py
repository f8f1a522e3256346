import json

import pulumi

from gpufleet.checks.references import Reference
from gpufleet.migrations import images
from gpufleet.nutanix.args import ImageRef
from gpufleet.nutanix.image.args import NutanixImageArgs
from gpufleet.nutanix.image.job import BuildJob
from gpufleet.nutanix.image.plan import ImagePlan
from gpufleet.nutanix.image.render import builder_name
from gpufleet.nutanix.image.section import SECTION
from gpufleet.nutanix.provider import child_options
from gpufleet.sections.component import Component
from gpufleet.sections.section import Entry
from gpufleet.values.outputs import Text, stack_name, when_known


class NutanixImage(Component[ImagePlan, BuildJob], ImageRef):
    """A Nutanix disk image, imported from a URL or built on a VM that has a GPU."""

    uuid: pulumi.Output[str]
    """The image's UUID."""
    image_name: pulumi.Output[str]
    """Its name in Prism, which ends in a hash of its inputs."""

    def __init__(self, name: str, args: NutanixImageArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__(SECTION, name, args, opts)

    def _declare(self, entry: Entry[ImagePlan, BuildJob], rendered: BuildJob) -> None:
        plan = entry.plan
        kept = images.kept_name(self, plan.recipe)
        if kept and not plan.build:
            options = child_options(self, plan.entry, plan.prism)
            options.retain_on_delete = plan.retain
            self.uuid = images.declare_providers_import(plan.entry, kept, plan.recipe, options).id
        else:
            self.uuid = self._declare_job(plan, kept or plan.name, rendered).id
        self.image_name = pulumi.Output.from_input(kept or plan.name)

    def as_reference(self) -> tuple[Reference[object], Text]:
        assert self._entry.reference
        return self._entry.reference, self.uuid

    def _declare_job(self, plan: ImagePlan, name: Text, rendered: BuildJob) -> pulumi.CustomResource:
        # Pulumi's dynamic resources are slow to import, and few stacks build an image.
        from gpufleet.nutanix.image.resource import BuiltImage

        job = rendered.to_json(builder_name(plan.entry, stack_name()))
        # As JSON text, numbers keep their types on the way to the builder, and logins stay inside one secret.
        inputs = {
            "name": name,
            "prism": pulumi.Output.secret(when_known(plan.prism.fields, json.dumps)),
            "job": pulumi.Output.secret(when_known(job, json.dumps)),
        }
        return BuiltImage(plan.entry, inputs, pulumi.ResourceOptions(parent=self, retain_on_delete=plan.retain))
