"""A checked AHV machine, as pools, image builders and VMs share it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gpufleet.checks.names import Version
from gpufleet.checks.references import Links, Reference, reference_to
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.checks.waivers import Waivers
from gpufleet.nutanix.args import AhvMachineArgs, BootType, GpuMode, KernelModules, LocationArgs, NutanixGpuArgs
from gpufleet.nvidia.sharing import MachineGpus
from gpufleet.values.outputs import Text, when_known
from gpufleet.values.trees import Json
from gpufleet.values.wording import quoted

GIB = 2**30
LARGEST_DISK_GIB = 65_536
# CAREN's limits.
_MOST_GPUS, _MOST_SUBNETS = 32, 16
_LONGEST_CATEGORY = 64
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_VGPU_PROFILE = re.compile(r"-[0-9]+[ABCQ]$")


@dataclass(frozen=True)
class GpuRequest:
    name: str | None
    device_id: int | None
    count: int
    virtual: bool

    @property
    def cards(self) -> MachineGpus:
        # A vGPU's id is that of its profile, and no PCI id.
        pci_id = None if self.virtual else self.device_id
        return MachineGpus(self.name or f"device {self.device_id}", self.count, self.virtual, pci_id)


@dataclass(frozen=True)
class BuiltInDriver:
    branch: int
    modules: KernelModules

    def why_it_cannot_run(self, gpu: GpuRequest) -> str | None:
        card, name = gpu.cards.card, gpu.cards.name
        if gpu.virtual:
            return "NVIDIA's public driver cannot run a vGPU; install your guest driver with `upload` and `run`"
        if not card.supports(self.branch):
            return f"the {self.branch} driver cannot run {name}; use {card.branches}"
        if card.modules not in (None, self.modules):
            return f"{self.modules} kernel modules cannot run {name}; build with `kernelModules: {card.modules}`"
        return None


@dataclass(frozen=True)
class OwnImage:
    """What is known of an image of this stack before it exists."""

    name: Text
    recipe: Json
    kubernetes_version: Version | None
    system: str
    """Such as `ubuntu-24.04`, or empty if that is not known."""
    disk_gib: int = 0
    """The size of the disk that it was captured from, or 0 for an import."""
    driver: BuiltInDriver | None = None


@dataclass(frozen=True)
class Location:
    prism_element: Text
    subnets: Sequence[Text]


@dataclass(frozen=True)
class Machine:
    prism_element: Text
    subnets: Sequence[Text]
    image: Text
    """A name or a UUID. Empty if the image belongs to this stack."""
    own_image: Reference[OwnImage] | None
    gpu: GpuRequest | None
    boot_type: BootType
    vcpu_sockets: int
    vcpus_per_socket: int
    memory_gib: int
    disk_gib: int
    project: Text | None = None
    categories: Mapping[str, str] = field(default_factory=dict)

    @property
    def vcpus(self) -> int:
        return self.vcpu_sockets * self.vcpus_per_socket

    def image_in(self, links: Links) -> Text:
        return self.own_image.id_in(links) if self.own_image else self.image


def is_uuid(text: str) -> bool:
    return bool(_UUID.fullmatch(text))


def is_vgpu_profile(name: str) -> bool:
    return bool(_VGPU_PROFILE.search(name))


def resolve_location(args: LocationArgs, at: At, missing_at: At) -> Location:
    if "prism_element" not in args:
        missing_at.prism_element.error(Rule.REQUIRED, "every machine needs a Prism Element; add its name or UUID")
    subnets = args.get("subnets", [])
    if not 0 < len(subnets) <= _MOST_SUBNETS:
        subnets_at = at.subnets if "subnets" in args else missing_at.subnets
        subnets_at.error(Rule.REQUIRED, f"every machine needs 1 to {_MOST_SUBNETS} subnets; list their names or UUIDs")
    return Location(
        at.prism_element.checked(args["prism_element"], _name_or_uuid) if "prism_element" in args else "",
        [at.subnets[index].checked(subnet, _name_or_uuid) for index, subnet in enumerate(subnets)],
    )


def resolve_machine(
    args: AhvMachineArgs,
    at: At,
    *,
    needs_image: bool = True,
    missing_at: At | None = None,
    location: Location | None = None,
) -> Machine:
    """A missing key is reported at `missing_at`: the one place that would supply it to every machine.

    `location` is for a machine whose own keys do not say where it runs.
    """
    missing_at = missing_at or at
    location = location or resolve_location(args, at, missing_at)
    if "image" in args and "image_ref" in args:
        at.image_ref.error(Rule.IMAGE, "a machine has one image; remove this or `image`")
    elif needs_image and "image" not in args and "image_ref" not in args:
        missing_at.image.error(Rule.REQUIRED, "every machine needs an image; add its name or UUID, or `imageRef`")
    own_image = reference_to(OwnImage, args.get("image_ref"))

    def entity(value: object, at: At) -> Text:
        return "" if value is None else at.checked(value, _name_or_uuid)

    machine = Machine(
        prism_element=location.prism_element,
        subnets=location.subnets,
        image="" if own_image else entity(args.get("image"), at.image),
        own_image=own_image,
        gpu=_gpu_request(args["gpu"], at.gpu) if "gpu" in args else None,
        boot_type=args.get("boot_type", BootType.LEGACY),
        vcpu_sockets=at.vcpu_sockets.within(args.get("vcpu_sockets", 2), 1, 1024, Rule.MACHINE_SIZE),
        vcpus_per_socket=at.vcpus_per_socket.within(args.get("vcpus_per_socket", 1), 1, 1024, Rule.MACHINE_SIZE),
        memory_gib=at.memory_gib.within(args.get("memory_gib", 4), 1, 32_768, Rule.MACHINE_SIZE),
        disk_gib=at.boot_disk.size_gib.within(
            args.get("boot_disk", {}).get("size_gib", 40), 1, LARGEST_DISK_GIB, Rule.MACHINE_SIZE
        ),
        project=entity(args["project"], at.project) if "project" in args else None,
        categories=_categories(args.get("categories", {}), at.categories),
    )
    if own_image and machine.disk_gib < (built_on := own_image.target.disk_gib):
        message = f"the image is built on {built_on} GiB, and Prism cannot shrink a disk; use at least that"
        at.boot_disk.size_gib.error(Rule.MACHINE_SIZE, message)
    return machine


def check_built_in_driver(machine: Machine, waivers: Waivers, rule: Rule, at: At) -> None:
    """It is only a doubt, since a later step of the build may have installed another driver."""
    driver = machine.own_image.target.driver if machine.own_image else None
    if driver and machine.gpu and (fault := driver.why_it_cannot_run(machine.gpu)):
        waivers.doubt(at.image_ref, rule, f"in this image, {fault}")


def _categories(written: Mapping[str, str], at: At) -> dict[str, str]:
    for key, value in written.items():
        if not all(0 < len(text) <= _LONGEST_CATEGORY and text.isprintable() for text in (key, value)):
            at[key].error(
                Rule.CATEGORY, f"a key and a value have 1 to {_LONGEST_CATEGORY} characters; copy them from Prism"
            )
    return dict(sorted(written.items()))


def _name_or_uuid(text: str, at: At) -> str:
    if not text.strip() or not text.isprintable() or len(text) > 256:
        at.reject(Rule.NAME, f"{quoted(text)} is not a name or a UUID; copy it from Prism, on one line")
    return text.strip().lower() if is_uuid(text.strip()) else text


def _gpu_request(args: NutanixGpuArgs, at: At) -> GpuRequest:
    name = args.get("name")
    if (name is None) == ("device_id" not in args):
        at.error(Rule.GPU, "give exactly one of `name` and `deviceId`; `gpufleet gpus nutanix` lists both")
    virtual = args.get("mode") is GpuMode.VGPU
    if name is not None:
        if name != name.strip() or not name.isprintable() or len(name) > 128:
            at.name.error(Rule.GPU, f"Prism matches {quoted(name)} exactly; remove the stray spaces or characters")
        elif is_vgpu_profile(name) and not virtual:
            at.mode.error(Rule.VGPU, f"{name} is a vGPU profile, which needs its own driver; set `mode: vgpu`")
    count = at.count.within(args.get("count", 1), 1, _MOST_GPUS, Rule.GPU_COUNT)
    return GpuRequest(name, args.get("device_id"), count, virtual)


def identifier(name_or_uuid: Text) -> object:
    """As CAPX and CAREN take it."""

    def typed(known: str) -> Json:
        kind = "uuid" if is_uuid(known) else "name"
        return {"type": kind, kind: known}

    return when_known(name_or_uuid, typed)
