"""A machine's names, turned into the ids that Prism's VM API takes."""

from dataclasses import dataclass

from gpufleet.inputs.trees import Json
from gpufleet.nutanix.machine import GpuRequest, is_uuid
from gpufleet.nutanix.prism.lookup import Lookup


@dataclass(frozen=True)
class Placement:
    element: str
    subnets: list[str]
    image: str
    gpus: list[Json]


def find_placement(lookup: Lookup, element: str, subnets: list[str], image: str, gpu: GpuRequest | None) -> Placement:
    """Asks Prism only about names. A device id alone is taken to be an NVIDIA card for compute."""
    gpus = []
    if gpu and gpu.name:
        model = lookup.gpu(gpu, lookup.element(element))
        gpus = [{"device_id": model.device_id, "mode": model.mode, "vendor": model.vendor}] * gpu.count
    elif gpu:
        mode = "VIRTUAL" if gpu.virtual else "PASSTHROUGH_COMPUTE"
        gpus = [{"device_id": gpu.device_id, "mode": mode, "vendor": "NVIDIA"}] * gpu.count
    return Placement(
        element=element if is_uuid(element) else lookup.element(element).ext_id,
        subnets=[name if is_uuid(name) else lookup.subnet(name, lookup.element(element)).ext_id for name in subnets],
        image=image if is_uuid(image) else lookup.image(image).ext_id,
        gpus=gpus,
    )
