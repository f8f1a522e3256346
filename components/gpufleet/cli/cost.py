from gpufleet.checks.rules import Rule
from gpufleet.cli.loading import FileArgument, StackOption, load
from gpufleet.cli.output import JsonFlag, dollars, print_json, print_table, say, span
from gpufleet.fleet.budget import usage_of
from gpufleet.fleet.cost import LEFT_OUT, Estimate, monthly
from gpufleet.machines.sizes import EXTERNAL
from gpufleet.sections.costs import HOURS_PER_MONTH, Billed, CostLine
from gpufleet.values.trees import Json
from gpufleet.values.wording import listing


def cost(file: FileArgument = None, stack: StackOption = None, as_json: JsonFlag = False) -> None:
    """Show GPUs and list prices at minimum and maximum size."""
    fleet = load(file, stack).valid(but_for=Rule.BUDGET)
    estimate = fleet.cost
    if as_json:
        print_json({"lines": [_as_json(line) for line in estimate.lines], "totals": estimate.totals})
    else:
        print_estimate(estimate)
        for usage in usage_of(fleet.budget, estimate):
            say(f"Budget, at the maximum size: {usage}.")
        held = [f"{each.settings.entry}/{pool.name}" for each in fleet.clusters for pool in each.pools if pool.held]
        if held:
            say(
                f"Held pools may run other machines than the file has: {listing(held, 'and')}. "
                "`pulumi preview` goes by what they run."
            )


def print_estimate(estimate: Estimate) -> None:
    headers = ["name", "machine", "GPU", ">machines", ">GPUs", ">each, hourly", ">hourly", ">monthly"]
    print_table(headers, [*map(_row, estimate.lines), _total_row(estimate)])
    say()
    if estimate.unpriced:
        names = listing(estimate.unpriced, "and")
        say(f"The total leaves out {names}: the catalog has no price, and gpufleet:prices can state one.")
    if estimate.unsized:
        say(f"The total leaves out {listing(estimate.unsized, 'and')}: others set the size.")
    dates = f" as of {listing(estimate.price_dates, 'and')}" if estimate.price_dates else ""
    if dates:
        say(f"List prices in USD{dates}, at {HOURS_PER_MONTH} hours a month. Spot prices move fast.")
    say(f"Not included: {LEFT_OUT}.")


def _row(line: CostLine) -> list[object]:
    bounds = line.size.min, line.size.max
    prices = [
        dollars(line.hourly(1)),
        span(*(dollars(line.hourly(count)) for count in bounds)),
        span(*(dollars(monthly(line.hourly(count)), 0) for count in bounds)),
    ]
    if not line.size.max:
        prices[1:] = "", ""
    gpus = span(*map(line.gpus, bounds)) if line.cards else ""
    counts = ["?", "?"] if line.size == EXTERNAL else [span(*bounds), gpus]
    shown = prices if line.price or not line.is_owned else ["-"] * 3
    return [line.name, line.machine, line.cards or "", *(counts if line.kind is Billed.MACHINES else ["", ""]), *shown]


def _total_row(estimate: Estimate) -> list[object]:
    totals = estimate.totals
    hourly = span(*(dollars(amount) for amount in totals["hourly"].values()))
    per_month = span(*(dollars(amount, 0) for amount in totals["monthly"].values()))
    label = "total, at least" if estimate.unpriced or estimate.unsized else "total"
    return [label, "", "", "", span(*totals["gpus"].values()), "", hourly, per_month]


def _as_json(line: CostLine) -> Json:
    counts = {"min": line.size.min, "max": line.size.max}
    return {
        "name": line.name,
        "machine": line.machine,
        "gpu": line.cards.name if line.cards else None,
        "kind": line.kind,
        "machines": {bound: line.machines(count) for bound, count in counts.items()},
        "gpus": {bound: line.gpus(count) for bound, count in counts.items()},
        "hourlyEach": line.hourly(1),
        "hourly": {bound: line.hourly(count) for bound, count in counts.items()},
        "monthly": {bound: monthly(line.hourly(count)) for bound, count in counts.items()},
        "priceAsOf": line.price.as_of if line.price else None,
    }
