"""A declared cluster as the management cluster has it, for the steps of a run that must look there."""

import asyncio
import functools
from collections.abc import Sequence

import pulumi

from gpufleet.capi.objects import Manifests
from gpufleet.checks.cloud_errors import CloudError
from gpufleet.checks.rules import Rule
from gpufleet.management.apply.declare import LiveCluster
from gpufleet.management.apply.wait import Wait
from gpufleet.management.preflight.management import UNREAD, Admitted, Management
from gpufleet.management.preflight.narration import adoptions, changes_to, edits_by_hand, leftovers
from gpufleet.management.preflight.ownership import other_owner
from gpufleet.management.status.progress import (
    Wanted,
    unfilled_zones,
    unfinished,
    unfinished_control_plane,
    unfinished_upgrade,
)
from gpufleet.values.outputs import when_known
from gpufleet.values.trees import Json, value_at
from gpufleet.values.wording import printable


def connect(component: pulumi.ComponentResource, manifests: Manifests) -> LiveCluster | None:
    """Reads the management cluster as the component's Kubernetes provider does, and checks the cluster against it."""
    admitted = Management.of(component.get_provider("kubernetes:core/v1:ConfigMap")).admit(manifests)
    return _Connected(admitted, component) if admitted else None


class _Connected:
    def __init__(self, admitted: Admitted, component: pulumi.Resource) -> None:
        self.manifests, self.found = admitted.manifests, admitted.survey.found
        self.other_owner = other_owner(self.manifests, self.found.record)
        self._admitted, self._component, self._settings = admitted, component, self.manifests.settings
        self._wait = Wait(admitted.api, self._settings, component, self.manifests.awaited)
        self._waits = self._settings.wait and not pulumi.runtime.is_dry_run()

    async def confirm(self, record: Json | None) -> bool:
        """Finding the provider's UID proves that we speak to one server. With none, `--target` left the record out."""
        if not (uid := value_at(record, "uid")):
            return False
        at, name = self._settings.place.in_new_report(), self.manifests.identity.name
        if self.found.record and uid != self.found.record["metadata"]["uid"]:
            restored = f"the live ConfigMap {name} is not the one in this stack's state; run `pulumi up --refresh`"
            at.error(Rule.OWNERSHIP, self.other_owner or restored)
        # A preview's UID may be that of a dry run.
        elif not self.found.record and not pulumi.runtime.is_dry_run() and (fault := await self._why_not_found(uid)):
            at.warn(Rule.LIVE_CHECK, f"gpufleet cannot read the management cluster: {fault}. {UNREAD}")
        at.report.raise_or_warn()
        if self.found.objects:
            when_known(self.manifests.bodies, self._narrate)
        return not at.report.problems

    async def upgraded(self) -> None:
        if self._waits:
            await self._wait.until_none(unfinished_upgrade)

    async def filled(self, deployments: Sequence[str]) -> None:
        if self._waits:
            await self._wait.until_none(functools.partial(unfilled_zones, deployments=deployments))

    async def ready(self) -> Json | None:
        """The Cluster object, once everything is ready. Without a wait, it is as the run found it."""
        cluster = self.found.live(self.manifests.cluster)
        if self._waits:
            await self._wait.until_none(unfinished_control_plane)
            snapshot = await self._wait.until_none(functools.partial(unfinished, wanted=Wanted.by(self.manifests)))
            cluster = next(iter(snapshot.of("Cluster")), None)
        # Any earlier, the command in this notice would delete a zone before the one that replaces it is up.
        for notice in () if pulumi.runtime.is_dry_run() else leftovers(self._admitted.survey, self.manifests):
            pulumi.log.info(printable(f"{notice} [{Rule.DRIFT}]"), self._component)
        return cluster

    async def _why_not_found(self, uid: str) -> str | None:
        name = self.manifests.identity.name
        try:
            record = await asyncio.to_thread(self._admitted.api.config_map, self._settings.namespace, name)
        except CloudError as error:
            return str(error)
        is_found = value_at(record, "metadata.uid") == uid
        return None if is_found else f"it lacks this stack's ConfigMap {name}; run `pulumi up --refresh`"

    def _narrate(self, bodies: list[Json]) -> None:
        for sentence in *adoptions(self._admitted.survey), *changes_to(self._admitted.survey, self.manifests, bodies):
            pulumi.log.info(printable(sentence), self._component)
        for warning in edits_by_hand(self._admitted.survey, bodies):
            pulumi.log.warn(printable(f"{warning} [{Rule.DRIFT}]"), self._component)
