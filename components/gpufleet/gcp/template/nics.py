"""A template's network interfaces, and what Google allows of them."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.gcp.hardware import Hardware
from gpufleet.gcp.links import project_in
from gpufleet.gcp.machine import Machine
from gpufleet.gcp.template.args import GcpInstanceTemplateArgs, NicType
from gpufleet.values.outputs import TextInput
from gpufleet.values.trees import value_at

# A VM takes one interface for each vCPU, within these bounds. Source: Google's page on multiple network interfaces.
_FEWEST_ALLOWED, _MOST_ALLOWED = 2, 10


@dataclass(frozen=True)
class Nic:
    network: TextInput | None
    subnet: TextInput | None
    type: str | None
    has_public_ip: bool = False


def resolve_nics(args: GcpInstanceTemplateArgs, machine: Machine, at: At) -> list[Nic]:
    default_type = machine.hardware.series.nic
    network = args.get("network", None if "subnet" in args else "default")
    nics = [Nic(network, args.get("subnet"), default_type, args.get("public_ip", False))]
    for index, nic in enumerate(args.get("extra_nics", [])):
        check_nic_type(nic.get("type"), machine, at.extra_nics[index].type)
        nics.append(Nic(None, nic["subnet"], nic["type"].value if "type" in nic else default_type))
    return nics


def check_nic_type(kind: object, machine: Machine, at: At) -> None:
    if kind in list(NicType) and not _takes(machine.hardware, NicType(str(kind))):
        machine.waivers.refuse(
            at, Rule.NIC, f"{machine.hardware.machine_type} takes no {kind} interface; leave this out"
        )


def check_interfaces(interfaces: Sequence[object], machine: Machine, project: str | None, at: At) -> None:
    """Judges the provider's final list."""
    shape = machine.hardware.shape
    most = min(max(shape.vcpus, _FEWEST_ALLOWED), _MOST_ALLOWED) if shape else _MOST_ALLOWED
    if len(interfaces) > most:
        message = f"{machine.hardware.machine_type} takes {most} interfaces in all, not {len(interfaces)}; remove some"
        machine.waivers.refuse(at, Rule.NIC, message)
    taken = set()
    # Google's own layout for GB300 has all its RDMA interfaces on one subnet.
    for interface in (each for each in interfaces if value_at(each, "nic_type") != NicType.MRDMA):
        # An automatic subnet has its network's name.
        if isinstance(link := value_at(interface, "subnetwork", value_at(interface, "network")), str):
            name = link.rpartition("/")[2]
            subnet = project_in(link) or str(value_at(interface, "subnetwork_project", project)), name
            if subnet in taken:
                message = f"two interfaces are on the subnet {name}; give each a subnet of its own"
                machine.waivers.refuse(at, Rule.NIC, message)
            taken.add(subnet)


def _takes(hardware: Hardware, kind: NicType) -> bool:
    series, name = hardware.series, hardware.machine_type
    return {
        NicType.GVNIC: series.nic != NicType.IDPF,
        NicType.VIRTIO_NET: not series.nic,
        NicType.IDPF: name.endswith("-metal"),
        NicType.MRDMA: series.rdma or not series.exact,
        NicType.IRDMA: not series.exact,
    }[kind]
