"""`gpufleet:gcpTemplates`, as the rest of gpufleet sees it."""

from collections.abc import Iterator, Mapping

from gpufleet.checks.claims import Use
from gpufleet.checks.references import Reference
from gpufleet.gcp.args import GcpGpuArgs
from gpufleet.gcp.catalog import gpu_spellings
from gpufleet.gcp.costs import vm_lines
from gpufleet.gcp.links import network_subject
from gpufleet.gcp.places import region_of
from gpufleet.gcp.prerequisites import through_provider
from gpufleet.gcp.resources import ComputeResource
from gpufleet.gcp.template.args import GcpInstanceTemplateArgs, TemplateRef
from gpufleet.gcp.template.plan import TemplatePlan, check_rendered, check_with_provider, plan_template
from gpufleet.gcp.template.render import render_template
from gpufleet.gcp.vm_requests import of_template
from gpufleet.machines.sets import EVERYWHERE, Action, MachineSet
from gpufleet.machines.sizes import NONE
from gpufleet.sections.costs import CostLine
from gpufleet.sections.prerequisites import Prerequisite
from gpufleet.sections.section import Completions, Referred, Section
from gpufleet.values.trees import list_at, value_at


def _cost(plan: TemplatePlan, template: ComputeResource) -> Iterator[CostLine]:
    """A template runs nothing itself, so its line has only the price of one VM."""
    region = plan.region or next(map(region_of, plan.zones), None)
    request = of_template(template.inputs, is_regional=False)
    return vm_lines(f"{plan.name} (template)", request, plan.machine.hardware, region, NONE)


def _machine_sets(plan: TemplatePlan, template: ComputeResource) -> Iterator[MachineSet]:
    yield MachineSet(
        name=f"{plan.name} (template)",
        size=NONE,
        specs={EVERYWHERE: template.inputs | {"project": None}},
        settings={"retain": plan.retain},
        retained=plan.retain,
        on_change=Action.REPLACE,
        location={"project": plan.project},
    )


def _claims(plan: TemplatePlan, template: ComputeResource, settings: Mapping[str, object]) -> Iterator[Use]:
    project = plan.project or settings.get("project")
    for nic in list_at(template.inputs, "network_interfaces"):
        # An automatic subnet has its network's name.
        if isinstance(network := value_at(nic, "network") or value_at(nic, "subnetwork"), str):
            yield Use(network_subject(network, str(project)), plan.machine.waivers)


def _reference(plan: TemplatePlan) -> Reference[TemplatePlan]:
    return Reference(plan, plan.name)


def _prerequisites(plan: TemplatePlan, settings: Mapping[str, object]) -> Iterator[Prerequisite]:
    roles = {f"compute.instanceTemplates.{verb}": "compute.instanceAdmin.v1" for verb in ("get", "create", "delete")}
    return through_provider(plan.project or settings.get("project"), "compute", roles)


SECTION = Section(
    key="gcpTemplates",
    args_type=GcpInstanceTemplateArgs,
    plan=plan_template,
    render=render_template,
    check_rendered=check_rendered,
    check_with_provider=check_with_provider,
    component="gpufleet.gcp.template.component:GcpInstanceTemplate",
    cost=_cost,
    machine_sets=_machine_sets,
    claims=_claims,
    provider="gcp",
    prerequisites=_prerequisites,
    live_check=None,
    completions=[Completions(GcpGpuArgs, "type", gpu_spellings)],
    referred=Referred(TemplateRef, _reference),
)
