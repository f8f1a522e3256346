"""Rendered Kubernetes objects, with what Pulumi must know to apply and delete each one safely."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from gpufleet.capi.patches import Patch, patched
from gpufleet.capi.settings import ClusterSettings
from gpufleet.inputs.later import Text, when_known
from gpufleet.inputs.trees import Json, digest

Plan = TypeVar("Plan")

CORE = "cluster.x-k8s.io/v1beta2"
CLUSTER_LABEL = "cluster.x-k8s.io/cluster-name"
FIELD_MANAGER = "pulumi.com/patchFieldManager"
PAYLOAD_KEYS = {"Secret": "stringData", "ConfigMap": "data"}


@dataclass(frozen=True, eq=False)
class KubeObject:
    logical_name: str
    body: Json
    after: tuple["KubeObject", ...] = ()
    """Created before this object, and deleted after it."""
    frozen: tuple[str, ...] = ()
    """Paths that keep their applied value."""
    is_template: bool = False

    @property
    def kind(self) -> str:
        return str(self.body["kind"])

    @property
    def name(self) -> Any:
        return self.body["metadata"]["name"]

    @property
    def ref(self) -> Json:
        return {"apiGroup": self.body["apiVersion"].partition("/")[0], "kind": self.kind, "name": self.name}


class SecretName(str):
    """The name of one of our Secrets, where the Secret must exist before even a dry run may mention it."""


@dataclass(frozen=True)
class Manifests(Generic[Plan]):
    """Everything that one cluster declares, each object after those it depends on."""

    plan: Plan
    settings: ClusterSettings
    identity: KubeObject
    """A record of the settings that cannot change on a live cluster."""
    cluster: KubeObject
    objects: Sequence[KubeObject]


class Renderer:
    """Makes objects in one cluster's namespace, with our Pulumi annotations and the user's patches."""

    def __init__(self, settings: ClusterSettings, patches: Iterable[Patch] = ()) -> None:
        self.settings = settings
        self._patches = (*settings.patches, *patches)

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
        wait_for: Sequence[str] = (),
        frozen: tuple[str, ...] = (),
    ) -> KubeObject:
        """`role` ends both the logical name and, unless `name` is given, the object's own."""
        settings = self.settings
        waiting = {"pulumi.com/waitFor": json.dumps(wait_for)} if wait_for and settings.wait else {}
        metadata = {
            "name": name or "-".join(filter(None, [settings.name, role])),
            "namespace": settings.namespace,
            "labels": {CLUSTER_LABEL: settings.name, **(labels or {})},
            "annotations": {
                # In the foreground, the garbage collector would delete the network from under the VMs.
                "pulumi.com/deletionPropagationPolicy": "background",
                # A run that was killed must not leave a second owner of our fields behind.
                FIELD_MANAGER: "gpufleet",
                **waiting,
                **(annotations or {}),
            },
        }
        body = {"apiVersion": api_version, "kind": kind, "metadata": metadata, **content}
        logical_name = "/".join(filter(None, [settings.entry, role]))
        return KubeObject(logical_name, patched(body, self._patches), tuple(after), frozen)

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
    ) -> KubeObject:
        """A template named by its content, since only a new name rolls the machines."""
        draft = self.object(api_version, kind, role, {"spec": {"template": {"spec": spec}}}, after=after)
        draft.body["metadata"]["name"] = when_known(draft.body["spec"], lambda known: f"{prefix}-{digest(known)}")
        frozen = ("metadata.name", "spec") if held else ()
        return KubeObject(draft.logical_name, draft.body, draft.after, frozen, is_template=True)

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


def patchable_kinds(objects: Iterable[KubeObject]) -> set[str]:
    return {item.kind for item in objects} - PAYLOAD_KEYS.keys()
