"""Tables for people and JSON for programs."""

import json
import os
import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import typer

from gpufleet.values.wording import printable

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON for programs.")]


def print_json(value: Any) -> None:
    json.dump(value, sys.stdout, indent=2)
    print()


def say(text: str = "", *, color: str | None = None, err: bool = False) -> None:
    typer.secho(printable(text), fg=None if os.environ.get("NO_COLOR") else color, err=err)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A header that starts with `>` is aligned to the right."""
    # Rich is imported here because `check` has no table and a time budget.
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for header in headers:
        table.add_column(header.lstrip(">"), justify="right" if header.startswith(">") else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    # Into a pipe, each row stays on one line.
    Console(width=shutil.get_terminal_size((400, 0)).columns).print(table)


def dollars(amount: float | None, digits: int = 2) -> str:
    return "unknown" if amount is None else f"${amount:,.{digits}f}"


def span(low: object, high: object) -> str:
    return str(low) if low == high else f"{low} to {high}"
