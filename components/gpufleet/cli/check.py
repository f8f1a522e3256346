import os
import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from gpufleet.checks.problems import Problem, Severity
from gpufleet.checks.rules import Rule
from gpufleet.cli.loading import FileArgument, Loaded, StackOption, load
from gpufleet.cli.output import JsonFlag, print_json, say
from gpufleet.config.documents import Location, StackFileError
from gpufleet.config.git import tracked_stack_files
from gpufleet.sections.effective import in_view_of_what_is_live
from gpufleet.sections.live_checks import ask_clouds
from gpufleet.values.trees import Json
from gpufleet.values.wording import counted, printable


class Format(StrEnum):
    TEXT = "text"
    GITHUB = "github"


def check(
    file: FileArgument = None,
    stack: StackOption = None,
    tracked: Annotated[bool, typer.Option("--tracked", help="Check each Pulumi.NAME.yaml that git tracks.")] = False,
    live: Annotated[bool, typer.Option("--live", help="Also ask the clouds about names, GPUs and quota.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 for a warning too.")] = False,
    form: Annotated[Format, typer.Option("--format", help="github gives annotations in a workflow.")] = Format.TEXT,
    as_json: JsonFlag = False,
) -> None:
    """List every problem. Exits with 1 for errors, and 2 for a file that cannot be read."""
    if as_json and form is Format.GITHUB:
        raise typer.BadParameter("give either --json or --format")
    if tracked and (file or stack):
        raise typer.BadParameter("--tracked takes no file")
    stacks, unreadable = [], []
    for path in tracked_stack_files() if tracked else [file]:
        try:
            stacks.append(load(path, stack, secrets=live))
        except StackFileError as error:
            say(str(error), err=True)
            unreadable.append(_located(error))
    for loaded in (each for each in stacks if live and not each.source.report.failed):
        config, at = loaded.fleet.config, loaded.source.report.root
        ask_clouds(in_view_of_what_is_live(loaded.fleet.entries, config.under("kubernetes")), at, config.values)
    located = [*unreadable, *(pair for loaded in stacks for pair in loaded.problems)]
    if as_json:
        lacks = [{"entry": path, **vars(lack)} for loaded in stacks for path, lack in loaded.lacks]
        print_json({"problems": [_as_json(*pair) for pair in located], **({"lacks": lacks} if lacks else {})})
    elif form is Format.GITHUB:
        print(
            *dict.fromkeys(_annotation(*pair) for pair in located),
            f"gpufleet: {_counts([each for _, each in located])}",
            sep="\n",
        )
    else:
        for loaded in stacks:
            _print(loaded)
    fails = any(strict or problem.severity is Severity.ERROR for _, problem in located)
    raise typer.Exit(2 if unreadable else int(fails))


def _located(error: StackFileError) -> tuple[Location, Problem]:
    location = error.location if isinstance(error.location, Location) else Location(error.location, 1, 1)
    return location, Problem(Severity.ERROR, Rule.UNREADABLE, (), error.message)


def _print(loaded: Loaded) -> None:
    loaded.print_problems()
    for path, lack in loaded.lacks:
        say(f"{loaded.source.name}: note: {path}: {lack}")
    say(f"{loaded.source.name}: {_counts(loaded.source.report.problems)}")


def _counts(problems: list[Problem]) -> str:
    counts = (counted(sum(problem.severity is kind for problem in problems), kind) for kind in Severity)
    return ", ".join(counts) if problems else "no problems"


def _annotation(location: Location, problem: Problem) -> str:
    """A workflow command. GitHub wants the path from the repository's root, whatever folder the step runs in."""

    def escaped(text: str, special: str) -> str:
        return re.sub(f"[%\r\n{special}]", lambda found: f"%{ord(found[0]):02X}", text)

    path = Path(os.path.relpath(location.file, os.environ.get("GITHUB_WORKSPACE") or os.curdir)).as_posix()
    place = f"file={escaped(printable(path), ':,')},line={location.line},col={location.column}"
    return f"::{problem.severity} {place},title=gpufleet {problem.rule}::{escaped(problem.summary, '')}"


def _as_json(location: Location, problem: Problem) -> Json:
    return {
        "severity": problem.severity,
        "rule": problem.rule,
        "path": problem.dotted_path,
        "message": problem.message,
        **vars(location),
    }
