"""`gpufleet:nutanixImages`, as the rest of gpufleet sees it."""

from collections.abc import Iterator

from gpufleet.checks.references import Reference
from gpufleet.checks.report import At
from gpufleet.machines.differences import Hidden
from gpufleet.machines.sets import EVERYWHERE, Action, MachineSet
from gpufleet.machines.sizes import NONE, ONE, Size
from gpufleet.machines.vm_names import VmNames
from gpufleet.migrations.images import former_name
from gpufleet.nutanix.args import ImageRef
from gpufleet.nutanix.costs import cost_line
from gpufleet.nutanix.demand import Demand
from gpufleet.nutanix.image.args import NutanixImageArgs
from gpufleet.nutanix.image.job import BuildJob
from gpufleet.nutanix.image.plan import ImagePlan, plan_image
from gpufleet.nutanix.image.render import BUILDER_SUFFIX_LENGTH, render_image
from gpufleet.nutanix.live import ask_prism
from gpufleet.nutanix.machine import OwnImage
from gpufleet.nutanix.prerequisites import prism_client
from gpufleet.sections.costs import CostLine
from gpufleet.sections.section import LiveCheck, Referred, Section
from gpufleet.values.trees import digest


def _cost(plan: ImagePlan, image: BuildJob) -> Iterator[CostLine]:
    """A builder runs only for the length of a build, but a GPU that it holds is lacking elsewhere meanwhile."""
    if plan.build and plan.build.machine.gpu:
        yield cost_line(f"{plan.entry} (builder)", plan.build.machine, Size(0, 1))


def _machine_sets(plan: ImagePlan, image: BuildJob) -> Iterator[MachineSet]:
    action = Action.BUILD if plan.build else Action.IMPORT
    spec = {"image": plan.name, "Prism Central": plan.prism.url}
    settings = {"retain": plan.retain, "the source or the builder": Hidden(image), **plan.prism.settings}
    yield MachineSet(f"{plan.entry} (image)", NONE, {EVERYWHERE: spec}, settings=settings, on_change=action)


def _demands(plan: ImagePlan, image: BuildJob, at: At) -> Iterator[Demand]:
    if plan.build:
        yield Demand(
            name=f"{plan.entry}/builder",
            prism=plan.prism,
            machine=plan.build.machine,
            size=ONE,
            vm_names=VmNames.suffixed(f"{plan.entry}-builder", length=BUILDER_SUFFIX_LENGTH),
            builds_image=[name for name in (plan.name, former_name(plan.recipe)) if isinstance(name, str)],
            at=at,
        )


def _reference(plan: ImagePlan) -> Reference[OwnImage]:
    """The placeholder is a UUID that changes with the image's name, so that `diff` sees its users roll."""
    placeholder = f"00000000-0000-0000-0000-00{digest(plan.name if isinstance(plan.name, str) else plan.entry)}"
    disk_gib = plan.build.machine.disk_gib if plan.build else 0
    image = OwnImage(plan.name, plan.recipe, plan.kubernetes_version, plan.system, disk_gib, plan.driver)
    return Reference(image, placeholder)


SECTION = Section(
    key="nutanixImages",
    args_type=NutanixImageArgs,
    plan=plan_image,
    render=render_image,
    check_rendered=None,
    component="gpufleet.nutanix.image.component:NutanixImage",
    cost=_cost,
    machine_sets=_machine_sets,
    claims=None,
    provider=None,
    live_check=LiveCheck(_demands, ask_prism),
    prerequisites=prism_client,
    referred=Referred(ImageRef, _reference),
    # A build is a Python dynamic resource, which a program in another language cannot run.
    python_only=True,
)
