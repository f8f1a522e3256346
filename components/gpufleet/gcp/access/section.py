"""`gpufleet:gcpAccess`, as the rest of gpufleet sees it."""

from collections.abc import Iterator, Mapping, Sequence

from gpufleet.checks.claims import Claim
from gpufleet.checks.credentials import REDACTED
from gpufleet.checks.references import Reference
from gpufleet.gcp.access.args import AccessRef, GcpAccessArgs
from gpufleet.gcp.access.plan import AccessPlan, Holder, plan_access
from gpufleet.gcp.access.render import AccessResource, render_access
from gpufleet.gcp.prerequisites import KeysAllowed, through_provider
from gpufleet.machines.sets import EVERYWHERE, MachineSet
from gpufleet.machines.sizes import NONE
from gpufleet.sections.prerequisites import Prerequisite
from gpufleet.sections.section import Referred, Section


def _machine_sets(plan: AccessPlan, resources: Sequence[AccessResource]) -> Iterator[MachineSet]:
    switches = {"capgKey": plan.has_key, "loadBalancers": plan.load_balancers, "volumes": plan.volumes}
    members = {"capgPrincipals": plan.capg_principals, "otherAccounts": plan.other_accounts}
    yield MachineSet(
        name=f"{plan.name} (access)",
        key="access",
        size=NONE,
        specs={EVERYWHERE: {}},
        settings=switches | members,
        side_effects=dict.fromkeys(switches | members, "what running clusters may do changes at once"),
        location={"project": plan.project, "name": plan.name},
        on_removal="whatever still runs as these accounts loses its rights; the APIs stay enabled",
    )


def _claims(plan: AccessPlan, resources: Sequence[AccessResource], settings: Mapping[str, object]) -> Iterator[Claim]:
    yield Claim(f"the account {plan.email(Holder.CAPG)}", "give this one another `name`")


def _prerequisites(plan: AccessPlan, settings: Mapping[str, object]) -> Iterator[Prerequisite]:
    roles = {
        "serviceusage.services.enable": "serviceusage.serviceUsageAdmin",
        "iam.roles.create": "iam.roleAdmin",
        "iam.serviceAccounts.create": "iam.serviceAccountAdmin",
        "iam.serviceAccounts.setIamPolicy": "iam.serviceAccountAdmin",
        "resourcemanager.projects.setIamPolicy": "resourcemanager.projectIamAdmin",
        **({"iam.serviceAccountKeys.create": "iam.serviceAccountKeyAdmin"} if plan.has_key else {}),
    }
    yield from through_provider(plan.project, "serviceusage", roles)
    if plan.has_key:
        yield KeysAllowed(plan.project)


SECTION = Section(
    key="gcpAccess",
    args_type=GcpAccessArgs,
    plan=plan_access,
    render=render_access,
    check_rendered=None,
    component="gpufleet.gcp.access.component:GcpAccess",
    cost=lambda plan, rendered: (),
    machine_sets=_machine_sets,
    claims=_claims,
    provider="gcp",
    live_check=None,
    prerequisites=_prerequisites,
    referred=Referred(AccessRef, lambda plan: Reference(plan, REDACTED)),
)
