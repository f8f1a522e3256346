"""Optional dependencies."""

import importlib
from typing import Any


class CloudError(Exception):
    """A cloud or cluster could not be asked. The message is complete, and holds no secret."""


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        raise CloudError(f"{module} is not installed; install gpufleet with its [{extra}] extra") from None
