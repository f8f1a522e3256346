"""Finds entries of one stack that would take each other's objects, cloud resources or addresses."""

from collections.abc import Iterator, Sequence

from gpufleet.checks.claims import Claim, Use
from gpufleet.checks.report import Report
from gpufleet.checks.rules import Rule
from gpufleet.config.stack_config import StackConfig
from gpufleet.sections.section import SomeEntry


def claims_of(entry: SomeEntry, config: StackConfig) -> list[Claim | Use]:
    return entry.claims(config.under(entry.section.provider))


def users_in(entries: Sequence[SomeEntry], config: StackConfig) -> dict[str, str]:
    """For each thing that an entry uses and does not make, the path of such an entry."""
    return {use.subject: entry.path for entry in entries for use in claims_of(entry, config) if isinstance(use, Use)}


def check_collisions(entries: Sequence[SomeEntry], config: StackConfig, report: Report) -> None:
    """Reports each pair of entries once, at the later of the two, however much they share."""
    owners: dict[str, SomeEntry] = {}
    uses: list[tuple[SomeEntry, Use]] = []
    for entry in entries:
        reported = {entry}
        for claim in [*_object_claims(entry), *claims_of(entry, config)]:
            if isinstance(claim, Use):
                uses.append((entry, claim))
            elif (owner := owners.setdefault(claim.subject, entry)) not in reported:
                reported.add(owner)
                message = f"{claim.subject} also belongs to {owner.path}; {claim.fix}"
                report.root.move_to(entry.place).error(Rule.COLLISION, message)
    for entry, use in uses:
        if maker := owners.get(use.subject):
            use.waivers.doubt(report.root.move_to(entry.place).network, Rule.SHARED_NETWORK, use.warning(maker.path))


def _object_claims(entry: SomeEntry) -> Iterator[Claim]:
    if cluster := entry.cluster:
        for item in [cluster.cluster, *cluster.objects]:
            yield Claim(f"{item.kind} {cluster.settings.namespace}/{item.name}", "rename one of the clusters or pools")
