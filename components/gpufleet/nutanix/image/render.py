"""Renders an image as a job of ours or, for edition 1's import, as the provider's inputs."""

from dataclasses import dataclass, replace

from gpufleet.checks.references import Links
from gpufleet.nutanix.image.job import BuildJob
from gpufleet.nutanix.image.plan import ImagePlan
from gpufleet.values.trees import Json, digest

BUILDER_SUFFIX_LENGTH = 10


@dataclass(frozen=True)
class Import:
    inputs: Json


RenderedImage = Import | BuildJob


def render_image(plan: ImagePlan, links: Links) -> RenderedImage:
    if plan.imported_by_provider:
        algorithm = "SHA_256" if len(str(plan.checksum)) == 64 else "SHA_1"
        checksum = {"checksum_algorithm": algorithm, "checksum_value": plan.checksum}
        return Import({"name": plan.name, "image_type": "DISK_IMAGE", "source_uri": plan.url, "checksum": checksum})
    if not plan.build:
        return BuildJob(plan.retain, plan.url, plan.checksum, None)
    machine = replace(plan.build.machine, image=plan.build.machine.image_in(links), own_image=None)
    return BuildJob(plan.retain, plan.url, plan.checksum, replace(plan.build, machine=machine))


def builder_name(entry: str, stack: str) -> str:
    """The same for every build of one stack, so that each finds what a killed run left, and nothing else."""
    return f"{entry}-builder-{digest(stack)}"
