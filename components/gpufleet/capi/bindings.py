"""How the objects of an adopted cluster are rendered: as they were found, until the user asks for more."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from gpufleet.capi.args import BindingArgs
from gpufleet.checks.names import is_dns_name
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.values.trees import Json, holds_flags, map_fields, name_of, value_at
from gpufleet.values.wording import quoted, suggestion

T = TypeVar("T")
NODE_LABELS = "kubeletExtraArgs.node-labels"
DRAIN_LIMIT = "deletion.nodeDrainTimeoutSeconds"


@dataclass(frozen=True)
class Unasked:
    """Something that we render without being asked. An adopted object gets it from a key, or from `defaults`."""

    fields: Sequence[str]
    """Each by its last two keys."""
    keys: Sequence[str] = ()
    """The arguments that ask for it."""
    convention: str | None = None
    """A name, if nearly every cluster has it anyway. It is then rendered unless `without` has that name."""
    is_fixed: bool = False
    """Whether a live cluster cannot gain it, so that `defaults` leaves it out."""


ON_ANY_PROVIDER = (
    Unasked(["rollout.strategy"], ["rollout.max_surge", "rollout.max_unavailable"]),
    Unasked([DRAIN_LIMIT], ["rollout.drain_timeout_seconds"]),
    Unasked(["deletion.nodeVolumeDetachTimeoutSeconds"]),
    Unasked(["clusterNetwork.pods"], ["pod_cidr"], "pod-range"),
)
WITH_KUBEADM = (
    Unasked(["nodeRegistration.name"], convention="node-name"),
    Unasked(["kubeletExtraArgs.cloud-provider"], convention="cloud-provider"),
    Unasked(["controllerManager.extraArgs"], convention="controller-flags"),
    Unasked(["rollout.before"]),
    Unasked(["timeouts.kubernetesAPICallSeconds"], is_fixed=True),
    Unasked(["timeouts.controlPlaneComponentHealthCheckSeconds"], convention="start-timeout"),
    Unasked(
        [f"{part}.cluster.x-k8s.io/deployment-name" for part in ("matchLabels", "labels")], convention="name-selector"
    ),
)


@dataclass(frozen=True)
class Pin:
    """The name of an object that exists, which holds for as long as its content has this hash."""

    name: str
    digest: str

    def __str__(self) -> str:
        return f"{self.name}@{self.digest}"


@dataclass(frozen=True)
class Binding:
    """Of one adopted pool, or of all of a cluster but its pools."""

    has_defaults: bool
    omitted: Collection[str]
    order: Mapping[str, Sequence[str]]

    def without_unasked(self, body: Json) -> Json:
        return _respecified(body, lambda field, value: None if field in self.omitted else value)

    def in_order(self, body: Json) -> Json:
        """Cluster API compares lists item by item, so the same flags in another order would roll the machines."""
        return _respecified(body, self._ordered)

    def _ordered(self, field: str, value: Any) -> Any:
        places = {name: index for index, name in enumerate(self.order.get(field, ()))}

        def place(name: str | None) -> int:
            return places.get(name or "", len(places))

        if places and field == NODE_LABELS and isinstance(text := value_at(value, "value"), str):
            return value | {"value": ",".join(sorted(text.split(","), key=lambda pair: place(pair.partition("=")[0])))}
        if not isinstance(value, list):
            return value
        if holds_flags(field.rpartition(".")[2]) and not self.has_defaults:
            # This is how Cluster API converts the maps of flags that v1beta1 had.
            value = sorted(value, key=lambda flag: name_of(flag) or "")
        return sorted(value, key=lambda item: place(name_of(item))) if places else value


def is_bare(binding: Binding | None) -> bool:
    """Whether these machines go without our defaults."""
    return binding is not None and not binding.has_defaults


def resolve_binding(args: BindingArgs, written: Mapping[str, object], unasked: Sequence[Unasked], at: At) -> Binding:
    """`written` are the arguments of the machines that it binds."""
    has_defaults, without = args.get("defaults", False), args.get("without", [])
    conventions = [each.convention for each in unasked if each.convention]
    for index, name in enumerate(without):
        if name not in conventions:
            at.without[index].error(Rule.ADOPT, f"{quoted(name)} is not known; {suggestion(name, conventions)}")
    omitted = {
        field
        for each in unasked
        if (each.convention in without if each.convention else each.is_fixed or not has_defaults)
        and all(value_at(written, key) is None for key in each.keys)
        for field in each.fields
    }
    return Binding(has_defaults, omitted, args.get("order", {}))


def resolve_object_name(text: str | None, default: str, at: At) -> str:
    if text is not None and not is_dns_name(text):
        at.error(Rule.ADOPT, f"{quoted(text)} is not the name of an object; copy it from `gpufleet import`")
    return text or default


def resolve_pin(text: str | None, at: At) -> Pin | None:
    name, _, digest = (text or "").partition("@")
    if is_dns_name(name) and re.fullmatch("[0-9a-f]{10}", digest):
        return Pin(name, digest)
    if text is not None:
        at.error(Rule.ADOPT, "expected a name and a hash, as NAME@HASH; copy it from `gpufleet import`")
    return None


def off_unless_written(addons: T, names: Sequence[str]) -> T:
    """An adopted cluster has add-ons of its own."""
    return cast(T, {name: {"enabled": False} for name in names} | cast(Json, addons))


def warn_of_stale(bound: Collection[str], first_names: Collection[str], at: At) -> None:
    for name in (each for each in bound if each not in first_names):
        at[name].warn(
            Rule.ADOPT, "no pool has this name; remove this or, if the pool has a new name, give it `renamedFrom`"
        )


def _respecified(body: Json, change: Any) -> Json:
    """A topology is left as it is, since each of its parts has a binding of its own."""
    spec = dict(body["spec"])
    topology = {"topology": spec.pop("topology")} if "topology" in spec else {}
    return {**body, "spec": (map_fields(spec, change, "spec") or {}) | topology}
