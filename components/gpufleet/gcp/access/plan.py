"""A checked `GcpAccess`, with every default filled in."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from gpufleet.checks.names import check_name
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.gcp.access.args import GcpAccessArgs
from gpufleet.gcp.images import resolve_project
from gpufleet.gcp.service_accounts import service_account_email

_LONGEST_ACCOUNT_ID = 30
_WORKLOAD_IDENTITY = re.compile(
    r"serviceAccount:[\w.:-]+\[[\w.-]+/[\w.-]+\]|principal(Set)?://iam\.googleapis\.com/\S+"
)


class Holder(StrEnum):
    """Who has an account. Each value ends that account's id."""

    CAPG = "capg"
    CONTROL_PLANE = "control-plane"
    WORKERS = "workers"


@dataclass(frozen=True)
class AccessPlan:
    name: str
    project: str
    has_key: bool
    capg_principals: Sequence[str]
    load_balancers: bool
    volumes: bool
    other_accounts: Sequence[str]

    def account_id(self, holder: Holder) -> str:
        return f"{self.name}-{holder}"

    def email(self, holder: Holder) -> str:
        # The accounts of the project example.com:ml end in ml.example.com.iam.gserviceaccount.com.
        project = ".".join(reversed(self.project.split(":")))
        return f"{self.account_id(holder)}@{project}.iam.gserviceaccount.com"

    @property
    def worker_emails(self) -> list[str]:
        return list(dict.fromkeys([self.email(Holder.WORKERS), *self.other_accounts]))

    @property
    def machine_emails(self) -> list[str]:
        """The accounts that CAPG may give a VM."""
        return list(dict.fromkeys([self.email(Holder.CONTROL_PLANE), *self.worker_emails]))


def plan_access(entry: str, args: GcpAccessArgs, at: At) -> AccessPlan:
    principals, others = args.get("capg_principals", []), args.get("other_accounts", [])
    for index, principal in enumerate(principals):
        if not _WORKLOAD_IDENTITY.fullmatch(principal):
            at.capg_principals[index].error(
                Rule.ACCESS,
                "expected a workload identity, like serviceAccount:PROJECT.svc.id.goog[NAMESPACE/NAME] "
                "or principal://iam.googleapis.com/...",
            )
    for index, email in enumerate(others):
        if service_account_email(email, at.other_accounts[index]) == "default":
            at.other_accounts[index].error(Rule.ACCESS, "a grant needs the default account's email; write that")
    return AccessPlan(
        name=check_name(
            args.get("name", entry),
            at.name,
            longest=_LONGEST_ACCOUNT_ID - len(f"-{Holder.CONTROL_PLANE}"),
            why=f", since an account's id may have {_LONGEST_ACCOUNT_ID}",
        ),
        project=resolve_project(args["project"], at.project),
        has_key=args.get("capg_key", False),
        capg_principals=list(dict.fromkeys(principals)),
        load_balancers=args.get("load_balancers", True),
        volumes=args.get("volumes", True),
        other_accounts=others,
    )
