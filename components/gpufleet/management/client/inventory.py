"""The management cluster's objects, each kind read once however many clusters ask for it."""

import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

from gpufleet.capi.objects import CLUSTER_LABEL
from gpufleet.management.client.kubernetes_api import BusyError, ForbiddenError, KubernetesApi
from gpufleet.values.trees import Json, map_at

_PARALLEL_READS = 4
_PAUSES_SECONDS = (0.5, 2)


@dataclass(frozen=True)
class Listing:
    items: list[Json]

    def named(self, namespace: str, name: str) -> Json | None:
        return self._by_name.get((namespace, name))

    def of_cluster(self, namespace: str, cluster: str) -> list[Json]:
        return self._by_cluster.get((namespace, cluster), [])

    @cached_property
    def _by_name(self) -> dict[tuple[str, str], Json]:
        return {(item["metadata"]["namespace"], item["metadata"]["name"]): item for item in self.items}

    @cached_property
    def _by_cluster(self) -> dict[tuple[str, object], list[Json]]:
        found: dict[tuple[str, object], list[Json]] = {}
        for item in self.items:
            key = item["metadata"]["namespace"], map_at(item, "metadata.labels").get(CLUSTER_LABEL)
            found.setdefault(key, []).append(item)
        return found


class Inventory:
    """A kind that is not installed, or that we may not list, has no listing: nothing is known of it."""

    def __init__(self, api: KubernetesApi) -> None:
        self.api = api
        self.forbidden: set[tuple[str, str | None]] = set()
        """Kinds, each with a namespace, or with None for all of them."""
        self._listings: dict[str, dict[str | None, Listing | None]] = {}

    def everywhere(self, api_version: str, kind: str) -> Listing | None:
        return self._read(api_version, kind, None)

    def within(self, namespace: str, api_versions: Mapping[str, str]) -> dict[str, Listing]:
        """By kind, a listing that covers the namespace, and perhaps others."""

        def read(kind: str) -> Listing | None:
            scopes = self._listings.get(kind, {})
            # With a second namespace, one read of them all serves the rest. Other teams' Secrets are left unread.
            is_widespread = scopes and namespace not in scopes and kind != "Secret"
            wide = self.everywhere(api_versions[kind], kind) if is_widespread else None
            return wide or self._read(api_versions[kind], kind, namespace)

        if len(api_versions) == 1:
            listings = list(map(read, api_versions))
        else:
            with ThreadPoolExecutor(_PARALLEL_READS) as threads:
                listings = list(threads.map(read, api_versions))
        return {kind: listing for kind, listing in zip(api_versions, listings, strict=True) if listing}

    def _list(self, api_version: str, kind: str, namespace: str | None) -> list[Json] | None:
        for pause in _PAUSES_SECONDS:
            try:
                return self.api.objects(api_version, kind, namespace)
            except BusyError:
                time.sleep(pause)
        return self.api.objects(api_version, kind, namespace)

    def _read(self, api_version: str, kind: str, namespace: str | None) -> Listing | None:
        scopes = self._listings.setdefault(kind, {})
        if namespace not in scopes:
            try:
                items = self._list(api_version, kind, namespace)
            except ForbiddenError:
                items = None
                self.forbidden.add((kind, namespace))
            scopes[namespace] = None if items is None else Listing(items)
        return scopes[namespace]
