"""Imports each cluster among some objects, or says why it cannot be."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from gpufleet.capi.inline_secrets import FREE_TEXT
from gpufleet.capi.objects import FIELD_MANAGER
from gpufleet.checks.problems import Problem
from gpufleet.importing import gcp, nutanix
from gpufleet.importing.draft import Scope
from gpufleet.importing.fitting import Fitter
from gpufleet.importing.sources import FILL_THEM, VARIABLE, Objects, RefusedError
from gpufleet.importing.tidying import tidied
from gpufleet.nutanix.cluster.capx import DEFAULT_CLASS
from gpufleet.nutanix.cluster.edits import config_of
from gpufleet.values.trees import Json, by_name, list_at, map_at, value_at
from gpufleet.values.wording import listing, quoted

_MOST_VARIABLES_NAMED = 8


@dataclass(frozen=True)
class Imported:
    name: str
    section: str
    entry: Json
    objects: Sequence[Json]
    demoted: Sequence[Problem]
    inexact: Sequence[Scope]


@dataclass(frozen=True)
class Refusal:
    cluster: str
    reason: str


def import_clusters(objects: Objects, carens_class: str | None) -> Iterator[Imported | Refusal]:
    """`carens_class` names a copy of CAREN's ClusterClass."""
    clusters = [each for each in objects.of_kind("Cluster") if each["apiVersion"].startswith("cluster.x-k8s.io/")]
    uses = Counter(each["metadata"]["name"] for each in clusters)
    for cluster in clusters:
        namespace, name = cluster["metadata"]["namespace"], cluster["metadata"]["name"]
        try:
            yield _imported(name if uses[name] == 1 else f"{namespace}.{name}", cluster, objects, carens_class)
        except RefusedError as error:
            yield Refusal(f"{namespace}/{name}", str(error))


def _imported(name: str, cluster: Json, objects: Objects, carens_class: str | None) -> Imported:
    objects.take(cluster, "Cluster", cluster["metadata"]["name"])
    if reasons := [*_why_not_ours(cluster, carens_class), *_unfilled([cluster])]:
        raise RefusedError(". Also, ".join(reasons))
    cloud = nutanix if map_at(cluster, "spec.topology") else gcp
    not_ours: set[Scope] = set()
    for _ in range(2):
        draft = cloud.draft_of(cluster, objects, not_ours)
        for reason in _unfilled(draft.objects):
            raise RefusedError(reason)
        if name != cluster["metadata"]["name"]:
            draft.entry["clusterName"] = cluster["metadata"]["name"]
        fit, adopt = Fitter(name, draft, cloud.parts_of).fit(), draft.entry["adopt"]
        # Machines that only look like ours are fitted again, without our defaults.
        not_ours = {
            scope for scope in fit.strained if (adopt if scope is None else adopt["pools"][scope]).get("defaults")
        }
        if not not_ours:
            break
    section = draft.section
    inexact = sorted(fit.inexact, key=str)
    return Imported(name, section.key, tidied(fit.entry, section.args_type), draft.objects, fit.demoted, inexact)


def _why_not_ours(cluster: Json, carens_class: str | None) -> Iterator[str]:
    infrastructure, plane = (value_at(cluster, f"spec.{key}Ref.kind") for key in ("infrastructure", "controlPlane"))
    if topology := map_at(cluster, "spec.topology"):
        name = value_at(topology, "classRef.name")
        is_rendered = map_at(cluster, "metadata.annotations").get(FIELD_MANAGER) == "gpufleet"
        subject = f"it is of another ClusterClass, {quoted(name)}, and gpufleet declares only CAREN's for Nutanix"
        if "nutanix" not in config_of(cluster):
            yield subject
        elif name not in (DEFAULT_CLASS, carens_class) and not is_rendered:
            yield f"{subject}; if that is a copy of {DEFAULT_CLASS}, say so with --cluster-class"
        pools = list_at(topology, "workers.machineDeployments")
        if by_name(pools) is None or not all(isinstance(each, dict) for each in pools):
            yield "each of its topology's machineDeployments needs a name of its own"
        elif any(set(by_name(list_at(each, "variables.overrides")) or ()) - {"workerConfig"} for each in pools):
            yield "a pool overrides a variable other than workerConfig, which gpufleet cannot declare"
    elif infrastructure == "NutanixCluster":
        yield "it is a plain CAPX cluster, and gpufleet declares Nutanix clusters only through CAREN's ClusterClass"
    elif "Managed" in f"{infrastructure}{plane}":
        yield f"it has a managed control plane ({quoted(plane)}), and gpufleet declares only kubeadm's"
    elif infrastructure != "GCPCluster":
        yield f"its infrastructure is {quoted(infrastructure)}, and gpufleet declares only CAPG's and CAREN's clusters"


def _unfilled(objects: Sequence[Json]) -> Iterator[str]:
    parts = [
        [each["metadata"]["name"], each["metadata"]["namespace"], map_at(each, "metadata.labels"), each.get("spec")]
        for each in objects
    ]
    if names := sorted(set(_variables_in(parts)))[:_MOST_VARIABLES_NAMED]:
        variables = listing((f"${{{name}}}" for name in names), "and")
        yield f"it is a template with unfilled variables, such as {variables}; {FILL_THEM}"


def _variables_in(tree: Any) -> Iterator[str]:
    """Scripts and files are passed over, since a node's own shell expands what is in them."""
    if isinstance(tree, str):
        yield from VARIABLE.findall(tree)
    elif isinstance(tree, dict | list):
        children = (each for key, each in tree.items() if key not in FREE_TEXT) if isinstance(tree, dict) else tree
        for child in children:
            yield from _variables_in(child)
