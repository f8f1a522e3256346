"""Rendered Kubernetes objects, with what Pulumi must know to apply and delete each one safely."""

import copy
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from gpufleet.capi.baseline import Baseline, Find
from gpufleet.capi.bindings import Binding, Pin
from gpufleet.capi.control_plane_settings import ControlPlaneSettings
from gpufleet.capi.lacks import Lack
from gpufleet.capi.node_sets import NodeSet
from gpufleet.capi.patches import Budget, Patch, Patched, apply_patches
from gpufleet.capi.pool import Pool
from gpufleet.capi.settings import ClusterSettings
from gpufleet.checks.claims import Claim, Use
from gpufleet.checks.references import Links, Placeholder
from gpufleet.checks.report import At
from gpufleet.machines.sets import MachineSet
from gpufleet.values.outputs import Text, when_known, without_secrets
from gpufleet.values.trees import Json, digest, map_leaves
from gpufleet.values.wording import first_few, listing

CORE = "cluster.x-k8s.io/v1beta2"
CLUSTER_LABEL = "cluster.x-k8s.io/cluster-name"
FIELD_MANAGER = "pulumi.com/patchFieldManager"
DELETION_POLICY = "pulumi.com/deletionPropagationPolicy"
FORCE = "pulumi.com/patchForce"
POOL = "gpufleet/pool"
"""On an adopted MachineDeployment, whose name need not say, the first name of its pool."""
ADOPTED = "gpufleet/adopted"
"""On an object that someone else made, and that a stack has taken over."""
PAYLOAD_KEYS = {"Secret": "stringData", "ConfigMap": "data"}
_MOST_NODES_NAMED = 4


@dataclass(frozen=True)
class Deletion:
    """A live object that is in no Pulumi state that could delete it, and that must go before one of ours is applied."""

    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str

    @classmethod
    def of(cls, live: Json) -> "Deletion":
        metadata = live["metadata"]
        return cls(live["apiVersion"], live["kind"], metadata["namespace"], metadata["name"], metadata["uid"])

    @property
    def command(self) -> str:
        """The command that does the same by hand."""
        return f"kubectl -n {self.namespace} delete {self.kind.lower()} {self.name}"


@dataclass(frozen=True, eq=False)
class KubeObject:
    logical_name: str
    body: Json
    after: tuple["KubeObject", ...] = ()
    """Created before this object, and deleted after it."""
    frozen: tuple[str, ...] = ()
    """Paths that keep their applied value."""
    is_template: bool = False
    rolling: tuple[str, ...] = ()
    """The paths of a version and of references to templates, which must change together."""
    named_by: Json | None = None
    """For a template, the spec that its name is a hash of. A patch's secrets are masked in it."""
    deletes_first: "Deletion | None" = None

    @property
    def kind(self) -> str:
        return str(self.body["kind"])

    @property
    def name(self) -> Any:
        return self.body["metadata"]["name"]

    @property
    def ref(self) -> Json:
        return {"apiGroup": self.body["apiVersion"].partition("/")[0], "kind": self.kind, "name": self.name}


@dataclass(frozen=True)
class KeptBack:
    """A change of gpufleet's own that some nodes go without, since giving it to them would replace them."""

    name: str
    """Whose nodes they are, such as `train/l4`."""
    problem: str
    fix: str
    exposed_nodes: Sequence[str] = ()
    """If the change closes a leak, the nodes that still have it."""

    def __str__(self) -> str:
        names = first_few(self.exposed_nodes, _MOST_NODES_NAMED)
        where = f"on {listing(names, 'and')}, " if names else ""
        return f"kept back from {self.name}: {where}{self.problem}; {self.fix}"


class SecretName(str):
    """The name of one of our Secrets, where the Secret must exist before even a dry run may mention it."""


@dataclass(frozen=True, kw_only=True)
class Manifests:
    """Everything that one cluster declares, each object after those it depends on."""

    settings: ClusterSettings
    identity: KubeObject
    """A record of the settings that cannot change on a live cluster."""
    cluster: KubeObject
    objects: Sequence[KubeObject]
    control_plane: ControlPlaneSettings
    pools: Sequence[Pool]
    patched: Sequence[tuple[str | None, Patched]]
    """Each object before and after its patches, with the name of its pool if it has one."""
    claims: Sequence[Claim | Use]
    gpu_pools: Collection[str]
    """The pools whose Nodes our GPU Operator must make offer GPUs."""
    machine_sets_in: Callable[["Manifests", Sequence[Json]], Iterable[MachineSet]]
    """Reads what runs from this cluster's objects: those rendered now, or those from before an edit."""
    node_sets: "NodeSetBackend"
    check_edit: Callable[["Manifests", Find, At], None]
    """Refuses edits that the cloud's controllers would accept, and then carry out wrongly."""
    check_new: Callable[["Manifests", At], None] = lambda cluster, at: None
    """Refuses what only a cluster that runs already may go on with."""
    awaited: Mapping[str, str] = field(default_factory=dict)
    """By the name of a ClusterResourceSet, the hash that Cluster API records once it has applied the manifest."""
    outlived_by: Sequence[Text] = ()
    """The ids of other entries that must exist from before its first object until after its last."""
    lacks: Sequence[Lack] = ()
    has_disk_driver: bool = False
    """Whether we install a driver that makes disks for its volume claims."""
    written: Json = field(default_factory=dict)
    """By key, what the file says for the whole cluster, where that decides whether a change of ours is kept back."""
    kept_back: Sequence[KeptBack] = ()
    """The changes of gpufleet's own that its running nodes go without."""
    notices: Sequence[str] = ()
    """What this run does that the user did not ask for, and why."""
    is_new: bool = False
    """Whether the management cluster has been read, and has no such Cluster."""

    @property
    def bodies(self) -> list[Json]:
        return [item.body for item in self.objects]

    def names_of(self, kind: str) -> list[str]:
        return [item.name for item in self.objects if item.kind == kind]

    def with_bodies(self, bodies: Mapping[KubeObject, Json]) -> "Manifests":
        """The same objects in the same order, some of them with another body."""
        return self.with_objects({item: replace(item, body=body) for item, body in bodies.items()})

    def with_objects(self, changed: Mapping[KubeObject, KubeObject]) -> "Manifests":
        """The same objects in the same order, some of them replaced by changed copies."""
        new: dict[KubeObject, KubeObject] = {}
        for item in self.objects:
            new[item] = replace(changed.get(item, item), after=tuple(new[earlier] for earlier in item.after))
        return replace(self, cluster=new[self.cluster], objects=list(new.values()))

    def with_links(self, links: Links) -> "Manifests":
        """The same, with the real id of each entry that it refers to in place of that entry's placeholder."""

        def linked(leaf: object) -> object:
            return leaf.reference.id_in(links) if isinstance(leaf, Placeholder) else leaf

        bodies = {item: map_leaves(item.body, linked) for item in self.objects}
        return replace(self.with_bodies(bodies), outlived_by=map_leaves(list(self.outlived_by), linked))


@dataclass(frozen=True)
class NodeSetBackend:
    """How a kind of cluster keeps its sets of nodes in its objects."""

    declared_in: Callable[[Manifests], Iterable[NodeSet]]
    found_in: Callable[[str, Sequence[Json]], Iterable[NodeSet]]
    """Reads them from live objects. It takes the cluster's name first."""
    written_to: Callable[[Manifests, Mapping[str, NodeSet]], Manifests]
    """Writes each set, by its key, back into the objects that it was read from."""
    keep_running: Callable[[Manifests, Baseline, At], Manifests]
    """Keeps held pools as they were, and keeps from running nodes whatever only new ones may get."""


class Renderer:
    """Makes objects in one cluster's namespace, with our Pulumi annotations and the user's patches."""

    def __init__(self, settings: ClusterSettings) -> None:
        self.settings = settings
        self.patched: list[tuple[str | None, Patched]] = []
        self.awaited: dict[str, str] = {}
        self._pool: Pool | None = None
        self._own_patches: Sequence[Patch] = ()
        self._binding: Binding | None = None
        self._budget = Budget()

    def for_pool(self, pool: Pool) -> "Renderer":
        """A renderer that applies the pool's patches too, and adds to the same `patched`."""
        renderer = self.for_machines(pool.patches, pool.binding)
        renderer._pool = pool
        return renderer

    def for_machines(self, patches: Sequence[Patch], binding: Binding | None) -> "Renderer":
        renderer = copy.copy(self)
        renderer._own_patches, renderer._binding = patches, binding
        return renderer

    def without_patches(self) -> "Renderer":
        """Returns a renderer that applies none of the user's patches."""
        return Renderer(replace(self.settings, patches=()))

    def with_patches(self, body: Json) -> Json:
        pool, binding = self._pool, self._binding
        ours = binding.without_unasked(body) if binding else body
        patched = apply_patches(ours, (*self.settings.patches, *self._own_patches), self._budget)
        self.patched.append((pool.name if pool else None, patched))
        return binding.in_order(patched.final) if binding else patched.final

    def object(
        self,
        api_version: str,
        kind: str,
        role: str,
        content: Json,
        *,
        name: str | None = None,
        after: Iterable[KubeObject] = (),
        labels: Mapping[str, str] | None = None,
        annotations: Mapping[str, str] | None = None,
        frozen: tuple[str, ...] = (),
        rolling: tuple[str, ...] = (),
    ) -> KubeObject:
        """One object. `role` is the end of its logical name and, unless `name` is given, of its Kubernetes name."""
        settings = self.settings
        metadata = {
            "name": name or "-".join(filter(None, [settings.name, role])),
            "namespace": settings.namespace,
            "labels": {CLUSTER_LABEL: settings.name, **(labels or {})},
            "annotations": {
                # With foreground deletion, the garbage collector would delete the network while the VMs still use it.
                DELETION_POLICY: "background",
                # The field manager is fixed, or the retry of a killed run would leave our fields with two owners.
                FIELD_MANAGER: "gpufleet",
                **(annotations or {}),
            },
        }
        body = {"apiVersion": api_version, "kind": kind, "metadata": metadata, **content}
        logical_name = "/".join(filter(None, [settings.entry, role]))
        return KubeObject(logical_name, self.with_patches(body), tuple(after), frozen, rolling=rolling)

    def template(
        self,
        api_version: str,
        kind: str,
        role: str,
        spec: Json,
        *,
        prefix: str,
        after: Iterable[KubeObject] = (),
        held: bool = False,
        pin: Pin | None = None,
        rolling_part: Callable[[Json], Json] = dict,
    ) -> KubeObject:
        """A template named by its content, since only a new name rolls the machines.

        `rolling_part` leaves out of that content whatever reaches running machines in another way.
        """
        draft = self.object(api_version, kind, role, {"spec": {"template": {"spec": spec}}}, after=after)
        hashed = draft.body["spec"]
        if self.patched[-1][1].steps:
            # A name would let a weak secret be guessed, and rotating the secret would roll the machines.
            hashed = without_secrets(hashed, known_to_be_public=spec)

        def name(known: Json) -> str:
            return pin.name if pin and pin.digest == digest(known) else f"{prefix}-{digest(rolling_part(known))}"

        draft.body["metadata"]["name"] = when_known(hashed, name)
        frozen = ("metadata.name", "spec") if held else ()
        return KubeObject(draft.logical_name, draft.body, draft.after, frozen, is_template=True, named_by=hashed)

    def secret(self, role: str, data: Json, *, type: str = "Opaque", labels: Json | None = None) -> KubeObject:
        return self.object("v1", "Secret", role, {"type": type, "stringData": data}, labels=labels)

    def identity(self, fixed: Mapping[str, Text]) -> KubeObject:
        settings = self.settings
        data = {
            "entry": settings.entry,
            "clusterName": settings.name,
            "namespace": settings.namespace,
            "podCidr": str(settings.network.pods),
            "serviceCidr": str(settings.network.services),
            "serviceDomain": settings.network.domain,
            **fixed,
        }
        # Immutable, so that a second entry cannot take over the objects of a live cluster.
        content = {"immutable": True, "data": data}
        return self.object("v1", "ConfigMap", "identity", content, frozen=("metadata", "data"))


def plural_of(kind: str) -> str:
    return re.sub("y$", "ie", re.sub("s$", "se", kind.lower())) + "s"


def cluster_name_of(item: Json) -> str:
    """The Cluster that an object belongs to. Until Cluster API has labelled it, its own name must do."""
    metadata = item["metadata"]
    label = None if item["kind"] == "Cluster" else metadata.get("labels", {}).get(CLUSTER_LABEL)
    return label if isinstance(label, str) else str(metadata["name"])


def by_kind_and_name(objects: Iterable[Json]) -> dict[tuple[str, str], Json]:
    return {(each["kind"], name): each for each in objects if isinstance(name := each["metadata"]["name"], str)}


def essence(body: Json) -> Json:
    """An object without the annotations that only tell Pulumi and gpufleet how to apply it."""
    written = body["metadata"].get("annotations", {})
    annotations = {key: value for key, value in written.items() if not key.startswith(("pulumi.com/", "gpufleet/"))}
    return {**body, "metadata": {**body["metadata"], "annotations": annotations}}
