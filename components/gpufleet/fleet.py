"""Checks a whole stack: each entry, the references between entries, and what they would fight over."""

import graphlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from gpufleet.capi.objects import Manifests
from gpufleet.collisions import check_collisions
from gpufleet.cost import Estimate, estimate
from gpufleet.gcp import demand as gcp_demand
from gpufleet.gcp import live as gcp_live
from gpufleet.gcp.cluster import manifests as gcp_cluster
from gpufleet.gcp.cluster.args import GcpClusterArgs
from gpufleet.gcp.group.args import GcpInstanceGroupArgs
from gpufleet.gcp.group.plan import prepare_group
from gpufleet.gcp.template.args import GcpInstanceTemplateArgs
from gpufleet.gcp.template.plan import TemplateRef, prepare_template
from gpufleet.inputs.config import NAMESPACE, StackConfig, structured
from gpufleet.inputs.credentials import CredentialsArgs, Encrypted
from gpufleet.inputs.fields import fields_of
from gpufleet.inputs.problems import At, Report
from gpufleet.inputs.shape import MISPLACED_SECRET, Shape
from gpufleet.inputs.trees import Json
from gpufleet.inputs.wording import suggestion
from gpufleet.nutanix import demand as nutanix_demand
from gpufleet.nutanix import live as nutanix_live
from gpufleet.nutanix.args import ImageRef
from gpufleet.nutanix.cluster import manifests as nutanix_cluster
from gpufleet.nutanix.cluster.args import NutanixClusterArgs
from gpufleet.nutanix.image.args import NutanixImageArgs
from gpufleet.nutanix.image.plan import prepare_image
from gpufleet.nutanix.vm.args import NutanixVmArgs
from gpufleet.nutanix.vm.plan import prepare_vm

CREDENTIALS = "credentials"
_LARGEST_VARIABLE = 128 * 1024


@dataclass(frozen=True)
class Section:
    args_type: Any
    prepare: Callable[[str, Any, At], Any]
    reference_type: Any = None
    """The argument type through which other entries name these."""


# Each section comes after those that it can refer to.
SECTIONS = {
    "gcpTemplates": Section(GcpInstanceTemplateArgs, prepare_template, TemplateRef),
    "gcpGroups": Section(GcpInstanceGroupArgs, prepare_group),
    "gcpClusters": Section(GcpClusterArgs, gcp_cluster.prepare_cluster),
    "nutanixImages": Section(NutanixImageArgs, prepare_image, ImageRef),
    "nutanixClusters": Section(NutanixClusterArgs, nutanix_cluster.prepare_cluster),
    "nutanixVms": Section(NutanixVmArgs, prepare_vm),
}


@dataclass(frozen=True)
class Entry:
    section: str
    name: str
    args: Json
    prepared: Any
    at: At


@dataclass
class Fleet:
    config: StackConfig
    entries: list[Entry] = field(default_factory=list)

    def prepared(self, *sections: str) -> list[Any]:
        return [entry.prepared for entry in self.entries if entry.section in sections]

    @property
    def clusters(self) -> list[Manifests[Any]]:
        return self.prepared("gcpClusters", "nutanixClusters")

    @property
    def gcp_demands(self) -> list[gcp_demand.Demand]:
        return self._demands("gcpGroups", "gcpClusters")

    @property
    def nutanix_demands(self) -> list[nutanix_demand.Demand]:
        return self._demands("nutanixImages", "nutanixClusters", "nutanixVms")

    @property
    def cost(self) -> Estimate:
        return estimate(
            self.prepared("gcpTemplates"), self.prepared("gcpGroups"), self.gcp_demands, self.nutanix_demands
        )

    def check_live(self, *, force: bool = False) -> None:
        gcp_live.check_live(self.gcp_demands, self.config.values.get("gcp:project"), force=force)
        nutanix_live.check_live(self.nutanix_demands, force=force)

    def _demands(self, *sections: str) -> list[Any]:
        plans = (each.plan if isinstance(each, Manifests) else each for each in self.prepared(*sections))
        return [demand for plan in plans for demand in plan.demands]


def check_fleet(config: StackConfig, report: Report) -> Fleet:
    fleet, root = Fleet(config), report.root
    _check_keys(config, root)
    if config.size_in_environment > _LARGEST_VARIABLE:
        root.warn(
            "limit", "Pulumi passes config in one environment variable, which on Linux holds 128 KiB; split the stack"
        )
    references: dict[Any, Any] = {
        CredentialsArgs: _credentials(config, root[CREDENTIALS]),
        TemplateRef: {},
        ImageRef: {},
    }
    shape = Shape(references, camel_keys=True)
    for key, section in SECTIONS.items():
        for name, raw in _entries(config, key, root[key]):
            at = root[key][name]
            args = shape.check(raw, section.args_type, at)
            entry = Entry(key, name, args, section.prepare(name, args, at), at)
            fleet.entries.append(entry)
            if section.reference_type:
                references[section.reference_type][name] = entry.prepared
    check_collisions(fleet.prepared("gcpClusters"), fleet.prepared("nutanixClusters"))
    management = config.under("kubernetes")
    if fleet.clusters and not (management.get("context") or management.get("kubeconfig")):
        root["kubernetes:context"].error(
            "management-cluster",
            "name the management cluster, so that the shell's current context is never used by accident; "
            "run `pulumi config set kubernetes:context NAME`",
        )
    return fleet


def _check_keys(config: StackConfig, root: At) -> None:
    known = [*SECTIONS, CREDENTIALS]
    for full_key in config.values:
        namespace, _, key = full_key.partition(":")
        if namespace == NAMESPACE and key not in known:
            root[key].error("unknown-key", f"unknown key; {suggestion(key, known)}")
        elif namespace != NAMESPACE and key in SECTIONS:
            root[full_key].warn("unknown-key", f"gpufleet does not read this; did you mean {NAMESPACE}:{key}?")


def _entries(config: StackConfig, key: str, at: At) -> Iterator[tuple[str, Any]]:
    section = structured(config.values.get(f"{NAMESPACE}:{key}"))
    if f"{NAMESPACE}:{key}" in config.decrypted or isinstance(section, Encrypted):
        # Any message about this section might quote the secret.
        at.error("secret", MISPLACED_SECRET)
    elif isinstance(section, Mapping):
        yield from ((name, section[name]) for name in _sources_first(section))
    elif section is not None:
        at.error("type", "expected a map from each entry's name to its settings")


def _sources_first(section: Mapping[str, Any]) -> list[str]:
    """An image may be built from another. In a cycle, one reference is then reported as not defined."""
    sources = {name: entry.get("imageRef") if isinstance(entry, Mapping) else None for name, entry in section.items()}
    graph = {
        name: [source] if isinstance(source, str) and source in section else [] for name, source in sources.items()
    }
    try:
        return list(graphlib.TopologicalSorter(dict(sorted(graph.items()))).static_order())
    except graphlib.CycleError:
        return sorted(section)


class _OpaqueCredentials(dict[str, Any]):
    """Credentials that are encrypted as a whole, so that any name may be among them."""

    def __contains__(self, name: object) -> bool:
        return True

    def __missing__(self, name: str) -> Json:
        return dict.fromkeys(fields_of(CredentialsArgs), Encrypted())


def _credentials(config: StackConfig, at: At) -> Mapping[str, Any]:
    key = f"{NAMESPACE}:{CREDENTIALS}"
    raw = structured(config.values.get(key)) or {}
    if isinstance(raw, Encrypted):
        return _OpaqueCredentials()
    credentials: dict[str, Json] = Shape(camel_keys=True, secret=True).check(raw, dict[str, CredentialsArgs], at)
    for name, values in credentials.items():
        for secret in values.keys() - {"username"}:
            if key not in config.decrypted and not isinstance(values[secret], Encrypted):
                place = getattr(at[name], secret)
                command = f"pulumi config set --secret --path '{NAMESPACE}:{'.'.join(map(str, place.path))}'"
                place.warn("plain-secret", f"this is stored in clear text; encrypt it with {command}")
    return credentials
