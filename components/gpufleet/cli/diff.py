import tempfile
from enum import StrEnum
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from gpufleet.checks.problems import Problem, Severity
from gpufleet.checks.rules import Rule
from gpufleet.cli.diff_markdown import comment_on, comment_on_errors
from gpufleet.cli.diff_wording import left_out_of, machines_of, monthly_cost_of, spare_gpus_of
from gpufleet.cli.loading import Loaded, load, load_nothing
from gpufleet.cli.output import JsonFlag, print_json, print_table, say
from gpufleet.config.documents import StackFileError
from gpufleet.config.git import check_out
from gpufleet.fleet.budget import usage_of
from gpufleet.fleet.comparison import Comparison, compare_fleets
from gpufleet.machines.changes import Change
from gpufleet.machines.sets import Action
from gpufleet.machines.sizes import Size
from gpufleet.values.trees import Json
from gpufleet.values.wording import listing, quoted, suggestion

_NOT_ABOUT_MACHINES = (Rule.BUDGET, Rule.PLAIN_SECRET, Rule.CLEAR_TEXT_LOGIN, Rule.UNVERIFIED_TLS)
_NO_BASE = "The stack has errors at the base, so this edit cannot be compared with it."


class Format(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"


def diff(
    old: Annotated[
        Path, typer.Argument(help="The stack file as it was last applied. With --base, the one file.", allow_dash=True)
    ],
    new: Annotated[Path | None, typer.Argument(help="The stack file with the edit.", allow_dash=True)] = None,
    base: Annotated[str | None, typer.Option(metavar="REF", help="Read the old side from this git commit.")] = None,
    form: Annotated[Format, typer.Option("--format", help="markdown is a comment for a pull request.")] = Format.TEXT,
    fail_on: Annotated[
        str, typer.Option(metavar="CHANGES", help="Also exit with 1 for these changes, such as roll,delete,loosen.")
    ] = "",
    as_json: JsonFlag = False,
) -> None:
    """Show which pools would roll, grow or shrink, and why. Exits with 1 if `pulumi up` would refuse."""
    forbidden = _actions_in(fail_on)
    if (base is None) == (new is None):
        raise typer.BadParameter("give two stack files, or --base REF and one")
    if as_json and form is Format.MARKDOWN:
        raise typer.BadParameter("give either --json or --format")
    name = str(new or old)
    try:
        earlier, later = _from_git(base, old) if base is not None else (load(old, None), load(new, None))
    except StackFileError as error:
        if form is Format.MARKDOWN:
            problem = Problem(Severity.ERROR, Rule.UNREADABLE, (), error.message)
            print(comment_on_errors(name, ":x: **The stack cannot be read.**", [(error.location, problem)]))
        raise
    if form is Format.MARKDOWN and (errors := later.errors(but_for=Rule.BUDGET)):
        print(comment_on_errors(name, ":x: **The stack has errors.**", errors))
    after = later.valid(but_for=Rule.BUDGET)
    if base_error := _first_error_in(earlier):
        _exit_without_base(name, later, base_error, form, as_json=as_json)
    assert isinstance(earlier, Loaded)
    before = earlier.fleet
    comparison = compare_fleets(before, after)
    if as_json:
        print_json(_as_json(comparison))
    elif form is Format.MARKDOWN:
        print(comment_on(name, comparison))
    else:
        _print(comparison)
    failing = [change for change in comparison.changes if forbidden.intersection(change.actions)]
    for change in failing:
        actions = ", ".join(action for action in change.actions if action in forbidden)
        say(f"--fail-on: {change.name}: {actions}", color="red", err=True)
    raise typer.Exit(1 if comparison.refusals or failing else 0)


def _actions_in(text: str) -> set[Action]:
    known = {action.value.lower().replace(" ", "-"): action for action in Action}
    words = [word.strip().lower().replace(" ", "-") for word in text.split(",") if word.strip()]
    for word in words:
        if word not in known:
            raise typer.BadParameter(f"{quoted(word)} is no change; {suggestion(word, known)}", param_hint="--fail-on")
    return {known[word] for word in words}


def _from_git(ref: str, file: Path) -> tuple[Loaded | StackFileError, Loaded]:
    """Returns the stack at a commit, or why it cannot be read there, and the stack as it is now."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = check_out(ref, file, Path(scratch))
        later = load_nothing(str(file)) if copy and not file.exists() else load(file, None)
        try:
            return load(copy, None) if copy else load_nothing(str(file)), later
        except StackFileError as error:
            return error, later


def _first_error_in(earlier: Loaded | StackFileError) -> Problem | None:
    """Returns an error that leaves the earlier side's machines unknown.

    One that is only about the budget or a login does not, so the edit that mends it can be compared like any other.
    """
    if isinstance(earlier, StackFileError):
        return Problem(Severity.ERROR, Rule.UNREADABLE, (), earlier.message)
    for _, problem in earlier.errors():
        if problem.rule not in _NOT_ABOUT_MACHINES:
            return problem
    return None


def _exit_without_base(name: str, later: Loaded, error: Problem, form: Format, *, as_json: bool) -> NoReturn:
    """A comparison that could not be made is no pass. The budget needs no base, so it still holds."""
    over = later.errors()
    if as_json:
        refused = [_refusal_as_json(problem) for _, problem in over]
        print_json({"unknown": f"{_NO_BASE} The first is: {error.summary}", "refused": refused})
    elif form is Format.MARKDOWN:
        verdict = f":x: **The stack does not meet its budget.** {_NO_BASE}" if over else f":x: **{_NO_BASE}**"
        print(comment_on_errors(name, verdict, [("at the base", error), *over]))
    else:
        say(f"{_NO_BASE} The first is: {error.summary}")
    raise typer.Exit(1 if over else 2)


def _print(comparison: Comparison) -> None:
    if comparison.changes:
        rows = (
            [each.name, ", ".join(each.actions), machines_of(each), spare_gpus_of(each), "; ".join(each.reasons)]
            for each in comparison.changes
        )
        print_table(["name", "change", "machines", ">spare GPUs", "why"], rows)
        say()
    else:
        say("No machine is added, removed or replaced.")
    for change in comparison.in_place:
        say(f"Changed in place: {change.name}: {'; '.join(change.reasons)}")
    if cost := monthly_cost_of(comparison):
        say(f"Monthly cost: {cost}.")
    for each in comparison.unpriced:
        say(f"{each.name} {each.amounts}.", color="yellow")
    for names, reason in left_out_of(comparison):
        say(f"The cost leaves out {listing(names, 'and')}: {reason}.")
    for _, *sides in comparison.budget:
        say(f"Budget, at the maximum size: {' -> '.join(dict.fromkeys(sides))}.")
    for problem in comparison.refusals:
        say(f"refused: {problem.summary}", color="red")


def _as_json(comparison: Comparison) -> Json:
    sides = {"before": comparison.before, "after": comparison.after}
    return {
        "changes": list(map(_change_as_json, comparison.changes)),
        "inPlace": [{"name": change.name, "reasons": change.reasons} for change in comparison.in_place],
        "refused": list(map(_refusal_as_json, comparison.refusals)),
        "editions": {},
        "cost": {side: fleet.cost.totals for side, fleet in sides.items()},
        "unpriced": list(map(vars, comparison.unpriced)),
        "budget": {
            side: {each.key: {"used": each.used, "limit": each.limit} for each in usage_of(fleet.budget, fleet.cost)}
            for side, fleet in sides.items()
        },
    }


def _refusal_as_json(problem: Problem) -> Json:
    return {"rule": problem.rule, "path": problem.dotted_path, "message": problem.message}


def _change_as_json(change: Change) -> Json:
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
        "disturbedGpus": change.disturbed_gpus,
    }
