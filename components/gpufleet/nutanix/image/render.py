"""Renders an image as the job that imports or builds it."""

from dataclasses import replace

from gpufleet.checks.references import Links
from gpufleet.nutanix.image.job import BuildJob
from gpufleet.nutanix.image.plan import ImagePlan
from gpufleet.values.trees import digest

BUILDER_SUFFIX_LENGTH = 10


def render_image(plan: ImagePlan, links: Links) -> BuildJob:
    if not plan.build:
        return BuildJob(plan.retain, plan.url, plan.checksum, None)
    machine = replace(plan.build.machine, image=plan.build.machine.image_in(links), own_image=None)
    return BuildJob(plan.retain, plan.url, plan.checksum, replace(plan.build, machine=machine))


def builder_name(entry: str, stack: str) -> str:
    """The same for every build of one stack, so that each finds what a killed run left, and nothing else."""
    return f"{entry}-builder-{digest(stack)}"
