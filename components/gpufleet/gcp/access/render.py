"""Renders APIs, accounts, roles and grants as inputs of pulumi-gcp.

Every grant adds one member. A binding or a policy would remove those that others have added.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpufleet.checks.references import Links
from gpufleet.gcp.access.plan import AccessPlan, Holder
from gpufleet.gcp.access.roles import role_named
from gpufleet.values.trees import Json

KEY = "key"
_FOR_EVERY_NODE = ("artifactregistry.reader", "logging.logWriter", "monitoring.metricWriter")


@dataclass(frozen=True)
class AccessResource:
    name: str
    kind: str
    """Its module and class in the SDK."""
    inputs: Json
    after: Sequence[str] = ()


def render_access(plan: AccessPlan, links: Links) -> list[AccessResource]:
    """Each resource comes after those that it names in `after`."""
    apis = list(_apis(plan))
    after = [each.name for each in apis]
    accounts = [_account(plan, holder, after) for holder in Holder]
    return [*apis, *accounts, *_roles(plan, after), *_uses_of_accounts(plan), *_key(plan)]


def _apis(plan: AccessPlan) -> Iterator[AccessResource]:
    for_workload_identity = ["iamcredentials", "sts"] if plan.capg_principals else []
    for api in "cloudresourcemanager", "compute", "iam", *for_workload_identity:
        # Whatever else is in the project may rely on the API by now.
        inputs = {"project": plan.project, "service": f"{api}.googleapis.com", "disable_on_destroy": False}
        yield AccessResource(f"api/{api}", "projects.Service", inputs)


def _account(plan: AccessPlan, holder: Holder, after: Sequence[str]) -> AccessResource:
    inputs = {"project": plan.project, "account_id": plan.account_id(holder), "display_name": f"gpufleet {holder}"}
    return AccessResource(holder, "serviceaccount.Account", inputs, after)


def _roles(plan: AccessPlan, apis: Sequence[str]) -> Iterator[AccessResource]:
    def grant(holder: Holder, name: str, role: str, *after: str) -> AccessResource:
        inputs = {"project": plan.project, "role": role, "member": f"serviceAccount:{plan.email(holder)}"}
        return AccessResource(f"{holder}/{name}", "projects.IAMMember", inputs, [holder, *after])

    wanted = {"capg": True, "nodes": True, "load_balancers": plan.load_balancers, "volumes": plan.volumes}
    for role in (role_named(name) for name in wanted if wanted[name]):
        role_id, name = f"{plan.name}_{role.name}".replace("-", "_"), f"role/{role.name}"
        inputs = {"project": plan.project, "role_id": role_id, "title": role.title, "permissions": role.permissions}
        yield AccessResource(name, "projects.IAMCustomRole", inputs, apis)
        holder = Holder.CAPG if role.name == Holder.CAPG else Holder.CONTROL_PLANE
        yield grant(holder, role.name, f"projects/{plan.project}/roles/{role_id}", name)
    for holder in Holder.CONTROL_PLANE, Holder.WORKERS:
        yield from (grant(holder, name, f"roles/{name}") for name in _FOR_EVERY_NODE)


def _uses_of_accounts(plan: AccessPlan) -> Iterator[AccessResource]:
    """These are granted on each account. On the project, they would reach every account in it."""

    def grant(member: str, role: str, email: str) -> AccessResource:
        inputs = {"service_account_id": f"projects/-/serviceAccounts/{email}", "role": role, "member": member}
        return AccessResource(f"{member} as {email}", "serviceaccount.IAMMember", inputs, list(Holder))

    # Google asks for this right to make a VM that runs as an account, and to attach a disk to one.
    uses = {Holder.CAPG: plan.machine_emails, Holder.CONTROL_PLANE: plan.worker_emails if plan.volumes else []}
    for holder, emails in uses.items():
        for email in emails:
            yield grant(f"serviceAccount:{plan.email(holder)}", "roles/iam.serviceAccountUser", email)
    for principal in plan.capg_principals:
        yield grant(principal, "roles/iam.workloadIdentityUser", plan.email(Holder.CAPG))


def _key(plan: AccessPlan) -> Iterator[AccessResource]:
    if plan.has_key:
        inputs = {"service_account_id": f"projects/{plan.project}/serviceAccounts/{plan.email(Holder.CAPG)}"}
        yield AccessResource(KEY, "serviceaccount.Key", inputs, [Holder.CAPG])
