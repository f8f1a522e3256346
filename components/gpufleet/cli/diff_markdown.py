"""An edit as a comment on a pull request.

Whatever may hold a user's text is a code span, in which GitHub makes no link, mention, image or HTML.
"""

import re
from collections.abc import Iterable, Sequence

from gpufleet.checks.problems import Problem
from gpufleet.cli.diff_wording import left_out_of, machines_of, monthly_cost_of, spare_gpus_of
from gpufleet.cli.output import span
from gpufleet.config.documents import Location
from gpufleet.fleet.comparison import Comparison
from gpufleet.fleet.cost import at_least
from gpufleet.machines.changes import Change
from gpufleet.machines.sets import Action
from gpufleet.values.wording import counted, printable, shortened

# GitHub takes 65,536 characters. These add up to less, in bytes, which leaves room for the headings and a marker.
_CHANGES_BYTES, _REFUSALS_BYTES, _NOTES_BYTES = 30_000, 12_000, 4_000
_LONGEST_TEXT, _MOST_REASONS = 500, 4


def comment_on(file: str, comparison: Comparison) -> str:
    changes = sorted(comparison.changes, key=lambda change: (not change.disturbs, Action.LOOSEN not in change.actions))
    blocks = [_heading(file, _verdict(comparison))]
    blocks += _bullets((_code(each.summary) for each in comparison.refusals), _REFUSALS_BYTES)
    blocks += [_totals(comparison)]
    blocks += _bullets((f"{_code(each.name)} {each.amounts}" for each in comparison.unpriced), _NOTES_BYTES)
    if changes:
        rows, more = _within(map(_row, changes), _CHANGES_BYTES)
        blocks += [
            "\n".join(["| name | change | machines | spare GPUs | why |", "|---|---|---|---|---|", *rows]),
            *more,
        ]
    in_place = (f"{_code(each.name)}: {_reasons(each)}" for each in comparison.in_place)
    left_out = (f"{_code(name)}: {reason}" for names, reason in left_out_of(comparison) for name in names)
    for title, items in ("Changed in place", in_place), ("Left out of the cost", left_out):
        if listed := _bullets(items, _NOTES_BYTES):
            blocks += [f"<details><summary>{title}</summary>", *listed, "</details>"]
    return "\n\n".join(blocks)


def comment_on_errors(file: str, verdict: str, errors: Sequence[tuple[Location | str, Problem]]) -> str:
    items = (_code(f"{location}: {problem.summary}") for location, problem in errors)
    return "\n\n".join([_heading(file, verdict), *_bullets(items, _CHANGES_BYTES)])


def _heading(file: str, verdict: str) -> str:
    return f"### gpufleet: {_code(file)}\n\n{verdict}"


def _verdict(comparison: Comparison) -> str:
    if comparison.refusals:
        return ":x: **`pulumi up` would refuse this edit.**"
    loosened = [change.name for change in comparison.changes if Action.LOOSEN in change.actions]
    loosens = f"loosens a safeguard, in {counted(len(loosened), 'place')}"
    if disturbing := [change for change in comparison.changes if change.disturbs]:
        gpus = comparison.disturbed_gpus
        spare = sum(change.spare_gpus for change in disturbing)
        extent = f"on up to {counted(gpus, 'GPU')}" if gpus else f"in {counted(len(disturbing), 'place')}"
        notes = [f"It needs {counted(spare, 'spare GPU')}."] if spare else []
        notes += [f"It also {loosens}."] if loosened else []
        return " ".join([f":warning: **This edit can restart, evict or remove what runs, {extent}.**", *notes])
    if loosened:
        return f":warning: **This edit {loosens}.** No running machine is replaced or removed."
    if comparison.changes:
        return ":white_check_mark: **No running machine is replaced or removed.**"
    return ":white_check_mark: **No machine is added, removed or replaced.**"


def _totals(comparison: Comparison) -> str:
    estimates = comparison.before.cost, comparison.after.cost
    gpus = dict.fromkeys(at_least(span(*each.totals["gpus"].values()), each.has_every_gpu) for each in estimates)
    lines = [f"**Monthly cost:** {cost}"] if (cost := monthly_cost_of(comparison)) else []
    lines.append(f"**GPUs:** {' -> '.join(gpus)}")
    lines += (f"**Budget:** {' -> '.join(dict.fromkeys(sides))}" for _, *sides in comparison.budget)
    # GitHub would take the text between two dollar signs for a formula.
    return "\n".join(f"- {line}" for line in lines).replace("$", "\\$")


def _row(change: Change) -> str:
    spare = spare_gpus_of(change)
    cells = [
        _code(change.name),
        f"**{', '.join(change.actions)}**",
        machines_of(change),
        spare and _code(spare),
        _reasons(change),
    ]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _reasons(change: Change) -> str:
    """Effects come first, since an eviction matters more than the setting that causes it."""
    settings = [each for each in change.reasons if each not in change.effects]
    more = [f"and {len(settings) - _MOST_REASONS} more"] if len(settings) > _MOST_REASONS else []
    return "<br>".join([*map(_code, [*dict.fromkeys(change.effects), *settings[:_MOST_REASONS]]), *more])


def _bullets(items: Iterable[str], room: int) -> list[str]:
    lines, more = _within((f"- {item}" for item in items), room)
    return ["\n".join(lines), *more] if lines else more


def _within(lines: Iterable[str], room: int) -> tuple[list[str], list[str]]:
    """As many as fit, and a sentence about the rest if there is one."""
    kept, left_out = [], 0
    for line in lines:
        room -= len(line.encode()) + 1
        if room >= 0:
            kept.append(line)
        else:
            left_out += 1
    return kept, [f"And {left_out:,} more, which `gpufleet diff` lists."] if left_out else []


def _code(text: str) -> str:
    text = shortened(printable(text), _LONGEST_TEXT)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text or not text else f"`{text}`"
