"""A checked AHV machine, as pools, image builders and VMs share it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gpufleet.inputs.later import Text
from gpufleet.inputs.problems import At
from gpufleet.inputs.wording import quoted
from gpufleet.nutanix.args import BootType, GpuMode, NutanixGpuArgs, NutanixMachineArgs, OwnImage
from gpufleet.nvidia.sharing import Cards

GIB = 2**30
# CAREN's limits.
_MOST_GPUS, _MOST_SUBNETS = 32, 16
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_VGPU_PROFILE = re.compile(r"-[0-9]+[ABCQ]$")


@dataclass(frozen=True)
class GpuRequest:
    name: str | None
    device_id: int | None
    count: int
    virtual: bool

    @property
    def cards(self) -> Cards:
        return Cards(self.name or f"device {self.device_id}", self.count, self.virtual)


@dataclass(frozen=True)
class Machine:
    prism_element: Text
    subnets: Sequence[Text]
    image: Text
    own_image: OwnImage | None
    """Set if the image belongs to this stack, and so may not exist yet."""
    gpu: GpuRequest | None
    boot_type: BootType
    vcpu_sockets: int
    vcpus_per_socket: int
    memory_gib: int
    disk_gib: int

    @property
    def vcpus(self) -> int:
        return self.vcpu_sockets * self.vcpus_per_socket


def is_uuid(text: str) -> bool:
    return bool(_UUID.fullmatch(text))


def resolve_machine(
    args: NutanixMachineArgs, at: At, *, needs_image: bool = True, missing_at: At | None = None
) -> Machine:
    """A missing key is reported at `missing_at`: the one place that would supply it to every machine."""
    missing_at = missing_at or at
    if "prism_element" not in args:
        missing_at.prism_element.error("required", "every machine needs a Prism Element; add its name or UUID")
    subnets = args.get("subnets", [])
    if not 0 < len(subnets) <= _MOST_SUBNETS:
        subnets_at = at.subnets if "subnets" in args else missing_at.subnets
        subnets_at.error("required", f"every machine needs 1 to {_MOST_SUBNETS} subnets; list their names or UUIDs")
    if "image" in args and "image_ref" in args:
        at.image_ref.error("image", "a machine has one image; remove this or `image`")
    elif needs_image and "image" not in args and "image_ref" not in args:
        missing_at.image.error("required", "every machine needs an image; add its name or UUID, or `imageRef`")
    reference = args.get("image_ref")
    own_image = reference.as_image() if reference else None

    def entity(value: object, at: At) -> Text:
        return "" if value is None else at.checked(value, _name_or_uuid)

    return Machine(
        prism_element=entity(args.get("prism_element"), at.prism_element),
        subnets=[entity(subnet, at.subnets[index]) for index, subnet in enumerate(subnets)],
        image=own_image.uuid if own_image else entity(args.get("image"), at.image),
        own_image=own_image,
        gpu=_gpu_request(args["gpu"], at.gpu) if "gpu" in args else None,
        boot_type=args.get("boot_type", BootType.LEGACY),
        vcpu_sockets=at.vcpu_sockets.within(args.get("vcpu_sockets", 2), 1, 1024, "machine-size"),
        vcpus_per_socket=at.vcpus_per_socket.within(args.get("vcpus_per_socket", 1), 1, 1024, "machine-size"),
        memory_gib=at.memory_gib.within(args.get("memory_gib", 4), 1, 32_768, "machine-size"),
        disk_gib=at.boot_disk.size_gib.within(args.get("boot_disk", {}).get("size_gib", 40), 1, 65_536, "machine-size"),
    )


def _name_or_uuid(text: str, at: At) -> str:
    if not text.strip() or not text.isprintable() or len(text) > 256:
        at.reject("name", f"{quoted(text)} is not a name or a UUID; copy it from Prism, on one line")
    return text.strip().lower() if is_uuid(text.strip()) else text


def _gpu_request(args: NutanixGpuArgs, at: At) -> GpuRequest:
    name = args.get("name")
    if (name is None) == ("device_id" not in args):
        at.error("gpu", "give exactly one of `name` and `deviceId`; `gpufleet gpus nutanix` lists both")
    virtual = args.get("mode") is GpuMode.VGPU
    if name is not None:
        if name != name.strip() or not name.isprintable() or len(name) > 128:
            at.name.error("gpu", f"Prism matches {quoted(name)} exactly; remove the stray spaces or characters")
        elif _VGPU_PROFILE.search(name) and not virtual:
            at.mode.error("vgpu", f"{name} is a vGPU profile, which needs its own driver; set `mode: vgpu`")
    count = at.count.within(args.get("count", 1), 1, _MOST_GPUS, "gpu-count")
    return GpuRequest(name, args.get("device_id"), count, virtual)
