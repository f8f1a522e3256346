"""Finds things in Prism by name or UUID, asking about each one once."""

from collections.abc import Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any

from gpufleet.checks.cloud_errors import CloudError
from gpufleet.nutanix.machine import GpuRequest
from gpufleet.nutanix.prism.client import Prism
from gpufleet.nutanix.prism.inventory import GpuInventory, gpu_models
from gpufleet.values.wording import closest, listing, quoted

_MOST_LISTED = 20


class UnknownNameError(CloudError):
    """Prism answered, and has no such thing, or more than one."""


class Lookup:
    def __init__(self, prism: Prism, *, counts_cards: bool = True) -> None:
        """Counting free cards means listing VMs, which a caller that wants only ids can do without."""
        self._prism = prism
        self.images, self._categories = cache(prism.images), cache(prism.categories)
        self.vm_names_starting = prism.vm_names_starting
        holders = prism.gpu_holders if counts_cards else lambda element_id: []
        self.gpu_models = cache(lambda element_id: gpu_models(prism, element_id, holders(element_id)))

    def element(self, wanted: str) -> Any:
        return _one("Prism Element", wanted, self._prism.elements)

    def subnet(self, wanted: str, element: Any) -> Any:
        return _one(f"subnet of {element.name}", wanted, self.subnets_of(element))

    def subnets_of(self, element: Any) -> list[Any]:
        def reaches(subnet: Any) -> bool:
            owners = [*(subnet.cluster_reference_list or []), *filter(None, [subnet.cluster_reference])]
            return not owners or element.ext_id in owners

        return list(filter(reaches, self._prism.subnets))

    def storage_container(self, wanted: str, element: Any) -> Any:
        own = [each for each in self._prism.storage_containers if each.cluster_ext_id == element.ext_id]
        return _one(f"storage container on {element.name}", wanted, own)

    def project(self, wanted: str) -> Any:
        return _one("project", wanted, self._prism.projects)

    def category(self, key: str, value: str) -> Any:
        values = [SimpleNamespace(name=each.value, ext_id=each.ext_id) for each in self._categories(key)]
        return _one(f"{quoted(key)} category", value, values)

    def image(self, wanted: str) -> Any:
        return _one("image", wanted, self.images(wanted))

    def gpu(self, request: GpuRequest, element: Any) -> GpuInventory:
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
