"""The management cluster as one Pulumi run sees it: read before the first write, and once for the whole stack."""

import asyncio
import contextlib
import weakref
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pulumi

from gpufleet.capi.diff.edits import check_edit
from gpufleet.capi.diff.holds import keep_held
from gpufleet.capi.infrastructure import Infrastructure
from gpufleet.capi.objects import Manifests
from gpufleet.checks.cloud_errors import CloudError
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.management.apply.resources import provider_config
from gpufleet.management.client.inventory import Inventory
from gpufleet.management.client.kubernetes_api import BusyError, ForbiddenError, KubernetesApi
from gpufleet.management.preflight import adoption, ownership
from gpufleet.management.preflight.survey import Survey, survey
from gpufleet.pulumi_internals import block_on, is_mocked
from gpufleet.values.trees import Json
from gpufleet.values.wording import listing

UNREAD = (
    "So it cannot check what is ours or what is live, mend an interrupted run, wait for charts, or say why a wait fails"
)

# Components do not know of each other, so they share their reads through the provider. An entry ends with its run.
_BY_PROVIDER: "weakref.WeakKeyDictionary[pulumi.Resource, Management]" = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Admitted:
    """A cluster that is ours or new, and whose edit has passed the rules."""

    api: KubernetesApi
    survey: Survey
    manifests: Manifests
    """With its held pools as they run."""


class Management:
    def __init__(self, config: Json | None) -> None:
        """With no config there is no server to read, as on mocks, or in a preview before the kubeconfig is known."""
        self._config = config
        self._inventory: Inventory | None = None
        self._has_failed = False
        self._claims: dict[tuple[str, str | None], ownership.LiveClaims] = {}
        self._surveys: dict[tuple[str, str, str], Survey | None] = {}

    @staticmethod
    def of(provider: pulumi.ProviderResource | None, config: Json | None = None) -> "Management":
        """`config` is the provider's, and saves waiting for the engine to return it."""
        if is_mocked():
            return Management(None)
        key = provider or pulumi.runtime.get_root_resource()
        if key is None or key not in _BY_PROVIDER:
            config = config or block_on(provider_config(provider))
            has_server = not config.get("renderYamlToDirectory") and pulumi.UNKNOWN not in config.values()
            management = Management(config if has_server else None)
            return management if key is None else _BY_PROVIDER.setdefault(key, management)
        return _BY_PROVIDER[key]

    def check_stack(
        self, clusters: Sequence[Manifests], providers: Iterable[Infrastructure], users: Mapping[str, str], root: At
    ) -> None:
        """Checks all of a file's clusters at once, and the live ones of any provider that it has dropped.

        `users` names an entry of the file for each thing that one uses and does not make.
        """
        declared = {(each.settings.namespace, each.settings.name) for each in clusters}

        def check() -> None:
            for manifests in clusters:
                self._check(manifests, declared, root.move_to(manifests.settings.place))
            with self._reading(root):
                if not (inventory := self._connected()):
                    return
                for provider in providers if users else ():
                    self._claims_for(inventory, provider, "default")
                for claims in self._claims.values():
                    for refusal in ownership.removed_makers(inventory, claims, declared, users):
                        root.error(Rule.SHARED_NETWORK, refusal)

        # Pulumi's loop keeps running meanwhile, so the engine starts the provider while the client loads and reads.
        block_on(asyncio.to_thread(check))

    def admit(self, manifests: Manifests) -> Admitted | None:
        """Raises the problems of a cluster that `check_stack` has not seen. None if nothing could be read."""
        settings, at = manifests.settings, manifests.settings.place.in_new_report()
        if self._config is None:
            return None
        if _key(manifests) not in self._surveys:
            self._check(manifests, {(settings.namespace, settings.name)}, at)
            at.report.raise_or_warn()
        if not (surveyed := self._surveys[_key(manifests)]) or not self._inventory:
            return None
        if not settings.is_adopted:
            return Admitted(self._inventory.api, surveyed, keep_held(manifests, surveyed.before, at))
        held = keep_held(adoption.with_inline_secrets(manifests, surveyed, at), surveyed.before, at)
        return Admitted(self._inventory.api, surveyed, adoption.with_fields_that_were_found(held, surveyed))

    def _check(self, manifests: Manifests, declared: Collection[tuple[str, str]], at: At) -> None:
        self._surveys[_key(manifests)] = None
        self._check_if_readable(manifests, declared, at)
        if manifests.settings.is_adopted and self._config is not None and not self._surveys[_key(manifests)]:
            at.adopt.error(Rule.ADOPT, "an adopted cluster must be read before each run; mend what the warning names")

    def _check_if_readable(self, manifests: Manifests, declared: Collection[tuple[str, str]], at: At) -> None:
        settings = manifests.settings
        with self._reading(at):
            if not (inventory := self._connected()):
                return
            surveyed = survey(inventory, manifests)
            if settings.is_adopted:
                surveyed = adoption.with_adoptable(surveyed, manifests, at)
                adoption.with_inline_secrets(manifests, surveyed, at, wrap=str)
            found, claims = surveyed.found, self._claims_for(inventory, settings.infrastructure, settings.namespace)
            ownership.check_objects(manifests, surveyed, at)
            ownership.check_claims(manifests, claims, declared, at, is_new=not found.objects)
            _refuse_if_being_deleted(surveyed, manifests, at)
            _warn_of_unread(inventory, manifests, at, is_new=not found.exists)
            check_edit(surveyed.before, manifests, at)
            keep_held(manifests, surveyed.before, at)
            if at.report.failed and (refusal := ownership.other_owner(manifests, found.record)):
                at.warn(Rule.OWNERSHIP, f"unless this stack or entry was renamed, {refusal}")
            self._surveys[_key(manifests)] = surveyed

    def _connected(self) -> Inventory | None:
        if self._config is None or self._has_failed:
            return None
        self._inventory = self._inventory or Inventory(KubernetesApi(self._config))
        return self._inventory

    @contextlib.contextmanager
    def _reading(self, at: At) -> Iterator[None]:
        """A server that only the provider can use draws a warning. One that merely fails us now stops the run."""
        try:
            yield
        except ForbiddenError as error:
            at.warn(Rule.LIVE_CHECK, f"gpufleet cannot read the management cluster: {error}. {UNREAD}")
        except CloudError as error:
            # A server that does not answer would cost each further cluster its timeout.
            self._has_failed = True
            if isinstance(error, BusyError) or (self._inventory and self._inventory.has_been_answered):
                at.error(Rule.LIVE_CHECK, f"what is live could not be read, so nothing was changed: {error}")
            else:
                at.warn(Rule.LIVE_CHECK, f"gpufleet cannot read the management cluster: {error}. {UNREAD}")

    def _claims_for(self, inventory: Inventory, provider: Infrastructure, namespace: str) -> ownership.LiveClaims:
        sees_all = inventory.everywhere(provider.api_version, provider.cluster_kind)
        if (key := (provider.name, None if sees_all else namespace)) not in self._claims:
            self._claims[key] = ownership.live_claims(inventory, provider, namespace)
        return self._claims[key]


def _key(manifests: Manifests) -> tuple[str, str, str]:
    return manifests.settings.namespace, manifests.settings.name, manifests.settings.entry


def _refuse_if_being_deleted(survey: Survey, manifests: Manifests, at: At) -> None:
    cluster = survey.found.objects.get(("Cluster", manifests.settings.name))
    if cluster and "deletionTimestamp" in cluster["metadata"]:
        at.error(
            Rule.DRIFT,
            "this cluster is being deleted, which cannot be undone; wait with `gpufleet status --watch` until it "
            "is absent, and `pulumi up --refresh` then makes a new one",
        )


def _warn_of_unread(inventory: Inventory, manifests: Manifests, at: At, *, is_new: bool) -> None:
    namespace, cluster_kind = manifests.settings.namespace, manifests.settings.infrastructure.cluster_kind
    kinds = sorted({item.kind for item in manifests.objects if (item.kind, namespace) in inventory.forbidden})
    if kinds:
        (at.error if manifests.settings.is_adopted else at.warn)(
            Rule.LIVE_CHECK, f"we may not list {listing(kinds, 'and')}, so one of someone else's could be taken over"
        )
    if is_new and (cluster_kind, None) in inventory.forbidden:
        at.warn(
            Rule.LIVE_CHECK,
            f"we may not list {cluster_kind} in other namespaces, so make sure that no cluster there has this name",
        )
