"""The only list of the kinds of entry. The program, the host, the schema and every command read it."""

import pkgutil

from gpufleet.sections.section import SomeSection

# Each section comes after those that it can refer to.
_MODULES = (
    "gpufleet.gcp.access.section",
    "gpufleet.gcp.template.section",
    "gpufleet.gcp.group.section",
    "gpufleet.gcp.cluster.section",
    "gpufleet.nutanix.image.section",
    "gpufleet.nutanix.cluster.section",
    "gpufleet.nutanix.vm.section",
)
SECTIONS: tuple[SomeSection, ...] = tuple(pkgutil.resolve_name(f"{module}:SECTION") for module in _MODULES)
