from typing import NotRequired

from gpufleet.capi.args import ClusterArgs, PoolArgs


class AcmePoolArgs(PoolArgs):
    """A pool."""

    size: NotRequired[str]
    """Default: `small`."""


class AcmeClusterArgs(ClusterArgs):
    """A cluster on Acme."""

    address: str
    """The control plane's address."""
    pools: dict[str, AcmePoolArgs]
    """Pools by name."""
