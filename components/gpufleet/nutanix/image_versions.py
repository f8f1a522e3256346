"""CAREN reads a node image's Kubernetes version from its name."""

import re

from gpufleet.inputs.names import Version
from gpufleet.inputs.problems import At
from gpufleet.inputs.wording import quoted


def names_version(name: str, version: Version) -> bool:
    return bool(re.search(rf"(?<![0-9]){re.escape(version.bare)}(?![0-9])", name))


def check_image_name(name: str, version: Version, at: At) -> None:
    if not names_version(name, version):
        at.error(
            "image-version",
            f"CAREN refuses an image whose name lacks the cluster's version, and {quoted(name)} lacks "
            f"{version.bare}; use an image of {version}, or set `holdUpgrade` on a pool that should wait",
        )
