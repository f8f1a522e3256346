"""A machine's names, turned into the ids that Prism's VM API takes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gpufleet.nutanix.machine import GpuRequest, is_uuid
from gpufleet.nutanix.prism.lookup import Lookup
from gpufleet.values.trees import Json


@dataclass(frozen=True)
class Placement:
    element: str
    subnets: list[str]
    image: str
    gpus: list[Json]
    project: str | None = None
    categories: list[str] = field(default_factory=list)


def find_placement(
    lookup: Lookup,
    element: str,
    subnets: list[str],
    image: str,
    gpu: GpuRequest | None,
    project: str | None = None,
    categories: Mapping[str, str] | None = None,
) -> Placement:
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
        project=project if project is None or is_uuid(project) else lookup.project(project).ext_id,
        categories=[lookup.category(*pair).ext_id for pair in (categories or {}).items()],
    )
