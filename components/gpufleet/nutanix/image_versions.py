"""CAREN reads a node image's Kubernetes version from its name."""

import re

from gpufleet.checks.names import Version
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.values.wording import quoted


def names_version(name: str, version: Version) -> bool:
    return bool(re.search(rf"(?<![0-9]){re.escape(version.bare)}(?![0-9])", name))


def check_image_name(name: str, version: Version, at: At) -> None:
    if not names_version(name, version):
        at.error(
            Rule.IMAGE_VERSION,
            f"CAREN refuses an image whose name lacks the cluster's version, and {quoted(name)} lacks "
            f"{version.bare}; use an image of {version}, or set `holdUpgrade` on a pool that should wait",
        )
