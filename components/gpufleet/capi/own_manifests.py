"""The user's own files of Kubernetes objects."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from gpufleet.capi.addons import resource_set
from gpufleet.capi.objects import KubeObject, Renderer
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.config.yaml_reader import Node, UnreadableError, read_documents
from gpufleet.values.trees import digest, map_at, value_at
from gpufleet.values.wording import quoted

ROLE = "manifest-"
_MOST_FILES = 100
# A ConfigMap or a Secret holds 1 MiB.
_LARGEST_FILE = 1000 * 1024
# Kubernetes fills in fields of these, which then cannot be unset.
_CANNOT_BE_REPLACED = {"Job", "Pod", "PersistentVolumeClaim"}
# kubectl would put these in its default namespace. Cluster API has none, and fails.
_NAMESPACED = re.compile(
    r"ConfigMap|Secret|Service(Account)?|Pod(DisruptionBudget)?|PersistentVolumeClaim|ResourceQuota|LimitRange"
    r"|Deployment|(Daemon|Stateful|Replica)Set|(Cron)?Job|Role(Binding)?|Ingress|NetworkPolicy|HorizontalPodAutoscaler"
)


@dataclass(frozen=True)
class OwnManifest:
    role: str
    text: str
    holds_secret: bool


def resolve_own_manifests(paths: Sequence[str], at: At) -> list[OwnManifest]:
    if len(paths) > _MOST_FILES:
        at.reject(Rule.LIMIT, f"a cluster takes at most {_MOST_FILES} files; join some")
        return []
    manifests: dict[str, OwnManifest] = {}
    owners: dict[tuple[str, ...], str] = {}
    for index, written in enumerate(paths):
        path, file_at = PurePosixPath(os.path.normpath(written.strip().replace("\\", "/"))), at[index]
        try:
            content = _read(at.report.source.folder / path)
            documents = [each for each in read_documents(content) if each.value is not None]
            for document in documents:
                _check_object(document, path.name, owners)
            text = _rewritten(content)
        except UnreadableError as error:
            line = f", line {error.position[0]}" if error.position[0] else ""
            file_at.error(Rule.MANIFEST, f"{quoted(written)}{line}: {error}")
            continue
        if not documents:
            file_at.error(Rule.MANIFEST, f"{quoted(written)} holds no object; add one, or remove this")
        for kind in sorted({each.value["kind"] for each in documents} & _CANNOT_BE_REPLACED):
            file_at.warn(
                Rule.MANIFEST,
                f"an edit or a retry replaces every object of this file, which fails for a {kind}; put that in a chart",
            )
        holds_secret = any(_is_filled_secret(each.value) for each in documents)
        if holds_secret:
            file_at.warn(Rule.PLAIN_SECRET, "this file holds a Secret in clear text; keep it out of version control")
        role = f"{ROLE}{re.sub('[^a-z0-9]+', '-', path.stem.lower())[:30].strip('-')}-{digest(str(path))[:5]}"
        manifests[role] = OwnManifest(role, text, holds_secret)
    return [manifests[role] for role in sorted(manifests)]


def render_own_manifests(render: Renderer, manifests: Sequence[OwnManifest]) -> Iterator[KubeObject]:
    for each in manifests:
        yield from resource_set(render, each.role, each.text, secret=each.holds_secret, awaited=True)


def _read(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise FileNotFoundError
        with path.open("rb") as file:
            content = file.read(_LARGEST_FILE + 1)
    except (OSError, ValueError):
        message = "this is not a readable file; give one file's path from the project, and no folder, pattern or URL"
        raise UnreadableError(message, (0, 0)) from None
    _check_size(content)
    return content


def _check_size(content: bytes) -> None:
    if len(content) > _LARGEST_FILE:
        raise UnreadableError(f"a file may have {_LARGEST_FILE // 1024} KiB; split it, or make it a chart", (0, 0))


def _rewritten(content: bytes) -> str:
    """The same documents in UTF-8, with no comments. Each value keeps its quotes, or lack of them, and so its type."""
    try:
        nodes = [each for each in yaml.compose_all(content, yaml.CSafeLoader) if isinstance(each, yaml.MappingNode)]
    except yaml.YAMLError:
        raise UnreadableError("an anchor is defined twice; rename one", (0, 0)) from None
    text = "---\n".join(
        yaml.serialize(node, Dumper=yaml.CSafeDumper, width=2**20, allow_unicode=True) for node in nodes
    )
    _check_size(text.encode())
    return text


def _check_object(document: Node, file: str, owners: dict[tuple[str, ...], str]) -> None:
    """`owners` has the file of each object so far. No message quotes a value, since the object may be a Secret."""
    body = document.value
    api_version, kind, name = (value_at(body, key) for key in ("apiVersion", "kind", "metadata.name"))
    namespace = value_at(body, "metadata.namespace")
    if isinstance(body, list) or (str(kind).endswith("List") and "items" in body):
        fault = "Cluster API applies no list; write its items as documents, with `---` between them"
    elif kind == "Kustomization" and str(api_version).startswith("kustomize.config"):
        fault = "nothing runs kustomize here; list the output of `kustomize build`"
    elif not all(isinstance(each, str) and each for each in (api_version, kind, name)):
        fault = "this is not a Kubernetes object; give it an apiVersion, a kind and a metadata.name"
    elif "sops" in body:
        fault = "nothing decrypts this file here; deliver it with a tool that reads SOPS"
    elif not namespace and _NAMESPACED.fullmatch(kind):
        fault = f"Cluster API has no default namespace; give this {kind} a metadata.namespace"
    elif (key := (api_version.rpartition("/")[0], kind, str(namespace), name)) in owners:
        fault = f"this object is already in {quoted(owners[key])}; keep one"
    else:
        owners[key] = file
        return
    raise UnreadableError(fault, document.position)


def _is_filled_secret(body: Any) -> bool:
    return bool(body["kind"] == "Secret" and (map_at(body, "data") or map_at(body, "stringData")))
