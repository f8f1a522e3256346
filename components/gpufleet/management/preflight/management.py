"""The management cluster as one Pulumi run sees it: read before the first write, and once for the whole stack."""

import contextlib
import weakref
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property

import pulumi

from gpufleet.capi.infrastructure import Infrastructure
from gpufleet.capi.objects import Manifests
from gpufleet.checks.cloud_errors import CloudError
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.management.client.inventory import Inventory
from gpufleet.management.client.kubernetes_api import ForbiddenError, KubernetesApi
from gpufleet.management.client.provider_config import provider_config
from gpufleet.management.preflight import adoption, ownership
from gpufleet.management.preflight.autoscaler import why_autoscaler_hangs
from gpufleet.management.preflight.live_state import LiveState, read_live_state, report_unread
from gpufleet.pulumi_internals import block_on, may_read_what_is_live
from gpufleet.values.trees import Json

# Components do not know of each other, so they share their reads through the provider. An entry ends with its run.
_BY_PROVIDER: "weakref.WeakKeyDictionary[pulumi.Resource, Management | None]" = weakref.WeakKeyDictionary()


class Management:
    """Reads clusters, and refuses those that are someone else's. If it cannot read, it reports an error."""

    def __init__(self, config: Json) -> None:
        """`config` holds the settings of a Kubernetes provider."""
        self._config = config
        self._has_failed = False
        self._claims: dict[tuple[str, str | None], ownership.LiveClaims] = {}

    @staticmethod
    def of(provider: pulumi.ProviderResource | None, config: Json | None = None) -> "Management | None":
        """Returns the one that a provider speaks to. `config` is the provider's, and saves asking the engine for it.

        Returns None for a run that writes to no server: one on mocks, one that only renders YAML, and a preview whose
        kubeconfig is not known yet.
        """
        if not may_read_what_is_live():
            return None
        key = provider or pulumi.runtime.get_root_resource()
        if key is not None and key in _BY_PROVIDER:
            return _BY_PROVIDER[key]
        config = config or block_on(provider_config(provider))
        if config.get("renderYamlToDirectory"):
            pulumi.log.warn(
                "with renderYamlToDirectory nothing live is read, so no pool is held and nothing is kept back. "
                f"After an upgrade of gpufleet, applying this YAML could replace nodes [{Rule.LIVE_CHECK}]"
            )
        has_server = not config.get("renderYamlToDirectory") and pulumi.UNKNOWN not in config.values()
        management = Management(config) if has_server else None
        return management if key is None else _BY_PROVIDER.setdefault(key, management)

    def read(self, cluster: Manifests, declared: Collection[tuple[str, str]], at: At) -> LiveState | None:
        """Returns what is live of a cluster, or None once it has reported that it could not read that.

        `declared` are the namespaces and names of the stack's clusters, which were checked against each other already.
        """
        if self._has_failed:
            return None
        settings = cluster.settings
        with self._reading(at):
            state = read_live_state(self._inventory, cluster)
            if settings.is_adopted:
                state = adoption.with_adoptable(state, cluster, at)
            ownership.check_objects(cluster, state, at)
            claims = self._claims_for(settings.infrastructure, settings.namespace)
            ownership.check_claims(cluster, claims, declared, at, is_new=not state.objects)
            _refuse_if_being_deleted(state, cluster, at)
            if reason := why_autoscaler_hangs(state.api, cluster):
                at.addons.autoscaler.error(Rule.AUTOSCALER, reason)
            if not state.exists and (settings.infrastructure.cluster_kind, None) in self._inventory.forbidden:
                at.warn(
                    Rule.LIVE_CHECK,
                    f"we may not list {settings.infrastructure.cluster_kind} in other namespaces, so make sure that "
                    "no cluster there has this name",
                )
            return state
        return None

    def check_dropped(
        self,
        declared: Collection[tuple[str, str]],
        providers: Iterable[Infrastructure],
        users: Mapping[str, str],
        at: At,
    ) -> None:
        """Refuses to delete a live cluster that the file has dropped, if its network is still used.

        `users` names an entry of the file for each thing that one uses and does not make.
        """
        if self._has_failed:
            return
        with self._reading(at):
            for provider in providers if users else ():
                self._claims_for(provider, "default")
            for claims in self._claims.values():
                for refusal in ownership.removed_makers(self._inventory, claims, declared, users):
                    at.error(Rule.SHARED_NETWORK, refusal)

    @contextlib.contextmanager
    def _reading(self, at: At) -> Iterator[None]:
        """Turns a read that fails into an error. Without what is live, a run could take over objects or roll nodes."""
        try:
            yield
        except CloudError as error:
            # A server that does not answer would cost each further cluster its timeout.
            self._has_failed = not isinstance(error, ForbiddenError)
            report_unread(error, at)

    @cached_property
    def _inventory(self) -> Inventory:
        return Inventory(KubernetesApi(self._config))

    def _claims_for(self, provider: Infrastructure, namespace: str) -> ownership.LiveClaims:
        sees_all = self._inventory.everywhere(provider.api_version, provider.cluster_kind)
        if (key := (provider.name, None if sees_all else namespace)) not in self._claims:
            self._claims[key] = ownership.live_claims(self._inventory, provider, namespace)
        return self._claims[key]


def _refuse_if_being_deleted(state: LiveState, cluster: Manifests, at: At) -> None:
    live = state.objects.get(("Cluster", cluster.settings.name))
    if live and "deletionTimestamp" in live["metadata"]:
        at.error(
            Rule.DRIFT,
            "this cluster is being deleted, which cannot be undone; wait with `gpufleet status --watch` until it "
            "is absent, and `pulumi up --refresh` then makes a new one",
        )
