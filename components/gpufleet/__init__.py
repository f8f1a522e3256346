"""GPU Kubernetes clusters and GPU VMs on Google Cloud and Nutanix, as Pulumi components."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpufleet.api import *  # noqa: F403
else:
    # On first use, so that the command line starts without Pulumi.
    def __getattr__(name: str) -> object:
        if name != "__all__" and not name[0].isupper():
            raise AttributeError(f"module 'gpufleet' has no attribute {name!r}")
        return getattr(importlib.import_module("gpufleet.api"), name)

    def __dir__() -> list[str]:
        return importlib.import_module("gpufleet.api").__all__
