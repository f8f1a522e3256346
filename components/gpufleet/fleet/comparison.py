"""All that a reviewer is told of an edit, whatever the format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gpufleet.capi.diff.declared import baseline_of
from gpufleet.capi.diff.effective import effective
from gpufleet.checks.problems import Problem, Severity
from gpufleet.checks.report import Report
from gpufleet.fleet.budget import usage_of
from gpufleet.fleet.changes import changes_between
from gpufleet.fleet.check import Fleet
from gpufleet.fleet.cost import Estimate
from gpufleet.fleet.loosenings import loosenings
from gpufleet.fleet.reasons import with_stack_keys
from gpufleet.fleet.refusals import check_edits
from gpufleet.machines.changes import Change
from gpufleet.machines.sizes import EXTERNAL
from gpufleet.sections.costs import Billed, CostLine
from gpufleet.values.wording import counted

_ON_EVERY_NODE = ("/cni (add-on)", "/gpu-operator (add-on)")


@dataclass(frozen=True)
class UnpricedChange:
    """An edit to a line whose price or size is not known on one side. It counts only what has no price."""

    name: str
    machines: int | None = None
    gpus: int | None = None
    bound: str = "max"
    """The size that the counts are at. It is `min` only if the maximum has not changed."""

    @property
    def amounts(self) -> str:
        counts = (("machine", self.machines), ("GPU", self.gpus))
        words = [f"{'adds' if n > 0 else 'removes'} {counted(abs(n), noun)}" for noun, n in counts if n]
        where = "" if self.bound == "max" else f" {'to' if (self.machines or 0) > 0 else 'from'} its minimum"
        return f"{' and '.join(words) or 'changes'}{where}, at an unknown price"


@dataclass(frozen=True)
class Comparison:
    before: Fleet
    after: Fleet
    changes: Sequence[Change]
    in_place: Sequence[Change]
    """Those that disturb nothing."""
    refusals: Sequence[Problem]
    unpriced: Sequence[UnpricedChange]

    @property
    def disturbed_gpus(self) -> int:
        """The most GPUs whose work the edit can end. Harm to a cluster's network or operator reaches all of them."""
        by_entry: dict[tuple[str, str], list[Change]] = {}
        for change in self.changes:
            by_entry.setdefault((change.section, change.entry), []).append(change)
        total = 0
        for entry in self.before.entries:
            own = by_entry.get((entry.section.key, entry.name), [])
            if any(each.disturbs and each.name.endswith(_ON_EVERY_NODE) for each in own):
                total += sum(each.size.max * each.cards.count for each in entry.machine_sets() if each.cards)
            else:
                total += sum(each.disturbed_gpus for each in own)
        return total

    @property
    def budget(self) -> list[tuple[str, str, str]]:
        """For each limit, its key and its use before and after."""
        old, new = (
            {each.key: str(each) for each in usage_of(side.budget, side.cost)} for side in (self.before, self.after)
        )
        return [(key, old.get(key, "no limit"), new.get(key, "no limit")) for key in {**old, **new}]


def compare_fleets(before: Fleet, written: Fleet) -> Comparison:
    """Compares a stack with its edited file. All that it says is of what a run would apply, with held pools held."""
    report, over_budget = Report(), Report()
    after = _after_edit(before, written, report)
    check_edits(before, after, report)
    after.check_budget(over_budget)
    found = [*with_stack_keys(changes_between(before, after), before, written), *loosenings(before, after)]
    # A rule that `allow` lifts leaves a warning, which refuses nothing.
    errors = [problem for problem in report.problems if problem.severity is Severity.ERROR]
    return Comparison(
        before,
        after,
        changes=[each for each in found if each.actions],
        in_place=[each for each in found if not each.actions],
        refusals=[*errors, *over_budget.problems],
        unpriced=list(_unpriced_changes(_renamed(before.cost, found), after.cost)),
    )


def _after_edit(before: Fleet, written: Fleet, report: Report) -> Fleet:
    """Returns the edited stack with each of its clusters made effective, in view of the earlier file."""
    earlier = {entry.path: entry.cluster for entry in before.entries}
    entries = {}
    for entry in written.entries:
        if entry.cluster and (cluster := earlier.get(entry.path)):
            at = report.root.move_to(entry.place)
            entries[entry.path] = replace(entry, effective=effective(entry.rendered, baseline_of(cluster), at))
    return written.with_entries(entries)


def _renamed(cost: Estimate, changes: Sequence[Change]) -> Estimate:
    """A line that follows a pool, such as that of its disks, starts with the pool's name."""
    names = {(each.section, each.renamed_from): each.name for each in changes if each.renamed_from}

    def renamed(line: CostLine) -> CostLine:
        pool = line.follows or line.name
        name = names.get((line.section, pool), pool)
        return replace(line, name=line.name.replace(pool, name, 1), follows=line.follows and name)

    return Estimate(list(map(renamed, cost.lines)))


def _unpriced_changes(before: Estimate, after: Estimate) -> Iterator[UnpricedChange]:
    old, new = ({(line.section, line.name): line for line in each.running} for each in (before, after))
    named: set[tuple[str, str | None]] = set()
    for key, either in {**old, **new}.items():
        was, now = old.get(key), new.get(key)
        is_known = all(line.is_known for line in (was, now) if line)
        if not is_known and _billed(was) != _billed(now) and (either.section, either.follows) not in named:
            named.add(key)
            yield _counted(either.name, *(line if line and not line.is_known else None for line in (was, now)))


def _counted(name: str, was: CostLine | None, now: CostLine | None) -> UnpricedChange:
    sides = [(sign, line) for sign, line in ((-1, was), (1, now)) if line]
    if any(line.size == EXTERNAL or line.kind is not Billed.MACHINES for _, line in sides):
        return UnpricedChange(name)

    def at(bound: str) -> UnpricedChange:
        machines = sum(sign * getattr(line.size, bound) for sign, line in sides)
        gpus = sum(sign * line.gpus(getattr(line.size, bound)) for sign, line in sides)
        return UnpricedChange(name, machines, gpus if all(line.knows_gpus for _, line in sides) else None, bound)

    most, fewest = at("max"), at("min")
    return fewest if fewest.machines and not (most.machines or most.gpus) else most


def _billed(line: CostLine | None) -> object:
    return line and (line.size, line.machine, line.parts, line.source)
