"""Refuses edits that would replace a cluster, or orphan what it runs on."""

from collections.abc import Mapping

from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.values.wording import quoted, snake_case


def check_identity(before: Mapping[str, str], after: Mapping[str, str], at: At) -> None:
    # The entry's name may change under a Pulumi alias.
    for key in sorted((before.keys() & after.keys()) - {"entry"}):
        if before[key] != after[key]:
            place = at
            for field in key.split("."):
                place = getattr(place, snake_case(field))
            place.error(
                Rule.IMMUTABLE,
                f"this cannot change from {quoted(before[key])} to {quoted(after[key])} on a live cluster, "
                "so put it back. To move, add a second cluster under a new name, move the workloads, "
                "and then remove this one",
            )


def runs_already(name: str, evidence: str) -> str:
    """The refusal for a new cluster whose cloud has one of that name, of which the management cluster knows nothing."""
    return (
        f"{evidence}, so a cluster {name} exists that this management cluster does not have, and no second one is "
        "built over it. If it is yours, check kubernetes:context, or restore its management cluster. If it is someone "
        "else's, set another `clusterName`. If it is left over, delete it in the cloud"
    )
