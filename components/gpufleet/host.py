"""Serves the components to other languages, through `pulumi package add`."""

import json
import sys

import pulumi

from gpufleet.checks.errors import FleetError
from gpufleet.checks.report import Source
from gpufleet.fleet.sections import SECTIONS
from gpufleet.pulumi_internals import component_schema, share_status_message
from gpufleet.sections.component import check_arguments, component_class, outputs_of
from gpufleet.values.trees import Json
from gpufleet.values.wording import camel_case

share_status_message()
from pulumi.provider import ConstructResult, Provider, main  # noqa: E402

_OTHER_LANGUAGE = Source(has_sections=False)


class Host(Provider):
    def __init__(self) -> None:
        served = sorted((each for each in SECTIONS if not each.python_only), key=lambda each: each.component_name)
        self._sections = {f"gpufleet:index:{section.component_name}": section for section in served}
        schema = _without_references(component_schema([component_class(section) for section in served]))
        super().__init__(schema["version"], json.dumps(schema))

    def construct(
        self, name: str, resource_type: str, inputs: pulumi.Inputs, options: pulumi.ResourceOptions | None = None
    ) -> ConstructResult:
        """Checks the raw inputs. Pulumi's own mapping drops unknown keys, and turns an Output of a record into `{}`."""
        if not (section := self._sections.get(resource_type)):
            raise pulumi.InputPropertiesError(f"gpufleet has no component {resource_type}", [])
        try:
            checked = check_arguments(section, name, inputs, options, _OTHER_LANGUAGE)
            component = component_class(section).from_entry(*checked)
        except FleetError as error:
            # The host reports any other exception as a crash.
            raise pulumi.InputPropertiesError(str(error), []) from None
        return ConstructResult(component.urn, {camel_case(key): value for key, value in outputs_of(component).items()})


def _without_references(schema: Json) -> Json:
    """The arguments without references, which are Python objects that another language cannot pass."""
    tokens = [f"gpufleet:index:{each.referred.through.__name__}" for each in SECTIONS if each.referred]
    for token in tokens:
        schema["types"].pop(token, None)
    for definition in [*schema["resources"].values(), *schema["types"].values()]:
        properties = definition.get("inputProperties") or definition.get("properties") or {}
        for key in [key for key, value in properties.items() if value.get("$ref", "").endswith(tuple(tokens))]:
            del properties[key]
    return schema


def serve() -> None:
    main(Host(), sys.argv[1:])
