"""The service accounts that a cluster's VMs run as, and how much of each a VM may use.

CAPG keeps a VM's bootstrap data in its metadata, and a control plane's holds the cluster's CA keys. The cloud
controller needs the right to read VMs, which returns that metadata. And any Pod can use its node's account.
"""

from dataclasses import dataclass

from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.gcp.service_accounts import SCOPES
from gpufleet.values.outputs import Text, when_known
from gpufleet.values.trees import Json

_DEFAULT = "default"
# Enough to pull images and to write logs and metrics. None of these reaches the Compute API, whatever IAM grants.
_LIMITED_SCOPES = [
    f"https://www.googleapis.com/auth/{scope}"
    for scope in ("devstorage.read_only", "logging.write", "monitoring.write")
]


@dataclass(frozen=True)
class Account:
    email: Text | None
    """None for the project's default account."""
    scopes: object
    """A list, or the Output of one."""

    @property
    def manifest(self) -> Json | None:
        """The machine's `serviceAccounts`. Without it, CAPG uses the project's default account with every scope."""
        if self.email is None and self.scopes == SCOPES:
            return None
        return {"email": _DEFAULT if self.email is None else self.email, "scopes": self.scopes}


def control_plane_account(email: Text | None) -> Account:
    return Account(email, SCOPES)


def worker_account(email: Text | None, control_plane: Account, at: At, *, chosen: bool) -> Account:
    """Limits a worker's scopes if its account could read the CA's key. `chosen` is true if the pool names it."""

    def is_privileged(emails: list[str | None], at: At) -> bool:
        own, planes = emails
        # In older organisations the default account is an Editor of the project.
        is_default = own in (None, _DEFAULT) or str(own).endswith("-compute@developer.gserviceaccount.com")
        if not (is_default or own == planes):
            return False
        whose = "the control plane's account" if own == planes else "the project's default account"
        fix = "give the pools a `serviceAccount` of their own, with no Compute role"
        if chosen:
            at.warn(
                Rule.SHARED_ACCOUNT, f"this is {whose}, so workers may use it only for storage, logs and metrics; {fix}"
            )
        return True

    privileged = at.checked(when_known([email, control_plane.email], list), is_privileged)
    return Account(email, when_known(privileged, lambda known: _LIMITED_SCOPES if known else SCOPES))
