"""`gpufleet:nutanixVms`, as the rest of gpufleet sees it."""

from collections.abc import Iterator

from gpufleet.checks.losses import FREE, Modelled
from gpufleet.checks.report import At
from gpufleet.machines.sizes import ONE
from gpufleet.machines.vm_names import VmNames
from gpufleet.nutanix.costs import cost_line, owned_line
from gpufleet.nutanix.demand import Demand
from gpufleet.nutanix.live import ask_prism
from gpufleet.nutanix.prerequisites import prism_client_and_plugin
from gpufleet.nutanix.vm.args import NutanixVmArgs
from gpufleet.nutanix.vm.file_edits import check_edit, machine_sets
from gpufleet.nutanix.vm.plan import VmPlan, plan_vm
from gpufleet.nutanix.vm.render import FromPrism, RenderedVm, Secret, render_vm
from gpufleet.nvidia.sharing import MachineGpus
from gpufleet.sections.costs import CostLine
from gpufleet.sections.overrides import check_survival
from gpufleet.sections.section import LiveCheck, Section
from gpufleet.values.trees import map_leaves

_MODELLED = {
    "name": Modelled(no_additions=True),
    "clusters": Modelled("prismElement", no_additions=True),
    "num_sockets": Modelled("vcpuSockets"),
    "num_cores_per_socket": Modelled("vcpusPerSocket"),
    "memory_size_bytes": Modelled("memoryGib"),
    "gpuses": Modelled("gpu", no_additions=True),
    "disks": Modelled("dataDisks", essential=True),
    "nics": Modelled("subnets", essential=True),
    "projects": Modelled("project"),
    "categories": Modelled("categories"),
    "guest_customizations": Modelled("userData"),
    "boot_orders": FREE,
}


def _cost(plan: VmPlan, vm: RenderedVm) -> Iterator[CostLine]:
    line = cost_line(plan.name, plan.machine, ONE)
    if isinstance(overridden := vm.inputs.get("gpuses"), list) and overridden:
        line = owned_line(
            plan.name, line.machine, MachineGpus(line.cards.name if line.cards else "GPU", len(overridden)), ONE
        )
    yield line


def _check_rendered(plan: VmPlan, vm: RenderedVm, at: At) -> None:
    if plan.overrides:
        ours, final = (map_leaves(tree, _as_text) for tree in (vm.before_overrides, vm.inputs))
        # A list replaces ours whole, so it has to state ids that only Prism could confirm.
        for key in plan.overrides.keys() & {"nics", "disks"}:
            ours[key] = map_leaves(vm.before_overrides[key], lambda leaf: None if isinstance(leaf, FromPrism) else leaf)
        check_survival(ours, final, _MODELLED, plan.waivers, at.overrides)


def _as_text(leaf: object) -> object:
    return f"({leaf.field})" if isinstance(leaf, FromPrism) else "[secret]" if isinstance(leaf, Secret) else leaf


def _demands(plan: VmPlan, vm: RenderedVm, at: At) -> Iterator[Demand]:
    yield Demand(plan.name, plan.prism, plan.machine, ONE, VmNames.exactly(plan.name), at)


SECTION = Section(
    key="nutanixVms",
    args_type=NutanixVmArgs,
    plan=plan_vm,
    render=render_vm,
    check_rendered=_check_rendered,
    check_edit=check_edit,
    component="gpufleet.nutanix.vm.component:NutanixVm",
    cost=_cost,
    machine_sets=machine_sets,
    claims=None,
    provider=None,
    live_check=LiveCheck(_demands, ask_prism),
    prerequisites=prism_client_and_plugin,
)
