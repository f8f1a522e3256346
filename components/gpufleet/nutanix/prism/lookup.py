"""Finds things in Prism by name or UUID, asking about each one once."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

from gpufleet.inputs.extras import CloudError
from gpufleet.inputs.wording import closest, listing, quoted
from gpufleet.nutanix.machine import GpuRequest
from gpufleet.nutanix.prism.client import Prism
from gpufleet.nutanix.prism.inventory import GpuModel, gpu_models

_MOST_LISTED = 20


class UnknownNameError(CloudError):
    """Prism answered, and has no such thing, or more than one."""


class Lookup:
    def __init__(self, prism: Prism) -> None:
        self._prism = prism
        self.images = cache(prism.images)
        self.gpu_models = cache(lambda element_id: gpu_models(prism, element_id, self._vms))

    def element(self, wanted: str) -> Any:
        return _one("Prism Element", wanted, self._prism.elements)

    def subnet(self, wanted: str, element: Any) -> Any:
        def reaches(subnet: Any) -> bool:
            owners = [*(subnet.cluster_reference_list or []), *filter(None, [subnet.cluster_reference])]
            return not owners or element.ext_id in owners

        return _one(f"subnet of {element.name}", wanted, list(filter(reaches, self._prism.subnets)))

    def image(self, wanted: str) -> Any:
        return _one("image", wanted, self.images(wanted))

    def gpu(self, request: GpuRequest, element: Any) -> GpuModel:
        models = self.gpu_models(element.ext_id)
        named = [model for model in models if request.name == model.name or request.device_id == model.device_id]
        for model in named:
            if model.virtual == request.virtual:
                return model
        if named:
            mode = "vgpu" if named[0].virtual else "passthrough"
            raise UnknownNameError(f"{element.name} offers {named[0].name} only with `mode: {mode}`; set that")
        choices = [f"{quoted(model.name)} (device {model.device_id})" for model in models]
        has = f"it has {listing(choices, 'and')}" if choices else "it has no GPUs at all"
        raise UnknownNameError(f"{element.name} has no GPU {quoted(request.name or request.device_id)}; {has}")

    @cached_property
    def _vms(self) -> list[Any]:
        return self._prism.vms()


def _one(kind: str, wanted: str, entities: Sequence[Any]) -> Any:
    matches = [entity for entity in entities if wanted in (entity.name, entity.ext_id)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        ids = listing(entity.ext_id for entity in matches[:_MOST_LISTED])
        raise UnknownNameError(f"more than one {kind} is named {quoted(wanted)}; use its UUID: {ids}")
    names = sorted(entity.name for entity in entities)
    fix = f"use {listing(names[:_MOST_LISTED])}" if names else "check it in Prism"
    if match := closest(wanted, names):
        fix = f"did you mean {match}?"
    raise UnknownNameError(f"there is no {kind} {quoted(wanted)}; {fix}")
