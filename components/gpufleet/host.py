"""Serves the components to other languages, through `pulumi package add`."""

import inspect
import json
import sys
from importlib.metadata import version
from typing import Any

import pulumi
from pulumi.provider import ConstructResult, main
from pulumi.provider.experimental.component import ComponentProvider

import gpufleet
from gpufleet.inputs.errors import FleetError, settle
from gpufleet.inputs.problems import Report
from gpufleet.inputs.shape import Shape
from gpufleet.inputs.wording import camel_case

# Not NutanixImage: a build is a Python dynamic resource, which a program in another language cannot run.
_SERVED: list[Any] = [
    gpufleet.GcpCluster,
    gpufleet.GcpInstanceGroup,
    gpufleet.GcpInstanceTemplate,
    gpufleet.NutanixCluster,
    gpufleet.NutanixVm,
]
_PYTHON_ONLY_INPUTS = ("imageRef", "templateRef")


class Host(ComponentProvider):
    def __init__(self) -> None:
        super().__init__(_SERVED, "gpufleet", None, version("gpufleet"))
        schema = json.loads(self.schema or "")
        for definition in [*schema["resources"].values(), *schema["types"].values()]:
            for name in _PYTHON_ONLY_INPUTS:
                definition.get("inputProperties", definition.get("properties") or {}).pop(name, None)
        for name in "ImageRef", "TemplateRef":
            del schema["types"][f"gpufleet:index:{name}"]
        self.schema = json.dumps(schema)

    def construct(
        self, name: str, resource_type: str, inputs: pulumi.Inputs, options: pulumi.ResourceOptions | None = None
    ) -> ConstructResult:
        """Pulumi's own mapping drops unknown keys, and turns an Output given for a record into `{}`."""
        self.validate_resource_type("gpufleet", resource_type)
        kind = next(kind for kind in _SERVED if resource_type.endswith(f":{kind.__name__}"))
        report = Report()
        args_type = inspect.get_annotations(kind.__init__)["args"]
        args = Shape(camel_keys=True).check(inputs, args_type, report.root[name])
        try:
            settle(report)
            component = kind(name, args, options)
        except FleetError as error:
            # The host reports any other exception as a crash.
            raise pulumi.InputPropertiesError(str(error), []) from None
        outputs = {camel_case(output): getattr(component, output) for output in inspect.get_annotations(kind)}
        return ConstructResult(component.urn, outputs)


def serve() -> None:
    main(Host(), sys.argv[1:])
