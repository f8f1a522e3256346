import pulumi

from gpufleet.machines.guard import declare_guard
from gpufleet.nutanix.provider import child_options, sdk
from gpufleet.nutanix.vm.args import NutanixVmArgs
from gpufleet.nutanix.vm.edits import SET_AT_CREATION
from gpufleet.nutanix.vm.ids import look_up_ids
from gpufleet.nutanix.vm.live_edits import check_against_live_vm
from gpufleet.nutanix.vm.plan import VmPlan
from gpufleet.nutanix.vm.render import FromPrism, RenderedVm, Secret
from gpufleet.nutanix.vm.safeguards import (
    STORED_DISKS,
    STORED_OVERRIDES,
    checked_before_update,
    digest_of_overrides,
    warn_if_left_off,
)
from gpufleet.nutanix.vm.section import SECTION
from gpufleet.pulumi_internals import may_read_what_is_live, stored_outputs
from gpufleet.sections.component import Component
from gpufleet.sections.section import Entry
from gpufleet.values.trees import Json, list_at, map_leaves, value_at
from gpufleet.values.wording import camel_case


class NutanixVm(Component[VmPlan, RenderedVm]):
    """One AHV virtual machine with passthrough or virtual GPUs."""

    uuid: pulumi.Output[str]
    """The VM's UUID."""
    ip: pulumi.Output[str]
    """Its first IPv4 address when Pulumi last read it, or empty if it had none."""

    def __init__(self, name: str, args: NutanixVmArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__(SECTION, name, args, opts)

    def _declare(self, entry: Entry[VmPlan, RenderedVm], rendered: RenderedVm) -> None:
        placement = look_up_ids(entry.plan, rendered.image, entry.place)
        disks = len(rendered.inputs["disks"])
        stored = stored_outputs(self, ["uuid", STORED_DISKS, STORED_OVERRIDES]) if may_read_what_is_live() else {}
        needs_power_off = checked_before_update(entry.plan, stored, disks, entry.place) if "uuid" in stored else None

        def as_input(leaf: object) -> object:
            if isinstance(leaf, FromPrism):
                return placement[leaf.field] if leaf.index is None else placement[leaf.field][leaf.index]
            return pulumi.Output.secret(leaf.value) if isinstance(leaf, Secret) else leaf

        options = child_options(self, entry.name, entry.plan.prism)
        # A replacement needs the cards that the old VM holds.
        options.delete_before_replace = True
        # The provider would start a VM that someone has stopped.
        unmanaged = [] if "power_state" in entry.plan.overrides else ["power_state"]
        # Only whole inputs are ignored, since Pulumi keeps the old value of a nested one even in a replacement.
        options.ignore_changes = [camel_case(name) for name in (*SET_AT_CREATION, *unmanaged)]
        options.additional_secret_outputs = ["guestCustomizations"]
        options.protect = entry.plan.protected or None
        if needs_power_off is not None:
            options.depends_on = needs_power_off.apply(lambda _: [])
        vm = sdk().VirtualMachineV2(entry.name, opts=options, **map_leaves(rendered.inputs, as_input))
        declare_guard(self, entry.name, [vm], protected=entry.plan.protected)
        # Removing a data disk removes its guard, which Pulumi refuses at preview while that is protected.
        for number in range(1, len(entry.plan.data_disks_gib) + 1):
            declare_guard(self, f"{entry.name}/data-disk-{number}", [vm], protected=entry.plan.protected)
        if entry.asks_cloud and pulumi.runtime.is_dry_run() and may_read_what_is_live():
            check_against_live_vm(entry.plan, vm.id, rendered.image, placement, entry.place)
        if needs_power_off is not None and not pulumi.runtime.is_dry_run():
            warn_if_left_off(entry.plan, vm.id, needs_power_off, entry.place)
        self._stored[STORED_DISKS] = vm.id.apply(lambda _: disks)
        self._stored[STORED_OVERRIDES] = vm.id.apply(lambda _: digest_of_overrides(entry.plan))
        self.uuid = vm.id
        self.ip = vm.nics.apply(_first_address)


def _first_address(nics: list[Json] | None) -> str:
    """One that the guest was seen to use, or else one that a managed subnet gave it."""
    for nic in nics or []:
        network = value_at(nic, "nic_network_info.virtual_ethernet_nic_network_info")
        for block, key in ("ipv4_infos", "learned_ip_addresses"), ("ipv4_configs", "ip_addresses"):
            for address in (each["value"] for info in list_at(network, block) for each in list_at(info, key)):
                if address and not address.startswith("169.254."):
                    return str(address)
    return ""
