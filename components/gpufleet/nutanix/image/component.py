import dataclasses
import json

import pulumi

from gpufleet.inputs.accept import accept, stack_name
from gpufleet.inputs.later import when_known
from gpufleet.nutanix.args import OwnImage
from gpufleet.nutanix.image.args import NutanixImageArgs
from gpufleet.nutanix.image.plan import Build, ImagePlan, prepare_image
from gpufleet.nutanix.live import check_live
from gpufleet.nutanix.provider import child_options, sdk

_IMPORT_TIMEOUT = "4h"


class NutanixImage(pulumi.ComponentResource):
    """A Nutanix disk image, imported from a URL or built on a VM that has a GPU."""

    uuid: pulumi.Output[str]
    """The image's UUID."""
    image_name: pulumi.Output[str]
    """Its name in Prism, which ends in a hash of its inputs."""

    def __init__(self, name: str, args: NutanixImageArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        plan, opts = accept(
            name, args, opts, NutanixImageArgs, prepare_image, lambda p: check_live(p.demands), live_by_default=True
        )
        super().__init__("gpufleet:index:NutanixImage", name, None, opts)
        self._plan = plan
        self.uuid = (self._built(plan, plan.build) if plan.build else self._imported(plan)).id
        self.image_name = pulumi.Output.from_input(plan.name)
        self.register_outputs({"uuid": self.uuid, "image_name": self.image_name})

    def as_image(self) -> OwnImage:
        return dataclasses.replace(self._plan.as_image(), uuid=self.uuid)

    def _imported(self, plan: ImagePlan) -> pulumi.CustomResource:
        options = child_options(self, plan.entry, plan.prism)
        # The provider would update an image in place, under the nodes that use it.
        options.replace_on_changes = ["name", "sourceUri", "checksum"]
        options.delete_before_replace = False
        options.retain_on_delete = plan.retain
        options.custom_timeouts = pulumi.CustomTimeouts(create=_IMPORT_TIMEOUT)
        algorithm = "SHA_256" if len(str(plan.checksum)) == 64 else "SHA_1"
        # Not ImagesV2, whose handling of checksums is broken in the provider.
        image: pulumi.CustomResource = sdk().Image(
            plan.entry,
            name=plan.name,
            image_type="DISK_IMAGE",
            source_uri=plan.url,
            checksum={"checksum_algorithm": algorithm, "checksum_value": plan.checksum},
            opts=options,
        )
        return image

    def _built(self, plan: ImagePlan, build: Build) -> pulumi.CustomResource:
        from gpufleet.nutanix.image.resource import BuiltImage

        machine = build.machine
        job = {
            "builder": plan.builder_name(stack_name()),
            "retain": plan.retain,
            "url": plan.url,
            "checksum": plan.checksum,
            **vars(build),
            "machine": {
                **vars(machine),
                "subnets": list(machine.subnets),
                "own_image": None,
                "gpu": machine.gpu and vars(machine.gpu),
            },
        }
        # As JSON text, numbers keep their types on the way to the builder, and logins stay inside one secret.
        inputs = {
            "name": plan.name,
            "prism": pulumi.Output.secret(when_known(plan.prism.fields, json.dumps)),
            "job": pulumi.Output.secret(when_known(job, json.dumps)),
        }
        return BuiltImage(plan.entry, inputs, pulumi.ResourceOptions(parent=self, retain_on_delete=plan.retain))
