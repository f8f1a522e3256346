"""The record that describes one kind of entry, and an entry that has been through its stages."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeAlias, TypeVar, cast

from gpufleet.capi.diff.edits import check_version_skew
from gpufleet.capi.infrastructure import Infrastructure
from gpufleet.capi.objects import Manifests
from gpufleet.checks.claims import Claim, Use
from gpufleet.checks.entry_args import EntryArgs
from gpufleet.checks.fields import Field, fields_of
from gpufleet.checks.references import Links, Referable, Reference
from gpufleet.checks.report import At, Place
from gpufleet.machines.sets import MachineSet
from gpufleet.management.preflight.live_state import LiveState
from gpufleet.sections.costs import CostLine
from gpufleet.sections.prerequisites import Prerequisite
from gpufleet.values.trees import leaves

Args = TypeVar("Args", bound=EntryArgs)
Plan = TypeVar("Plan")
Rendered = TypeVar("Rendered")
Demand = TypeVar("Demand")


@dataclass(frozen=True)
class LiveCheck(Generic[Plan, Demand]):
    demands: Callable[[Plan, Any, At], Iterable[Demand]]
    """What an entry needs of its cloud. It takes the plan, and what will be applied."""
    ask: Callable[[Sequence[Demand], Mapping[str, object]], None]
    """Takes the stack's config too. Sections that share this function share one call, so their GPUs add up."""
    has_login: Callable[[Plan], bool] = lambda plan: True
    """Whether there is any login to ask with. If not, an entry is asked about only if it sets `liveChecks`."""


@dataclass(frozen=True)
class Referred(Generic[Plan]):
    through: type[Referable]
    """The argument type that names an entry of this section."""
    reference: Callable[[Plan], Reference[object]]


@dataclass(frozen=True)
class Completions:
    """Values that an editor should offer for a key whose type is plain text."""

    record: type
    key: str
    values: Callable[[], Iterable[str]]


@dataclass(frozen=True, kw_only=True)
class Section(Generic[Args, Plan, Rendered]):
    """A field has no default wherever leaving it out would go unnoticed."""

    key: str
    args_type: type[Args]
    plan: Callable[[str, Args, At], Plan]
    """Reports every problem, and fills in every default."""
    render: Callable[[Plan, Links], Rendered]
    """Pure. It also runs on a plan that has errors, with stand-ins for the bad values."""
    component: str
    """As `module:Class`, so that the command line can start without Pulumi."""
    cost: Callable[[Plan, Rendered], Iterable[CostLine]]
    machine_sets: Callable[[Plan, Rendered], Iterable[MachineSet]]
    claims: Callable[[Plan, Rendered, Mapping[str, object]], Iterable[Claim | Use]] | None
    """It is given the settings of `provider` too."""
    provider: str | None
    """The namespace of the stack's keys that configure its Pulumi provider."""
    live_check: LiveCheck[Plan, Any] | None
    prerequisites: Callable[[Plan, Mapping[str, object]], Iterable[Prerequisite]] | None
    """What `doctor` examines, besides the management cluster and the live check."""
    check_rendered: Callable[[Plan, Rendered, At], None] | None
    """Rules of the plan stage that need the final objects, such as that a patch keeps what we rendered."""
    check_with_provider: Callable[[Plan, Mapping[str, object], At], None] | None = None
    """Rules that need the settings of `provider`. Only a stack file shows those."""
    check_edit: "Callable[[Entry[Plan, Rendered], Entry[Plan, Rendered], At], None] | None" = None
    """For an entry that is not a cluster, rules about what can change once it exists. It takes the earlier first."""
    infrastructure: Infrastructure | None = None
    """For a cluster, its Cluster API provider, whose live clusters are read even once the file has none."""
    referred: Referred[Plan] | None = None
    completions: Sequence[Completions] = ()
    python_only: bool = False

    @property
    def component_name(self) -> str:
        return self.component.partition(":")[2]

    @property
    def fields(self) -> list[Field]:
        record: Any = self.args_type
        return list(fields_of(record).values())

    def entry(self, name: str, args: Args, at: At) -> "Entry[Plan, Rendered]":
        """Runs every stage that needs no Pulumi. `args` must have passed the shape check."""
        plan = self.plan(name, args, at)
        rendered = self.render(plan, {})
        if self.check_rendered:
            self.check_rendered(plan, rendered, at)
        if isinstance(rendered, Manifests):
            check_version_skew(rendered, at)
        return Entry(
            section=self,
            name=name,
            place=at.place,
            live_checks=cast(bool | None, args.get("live_checks")),
            has_references=any(isinstance(leaf, Reference) for leaf in leaves(args)),
            escape_hatches=list(_escape_hatches(args)),
            plan=plan,
            rendered=rendered,
            effective=rendered,
            reference=self.referred.reference(plan) if self.referred else None,
        )


@dataclass(frozen=True, eq=False)
class Entry(Generic[Plan, Rendered]):
    section: Section[Any, Plan, Rendered]
    name: str
    place: Place
    live_checks: bool | None
    """Its `liveChecks`, if it sets that."""
    has_references: bool
    escape_hatches: Sequence[object]
    """Its patches and overrides, as they were written."""
    plan: Plan
    rendered: Rendered
    """What the file gives, with placeholders for the ids of the entries that it refers to."""
    effective: Rendered
    """What will be applied. For a cluster, that also depends on what it was before, once that is known."""
    reference: Reference[object] | None
    """What other entries hold if they refer to this one."""
    live: LiveState | None = None
    """For a cluster, what the management cluster has of it, once that has been read."""

    @property
    def path(self) -> str:
        return f"{self.section.key}.{self.name}"

    @property
    def cluster(self) -> Manifests | None:
        return self.effective if isinstance(self.effective, Manifests) else None

    @property
    def asks_cloud(self) -> bool:
        """Whether a run asks the entry's cloud about it."""
        if not (check := self.section.live_check):
            return False
        return check.has_login(self.plan) if self.live_checks is None else self.live_checks

    def effective_with(self, links: Links) -> Rendered:
        """Returns what will be applied, with the real ids of the entries that it refers to."""
        if not self.has_references:
            return self.effective
        return cast(Rendered, self.cluster.with_links(links)) if self.cluster else self.section.render(self.plan, links)

    def cost(self) -> list[CostLine]:
        return [replace(line, section=self.section.key) for line in self.section.cost(self.plan, self.effective)]

    def machine_sets(self) -> list[MachineSet]:
        return list(self.section.machine_sets(self.plan, self.effective))

    def claims(self, provider_settings: Mapping[str, object]) -> list[Claim | Use]:
        return list(self.section.claims(self.plan, self.rendered, provider_settings)) if self.section.claims else []


# Each record is checked against its own types where it is written. Whatever handles all of them hides those types,
# and uses only the members whose types are the same for every section.
SomeSection: TypeAlias = Section[Any, Any, Any]
SomeEntry: TypeAlias = Entry[Any, Any]


def cluster_sets(plan: object, manifests: Manifests) -> Iterable[MachineSet]:
    return manifests.machine_sets_in(manifests, manifests.bodies)


def cluster_claims(plan: object, manifests: Manifests, settings: Mapping[str, object]) -> Iterable[Claim | Use]:
    return manifests.claims


def _escape_hatches(args: Mapping[str, object]) -> Iterator[object]:
    for key, value in args.items():
        if key in ("patches", "overrides"):
            yield value
        elif isinstance(value, dict):
            yield from _escape_hatches(value)
