from pathlib import Path
from typing import Annotated

import typer

from gpufleet.cli.loading import load
from gpufleet.cli.output import JsonFlag, dollars, print_json, print_table, say, span
from gpufleet.fleet.changes import changes_between, defaults_changed_between
from gpufleet.fleet.cost import Estimate
from gpufleet.fleet.refusals import refusals_between
from gpufleet.machines.changes import Change
from gpufleet.machines.sets import Action
from gpufleet.machines.sizes import Size
from gpufleet.values.trees import Json
from gpufleet.values.wording import listing


def diff(
    old: Annotated[Path, typer.Argument(help="The stack file as it was last applied.", allow_dash=True)],
    new: Annotated[Path, typer.Argument(help="The stack file with the edit.", allow_dash=True)],
    as_json: JsonFlag = False,
) -> None:
    """Show which pools would roll, grow or shrink, and why. Exits with 1 if `pulumi up` would refuse."""
    earlier = load(old, None)
    before = earlier.valid() if earlier.source.report.failed else earlier.fleet
    after = load(new, None).valid()
    found, refusals = changes_between(before, after), refusals_between(before, after)
    changes, in_place = ([each for each in found if bool(each.actions) is wanted] for wanted in (True, False))
    defaults = defaults_changed_between(before, after)
    if as_json:
        print_json(
            {
                "changes": [_as_json(change) for change in changes],
                "inPlace": [{"name": change.name, "reasons": change.reasons} for change in in_place],
                "refused": [{"rule": one.rule, "path": one.dotted_path, "message": one.message} for one in refusals],
                "editions": {
                    entry: [{"what": one.what, "why": one.why, "rolls": one.rolls} for one in changed]
                    for entry, changed in defaults.items()
                },
                "cost": {"before": before.cost.totals, "after": after.cost.totals},
            }
        )
    else:
        if changes:
            print_table(["name", "change", "machines", ">spare GPUs", "why"], map(_row, changes))
            say()
        else:
            say("No machine is added, removed or replaced.")
        for change in in_place:
            say(f"Changed in place: {change.name}: {'; '.join(change.reasons)}")
        for entry, changed in defaults.items():
            say(f"The new edition of {entry} changes these defaults, where they apply:")
            for one in changed:
                say(f"  {one.what}. {one.why}.")
        if any(line.billed for line in [*before.cost.lines, *after.cost.lines]):
            _print_cost(before.cost, after.cost)
        for problem in refusals:
            say(f"refused: {problem.summary}", color="red")
    raise typer.Exit(1 if refusals else 0)


def _row(change: Change) -> list[object]:
    sizes = dict.fromkeys(str(size or 0) for size in (change.before, change.after))
    spare = f"{change.spare_gpus} x {change.gpu}" if change.spare_gpus else "0" if Action.ROLL in change.actions else ""
    machines = "" if list(sizes) == ["0"] else " -> ".join(sizes)
    return [change.name, ", ".join(change.actions), machines, spare, "; ".join(change.reasons)]


def _print_cost(before: Estimate, after: Estimate) -> None:
    old, new = before.totals["monthly"], after.totals["monthly"]
    ranges = [span(*(dollars(amount, 0) for amount in totals.values())) for totals in (old, new)]
    deltas = [f"{new[bound] - old[bound]:+,.0f}" for bound in old if None not in (old[bound], new[bound])]
    change = f" ({span(*deltas)})" if len(deltas) == 2 else ""
    say(f"Monthly cost: {ranges[0]}, unchanged." if old == new else f"Monthly cost: {' -> '.join(ranges)}{change}.")
    if unpriced := sorted({*before.unpriced, *after.unpriced}):
        say(f"That leaves out {listing(unpriced, 'and')}: the catalog has no price.")
    if unsized := sorted({*before.unsized, *after.unsized}):
        say(f"That leaves out {listing(unsized, 'and')} wherever others set the size.")


def _as_json(change: Change) -> Json:
    def bounds(size: Size | None) -> Json | None:
        return dict(vars(size)) if size else None

    return {
        "name": change.name,
        "actions": change.actions,
        "before": bounds(change.before),
        "after": bounds(change.after),
        "reasons": change.reasons,
        "gpu": change.gpu,
        "spareGpus": change.spare_gpus,
    }
