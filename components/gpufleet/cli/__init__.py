"""The `gpufleet` command."""

import atexit
import gc
import keyword
import pkgutil
import sys
from typing import Annotated

import typer

from gpufleet.checks.cloud_errors import CloudError
from gpufleet.config.documents import StackFileError
from gpufleet.starter.errors import StarterError
from gpufleet.values.wording import printable

_GROUPS = {"gpus": "Show which GPUs can be had.", "init": "Write a new Pulumi project."}
# By command, the arguments of its example. Its module is named after its words, and its function after the last.
_COMMANDS = {
    "check": "--strict Pulumi.prod.yaml",
    "doctor": "--stack prod",
    "render": "--stack prod",
    "cost": "--stack prod",
    "diff": "--base main Pulumi.prod.yaml",
    "status": "--stack prod --watch",
    "replace": "--stack prod train-h100-a-x7k2p-9fjq4",
    "import": "--context management --namespace ml train > Pulumi.prod.yaml",
    "schema": "> stack.schema.json",
    "gpus gcp": "l4 --count 4 --region europe",
    "gpus nutanix": "--stack prod",
    "init gcp": "ml --project acme-ml --gpu l4 --yes",
    "init nutanix": "edge --url prism.example.com",
}
_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


def build_app(first_word: str = "") -> typer.Typer:
    """If the word names a command, only that one is imported, since `check` has a time budget."""
    app, groups = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False), dict[str, typer.Typer]()
    app.callback()(_options)
    for name in [each for each in _COMMANDS if each.split()[0] == first_word] or _COMMANDS:
        group, _, last = name.rpartition(" ")
        if group and group not in groups:
            groups[group] = typer.Typer(help=_GROUPS[group], no_args_is_help=True)
            app.add_typer(groups[group], name=group)
        end = "_" if keyword.iskeyword(last) else ""
        command = pkgutil.resolve_name(f"{__name__}.{name.replace(' ', '_')}{end}:{last}{end}")
        groups.get(group, app).command(last, epilog=f"Example: gpufleet {name} {_COMMANDS[name]}")(command)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        # This is imported late because `check` has a time budget.
        from importlib.metadata import version

        print(f"gpufleet {version('gpufleet')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Check, render, price, watch and mend a gpufleet stack."""


def main() -> None:
    # Most of a short run is imports, whose objects all live to its end.
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    # Python would search them for cycles once more as it exits, which takes a tenth of a short run.
    atexit.register(gc.freeze)
    try:
        build_app(*sys.argv[1:2])(prog_name="gpufleet")
    except (StackFileError, CloudError, StarterError) as error:
        prefix = "" if isinstance(error, StackFileError) else "error: "
        print(prefix + printable(str(error)), file=sys.stderr)
        sys.exit(2)
