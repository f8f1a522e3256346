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
# None of these reaches the Compute API, whatever IAM grants. The first is for pulling images, and reads buckets too.
_STORAGE, *_LOGS_AND_METRICS = (
    f"https://www.googleapis.com/auth/{scope}"
    for scope in ("devstorage.read_only", "logging.write", "monitoring.write")
)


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


def worker_account(email: Text | None, control_plane: Account, at: At, *, chosen: bool, pulls: bool) -> Account:
    """Limits a worker's scopes if its account could read the CA's key.

    `chosen` is true if the pool names the account, and `pulls` if its nodes log in to a registry as that account.
    """

    def scopes(emails: list[str | None], at: At) -> list[str]:
        own, planes = emails
        # In older organisations the default account is an Editor of the project, and so may read every bucket.
        is_default = own in (None, _DEFAULT) or str(own).endswith("-compute@developer.gserviceaccount.com")
        if not (is_default or own == planes):
            return list(SCOPES)
        reads_storage = pulls or not is_default
        if chosen:
            whose = "the control plane's account" if own == planes else "the project's default account"
            at.warn(
                Rule.SHARED_ACCOUNT,
                f"this is {whose}, so workers may use it only for {'storage, ' * reads_storage}logs and metrics; "
                "give the pools a `serviceAccount` of their own, with no Compute role",
            )
        return [_STORAGE, *_LOGS_AND_METRICS] if reads_storage else _LOGS_AND_METRICS

    return Account(email, at.checked(when_known([email, control_plane.email], list), scopes))
