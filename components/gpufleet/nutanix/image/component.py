import json

import pulumi

from gpufleet.checks.references import Reference
from gpufleet.nutanix.args import ImageRef
from gpufleet.nutanix.image.args import NutanixImageArgs
from gpufleet.nutanix.image.job import BuildJob
from gpufleet.nutanix.image.plan import ImagePlan
from gpufleet.nutanix.image.render import Import, RenderedImage, builder_name
from gpufleet.nutanix.image.section import SECTION
from gpufleet.nutanix.provider import child_options, sdk
from gpufleet.sections.component import Component
from gpufleet.sections.section import Entry
from gpufleet.values.outputs import Text, stack_name, when_known

_IMPORT_TIMEOUT = "4h"


class NutanixImage(Component[ImagePlan, RenderedImage], ImageRef):
    """A Nutanix disk image, imported from a URL or built on a VM that has a GPU."""

    uuid: pulumi.Output[str]
    """The image's UUID."""
    image_name: pulumi.Output[str]
    """Its name in Prism, which ends in a hash of its inputs."""

    def __init__(self, name: str, args: NutanixImageArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__(SECTION, name, args, opts)

    def _declare(self, entry: Entry[ImagePlan, RenderedImage], rendered: RenderedImage) -> None:
        plan = entry.plan
        self.uuid = (
            self._built(plan, rendered) if isinstance(rendered, BuildJob) else self._imported(plan, rendered)
        ).id
        self.image_name = pulumi.Output.from_input(plan.name)

    def as_reference(self) -> tuple[Reference[object], Text]:
        assert self._entry.reference
        return self._entry.reference, self.uuid

    def _imported(self, plan: ImagePlan, rendered: Import) -> pulumi.CustomResource:
        options = child_options(self, plan.entry, plan.prism)
        # The provider would update an image in place, under the nodes that use it.
        options.replace_on_changes = ["name", "sourceUri", "checksum"]
        options.delete_before_replace = False
        options.retain_on_delete = plan.retain
        options.custom_timeouts = pulumi.CustomTimeouts(create=_IMPORT_TIMEOUT)
        # The newer ImagesV2 is not used, since the provider's handling of its checksums is broken.
        image: pulumi.CustomResource = sdk().Image(plan.entry, opts=options, **rendered.inputs)
        return image

    def _built(self, plan: ImagePlan, rendered: BuildJob) -> pulumi.CustomResource:
        # Pulumi's dynamic resources are slow to import, and few stacks build an image.
        from gpufleet.nutanix.image.resource import BuiltImage

        job = rendered.to_json(builder_name(plan.entry, stack_name()))
        # As JSON text, numbers keep their types on the way to the builder, and logins stay inside one secret.
        inputs = {
            "name": plan.name,
            "prism": pulumi.Output.secret(when_known(plan.prism.fields, json.dumps)),
            "job": pulumi.Output.secret(when_known(job, json.dumps)),
        }
        return BuiltImage(plan.entry, inputs, pulumi.ResourceOptions(parent=self, retain_on_delete=plan.retain))
