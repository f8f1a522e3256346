"""Checks that a cluster's `accessRef` grants what the cluster needs."""

from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.gcp.access.plan import AccessPlan
from gpufleet.gcp.cluster.args import GcpClusterArgs
from gpufleet.gcp.service_accounts import service_account_email
from gpufleet.values.outputs import Text, TextInput


def check_access(access: AccessPlan, args: GcpClusterArgs, at: At, *, has_storage: bool) -> None:
    if access.project != args["project"]:
        at.access_ref.error(Rule.ACCESS, f"its roles hold only in {access.project}; use an entry of this project")
    if access.has_key and "credentials" in args:
        at.credentials.error(Rule.ACCESS, "`accessRef` gives CAPG a key already; remove this, or its `capgKey`")
    if has_storage and not access.volumes:
        at.addons.storage.error(Rule.ACCESS, "no volume could be made; set `volumes: true` in the `gcpAccess` entry")


def resolve_account(written: TextInput, access: AccessPlan | None, at: At) -> Text:
    def usable(text: str, at: At) -> str:
        if service_account_email(text, at) and access and text not in access.machine_emails:
            fix = "list it in the `otherAccounts` of the `gcpAccess` entry"
            at.warn(Rule.ACCESS, f"CAPG makes no VM with this account unless it may use it; {fix}")
        return text

    return at.checked(written, usable)
