"""Arguments of `GcpAccess`."""

from typing import NotRequired

from gpufleet.checks.entry_args import EntryArgs
from gpufleet.checks.references import Referable


class GcpAccessArgs(EntryArgs):
    """A project's APIs, and least-privilege accounts for CAPG, control planes and workers."""

    project: str
    """The project's id."""
    name: NotRequired[str]
    """The start of each account's and role's id, in at most 16 characters. Default: the entry's name."""
    capg_key: NotRequired[bool]
    """Makes a key for CAPG's account, which each cluster with this `accessRef` gives to CAPG. Default: false."""
    capg_principals: NotRequired[list[str]]
    """Workload identities that may act as CAPG's account with no key, as IAM writes them. Default: none."""
    load_balancers: NotRequired[bool]
    """Lets control planes make Services of type LoadBalancer, and their firewall rules. Default: true."""
    volumes: NotRequired[bool]
    """Lets control planes make and attach disks, for `addons.storage`. Default: true."""
    other_accounts: NotRequired[list[str]]
    """The emails of accounts of your own that machines run as. Default: none."""


class AccessRef(Referable):
    """A GcpAccess component."""
