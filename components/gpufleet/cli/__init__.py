"""The `gpufleet` command."""

import sys

import typer

from gpufleet.checks.cloud_errors import CloudError
from gpufleet.cli import check, cost, diff, gpus_gcp, gpus_nutanix, render, schema, status
from gpufleet.config.documents import StackFileError
from gpufleet.values.wording import printable

app = typer.Typer(
    help="Check, render, price and watch a gpufleet stack.", no_args_is_help=True, pretty_exceptions_enable=False
)
for command in check.check, render.render, cost.cost, diff.diff, status.status, schema.schema:
    app.command()(command)

gpus = typer.Typer(help="Show which GPUs can be had.", no_args_is_help=True)
gpus.command("gcp")(gpus_gcp.gcp)
gpus.command("nutanix")(gpus_nutanix.nutanix)
app.add_typer(gpus, name="gpus")


def main() -> None:
    try:
        app(prog_name="gpufleet")
    except (StackFileError, CloudError) as error:
        prefix = "error: " if isinstance(error, CloudError) else ""
        print(prefix + printable(str(error)), file=sys.stderr)
        sys.exit(2)
