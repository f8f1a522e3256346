"""pulumi-gcp's Compute resources. The SDK takes over a second to import, so it loads on first use."""

import importlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from gpufleet.values.trees import Json

if TYPE_CHECKING:
    import pulumi


def compute_sdk() -> Any:
    return importlib.import_module("pulumi_gcp.compute")


class Declared(Protocol):
    """The outputs that we read of the SDK's resources. Only a template has `metadata`, and a manager the last two."""

    name: "pulumi.Output[str]"
    self_link: "pulumi.Output[str]"
    description: "pulumi.Output[str]"
    metadata: "pulumi.Output[Json | None]"
    instance_group: "pulumi.Output[str]"
    creation_timestamp: "pulumi.Output[str]"


@dataclass(frozen=True)
class ComputeResource:
    kind: str
    """The name of its class in the SDK."""
    inputs: Json
    before_overrides: Json | None = None

    def declare(self, name: str, opts: "pulumi.ResourceOptions", /, **further_inputs: object) -> Declared:
        declared: Declared = getattr(compute_sdk(), self.kind)(name, opts=opts, **self.inputs, **further_inputs)
        return declared
