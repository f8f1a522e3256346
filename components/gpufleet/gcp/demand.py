"""A set of identical VMs, as costs and live checks see it."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpufleet.capi.scaling import Size
from gpufleet.gcp.machine import Machine
from gpufleet.inputs.credentials import CredentialsArgs
from gpufleet.inputs.later import Text
from gpufleet.inputs.problems import At


@dataclass(frozen=True)
class Demand:
    name: str
    machine: Machine
    image: Text | None
    size: Size
    project: str | None
    region: str | None
    zones: Sequence[str]
    vm_names: str
    """A regular expression for the names of these VMs."""
    live_checks: bool
    at: At
    reservation: str | None = None
    credentials: CredentialsArgs | None = None
