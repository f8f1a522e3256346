"""Where the objects come from: a file, or a management cluster."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from gpufleet.capi.objects import CORE
from gpufleet.checks.cloud_errors import CloudError
from gpufleet.config.documents import Location, StackFileError
from gpufleet.config.yaml_reader import MAX_BYTES, UnreadableError, read_documents
from gpufleet.importing.v1beta1 import as_v1beta2
from gpufleet.management.client.kubernetes_api import ForbiddenError, KubernetesApi
from gpufleet.values.trees import Json, map_at, map_leaves, value_at, with_value
from gpufleet.values.wording import quoted, suggestion

VARIABLE = re.compile(r"(?<!\$)\$\{([A-Za-z_]\w*)")
FILL_THEM = "fill them in with `clusterctl generate yaml --from FILE`, or import the live cluster"
_INFRASTRUCTURE = "infrastructure.cluster.x-k8s.io/v1beta1"
_ADOPTABLE = {
    "MachineDeployment": CORE,
    "KubeadmControlPlane": "controlplane.cluster.x-k8s.io/v1beta2",
    "KubeadmConfigTemplate": "bootstrap.cluster.x-k8s.io/v1beta2",
    **dict.fromkeys(["GCPCluster", "GCPMachineTemplate", "NutanixFailureDomain"], _INFRASTRUCTURE),
}
# These are read only so that the summary can name them.
_BESIDE = {
    **dict.fromkeys(["MachineHealthCheck", "MachinePool"], CORE),
    "ClusterResourceSet": "addons.cluster.x-k8s.io/v1beta2",
    "HelmChartProxy": "addons.cluster.x-k8s.io/v1alpha1",
}


class RefusedError(Exception):
    """A cluster is of a kind that gpufleet cannot declare. The message gives the reason."""


class Objects:
    """In v1beta2. It remembers which of them an import has taken."""

    def __init__(self, items: Iterable[Json], *, is_whole_namespace: bool = False) -> None:
        self._items = {_key(item): item for item in items}
        self._taken: set[tuple[str, str, str]] = set()
        self._is_whole_namespace = is_whole_namespace
        self._deployments: dict[tuple[str, str], list[Json]] = {}
        for item in self.of_kind("MachineDeployment"):
            self._deployments.setdefault((_key(item)[0], str(value_at(item, "spec.clusterName"))), []).append(item)

    def of_kind(self, kind: str) -> list[Json]:
        return [self._items[key] for key in sorted(self._items) if key[1] == kind]

    def deployments_of(self, cluster: Json) -> list[Json]:
        namespace, _, name = _key(cluster)
        return self._deployments.get((namespace, name), [])

    def take(self, user: Json, kind: str, name: object) -> Json:
        """An object in the namespace of `user`, which refers to it."""
        key = user["metadata"]["namespace"], kind, str(name)
        if key not in self._items:
            raise RefusedError(
                f"its {user['kind']} needs the {kind} {quoted(name)}, which is missing; "
                "add it, or import the live cluster"
            )
        self._taken.add(key)
        if (item := self._items[key])["apiVersion"] != (version := {**_ADOPTABLE, "Cluster": CORE}[kind]):
            raise RefusedError(
                f"its {kind} is {quoted(item['apiVersion'])}, and not {version}; import the live cluster"
            )
        return item

    def left_alone(self, clusters: Sequence[Json]) -> list[Json]:
        rest = (self._items[key] for key in sorted(self._items.keys() - self._taken))
        return [item for item in rest if not self._is_whole_namespace or any(_serves(item, each) for each in clusters)]


def read_file(path: Path, namespace: str) -> Objects:
    """`namespace` is for objects that name none."""
    try:
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        documents = read_documents(_with_joined_surrogates(content))
    except OSError as error:
        raise StackFileError(str(path), f"cannot read this file: {error.strerror}") from None
    except UnreadableError as error:
        line = b"".join(content.splitlines()[error.position[0] - 1 :][:1]).decode(errors="replace")
        cause = f"this is a template with variables; {FILL_THEM}" if VARIABLE.search(line) else str(error)
        raise StackFileError(Location(str(path), *error.position), cause) from None
    items: dict[tuple[str, str, str], Json] = {}
    for document in documents:
        location = Location(str(path), *document.position)
        for written in _objects_in(document.value):
            if not all(isinstance(value_at(written, key), str) for key in ("apiVersion", "kind", "metadata.name")):
                raise StackFileError(
                    location, "expected Kubernetes objects, each with an apiVersion, a kind and a name"
                )
            item = with_value(written, "metadata.namespace", str(value_at(written, "metadata.namespace") or namespace))
            item = as_v1beta2(map_leaves(item, _as_go_reads))
            if item["kind"] in (*_ADOPTABLE, "Cluster") and items.get(_key(item), item) != item:
                name = quoted(item["metadata"]["name"])
                raise StackFileError(location, f"the {item['kind']} {name} is here twice, and differs; keep one")
            items[_key(item)] = item
    return Objects(items.values())


def read_live(settings: Mapping[str, object], namespace: str, name: str) -> Objects:
    """It reads no Secret."""
    api = KubernetesApi(settings)
    if (clusters := api.objects(CORE, "Cluster", namespace)) is None:
        raise CloudError(f"this is no management cluster that serves {CORE}; check --context, or upgrade Cluster API")
    names = [each["metadata"]["name"] for each in clusters]
    if name not in names:
        fix = suggestion(name, names) if names else "check --namespace"
        raise CloudError(f"the namespace {namespace} has no Cluster {quoted(name)}; {fix}")
    items = [clusters[names.index(name)]]
    for kind, version in (_ADOPTABLE | _BESIDE).items():
        try:
            items += api.objects(version, kind, namespace) or []
        except ForbiddenError:
            if kind == "MachineDeployment":
                raise
    return Objects(items, is_whole_namespace=True)


def _with_joined_surrogates(content: bytes) -> bytes:
    """JSON spells a character such as an emoji as a pair of escapes, which YAML does not allow."""
    if not content.lstrip().startswith((b"{", b"[")):
        return content
    # An escaped backslash is matched too, so that what follows one is never taken for an escape.
    pair = rb"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}"
    return re.sub(pair, _as_written_out, content, flags=re.IGNORECASE)


def _as_written_out(escape: re.Match[bytes]) -> bytes:
    return json.dumps(json.loads(b'"%s"' % escape[0]), ensure_ascii=False)[1:-1].encode()


def _objects_in(value: Any) -> Iterator[Any]:
    is_list = isinstance(value, dict) and "items" in value and str(value.get("kind", "List")).endswith("List")
    if is_list or isinstance(value, list):
        items = value["items"] or [] if is_list else value
        for item in items if isinstance(items, list) else [items]:
            yield from _objects_in(item)
    elif value is not None:
        yield value


def _as_go_reads(leaf: Any) -> Any:
    return int(leaf) if isinstance(leaf, float) and leaf.is_integer() else leaf


def _key(item: Json) -> tuple[str, str, str]:
    return item["metadata"]["namespace"], item["kind"], item["metadata"]["name"]


def _serves(item: Json, cluster: Json) -> bool:
    if item["kind"] not in _BESIDE:
        return False
    selected = map_at(item, "spec.clusterSelector.matchLabels")
    is_selected = bool(selected) and selected.items() <= map_at(cluster, "metadata.labels").items()
    return is_selected or bool(value_at(item, "spec.clusterName") == cluster["metadata"]["name"])
