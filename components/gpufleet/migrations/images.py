"""Keeps the Nutanix images that an earlier release named otherwise.

Those releases could import an image through Pulumi's Nutanix provider, under a name whose hash left the API out. The
name of any image built from it then differed too. A new name means a new UUID, which would replace every node that
boots from the image. So an image keeps its former name, and an import its resource, until its entry is edited.
"""

import importlib
from typing import TYPE_CHECKING

from gpufleet.pulumi_internals import block_on, stored_outputs, value_of
from gpufleet.values.outputs import Text, as_output, when_known
from gpufleet.values.trees import Json, digest

if TYPE_CHECKING:
    import pulumi


def former_name(recipe: Json) -> Text | None:
    """Returns the name that those releases gave an image, or None if that is the same as today's."""
    content = dict(recipe["content"])
    if content.pop("api", None) is None:
        if (source := recipe["source"] and former_name(recipe["source"])) is None:
            return None
        content["image"] = source
    return when_known(content, lambda known: f"{recipe['prefix']}-{digest(known)}")


def kept_name(component: "pulumi.ComponentResource", recipe: Json) -> str | None:
    """Returns the image's former name if the stack's state has it under that name."""
    if (former := former_name(recipe)) is None:
        return None
    stored: str | None = stored_outputs(component, ["image_name"]).get("image_name")
    return stored if stored and stored == block_on(value_of(as_output(former))) else None


def declare_providers_import(
    entry: str, name: str, recipe: Json, options: "pulumi.ResourceOptions"
) -> "pulumi.CustomResource":
    """Declares an import as those releases did. A resource that left the program would be deleted."""
    url, checksum = recipe["content"]["url"], recipe["content"]["checksum"]
    image: pulumi.CustomResource = importlib.import_module("pulumi_nutanix").Image(
        entry,
        name=name,
        image_type="DISK_IMAGE",
        source_uri=url,
        checksum={"checksum_algorithm": "SHA_256" if len(checksum) == 64 else "SHA_1", "checksum_value": checksum},
        opts=options,
    )
    return image
