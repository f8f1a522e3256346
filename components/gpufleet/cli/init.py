"""What `init gcp` and `init nutanix` share: their flags, their prompts, and what they print."""

import os
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from gpufleet.cli.cost import print_estimate
from gpufleet.cli.output import say
from gpufleet.starter.errors import StarterError
from gpufleet.starter.origin import requirement
from gpufleet.starter.project import CLUSTER, JOB, PLACEHOLDER, Starter, write_project
from gpufleet.values.wording import printable, quoted, suggestion

FolderArgument = Annotated[Path, typer.Argument(metavar="DIR", help="Where the project goes.", file_okay=False)]
ContextOption = Annotated[str | None, typer.Option(help="The management cluster's context. Default: a placeholder.")]
NewStackOption = Annotated[str, typer.Option("--stack", "-s", metavar="NAME", help="The stack's name.")]
SourceOption = Annotated[
    str | None, typer.Option(help="A wheel, folder or git URL of gpufleet. Default: where this copy came from.")
]
NameOption = Annotated[
    str | None, typer.Option(help="Names the cluster and its accounts. Default: the folder's, with a random end.")
]
TrialFlag = Annotated[
    bool, typer.Option("--trial", help="One control-plane machine instead of three, and no deletion protection.")
]
YesFlag = Annotated[bool, typer.Option("--yes", "-y", help="Ask nothing, and take the defaults.")]


@dataclass(frozen=True)
class Questions:
    takes_defaults: bool

    def answer(
        self, flag: str, given: str | None, offer: Callable[[], Iterable[str]] = tuple, default: str = ""
    ) -> str:
        """The flag's value, or else a prompt's. The only thing on offer is the default."""
        if given is not None:
            return given.strip()
        offered = list(dict.fromkeys(offer()))
        default = offered[0] if len(offered) == 1 else default if default in offered or not offered else ""
        choices = f" ({', '.join(offered)})" if offered else ""
        if not self.takes_defaults:
            try:
                question = printable(f"{flag.replace('-', ' ')}{choices}")
                return str(typer.prompt(question, default or None, value_proc=partial(_chosen, flag, offered)))
            except typer.Abort:
                raise StarterError(f"there was no answer; give --{flag}, or --yes for the defaults") from None
        if not default:
            raise StarterError(f"--{flag} is needed{choices}")
        return default


def _chosen(flag: str, offered: list[str], typed: str) -> str:
    """The prompt asks again when this refuses an answer."""
    typed = typed.strip()
    if not offered or typed in offered:
        return typed
    if len(alike := [each for each in offered if each.lower() == typed.lower()]) == 1:
        return alike[0]
    fix = suggestion(typed, offered)
    raise typer.BadParameter(printable(f"{quoted(typed)} is not on offer, so only --{flag} can give it; {fix}"))


def finish(folder: Path, stack: str, starter: Starter, extra: str, source: str | None) -> None:
    fleet, report = starter.checked()
    for problem in report.problems:
        say(str(problem), color="yellow", err=True)
    if report.failed:
        raise StarterError("nothing was written; change the flags, and try again")
    has_own_ignores = os.path.lexists(folder / ".gitignore")
    write_project(folder, stack, starter, requirement(extra, source))
    if has_own_ignores:
        say("Your .gitignore is unchanged. Add *.kubeconfig to it, since that file is a login.", color="yellow")
    say(f"Wrote a project in {folder}. Its settings are in Pulumi.{stack}.yaml.")
    say()
    print_estimate(fleet.cost)
    if starter.notice:
        say()
        say(starter.notice, color="yellow")
    steps = [f"cd {shlex.quote(str(folder))}", f"pulumi stack init {stack}"]
    if not starter.context:
        say()
        say(f"With no --context, the management cluster is the placeholder {PLACEHOLDER}.", color="yellow")
        steps.append("pulumi config set kubernetes:context NAME")
    for name in starter.passwords_of:
        steps.append(f"pulumi config set --secret --path gpufleet:credentials.{name}.password")
    kubeconfig = f"{CLUSTER}.kubeconfig"
    steps += [
        f"gpufleet doctor --stack {stack}",
        "pulumi up",
        f"pulumi stack output --show-secrets {fleet.entries[-1].path}.kubeconfig > {kubeconfig}",
        f"kubectl --kubeconfig {kubeconfig} apply -f {JOB}",
    ]
    say()
    say("Next:")
    for step in steps:
        say(f"  {step}")
