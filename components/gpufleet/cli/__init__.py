"""The `gpufleet` command."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from gpufleet.checks.cloud_errors import CloudError
from gpufleet.cli import (
    check,
    cost,
    diff,
    doctor,
    gpus_gcp,
    gpus_nutanix,
    init_gcp,
    init_nutanix,
    render,
    schema,
    status,
)
from gpufleet.config.documents import StackFileError
from gpufleet.starter.project import StarterError
from gpufleet.values.wording import printable

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
gpus = typer.Typer(help="Show which GPUs can be had.", no_args_is_help=True)
init = typer.Typer(help="Write a new Pulumi project.", no_args_is_help=True)
app.add_typer(gpus, name="gpus")
app.add_typer(init, name="init")


def _add(group: typer.Typer, command: Callable[..., None], example: str) -> None:
    group.command(epilog=f"Example: gpufleet {example}")(command)


_add(app, check.check, "check --strict Pulumi.prod.yaml")
_add(app, doctor.doctor, "doctor --stack prod")
_add(app, render.render, "render --stack prod")
_add(app, cost.cost, "cost --stack prod")
_add(app, diff.diff, "diff before.yaml Pulumi.prod.yaml")
_add(app, status.status, "status --stack prod --watch")
_add(app, schema.schema, "schema > stack.schema.json")
_add(gpus, gpus_gcp.gcp, "gpus gcp l4 --count 4 --region europe")
_add(gpus, gpus_nutanix.nutanix, "gpus nutanix --stack prod")
_add(init, init_gcp.gcp, "init gcp ml --project acme-ml --gpu l4 --yes")
_add(init, init_nutanix.nutanix, "init nutanix edge --url prism.example.com")


def _print_version(wanted: bool) -> None:
    if wanted:
        # This is imported late because `check` has a time budget.
        from importlib.metadata import version

        print(f"gpufleet {version('gpufleet')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Check, render, price and watch a gpufleet stack."""


def main() -> None:
    try:
        app(prog_name="gpufleet")
    except (StackFileError, CloudError, StarterError) as error:
        prefix = "" if isinstance(error, StackFileError) else "error: "
        print(prefix + printable(str(error)), file=sys.stderr)
        sys.exit(2)
