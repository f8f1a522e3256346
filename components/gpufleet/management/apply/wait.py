"""Holds `pulumi up` until a cluster is ready, and says what is missing and why if it never is."""

import asyncio
import functools
import time
from collections.abc import Callable, Collection, Iterable

import pulumi

from gpufleet.capi.objects import Manifests
from gpufleet.checks.cloud_errors import CloudError
from gpufleet.management.client.kubernetes_api import KubernetesApi
from gpufleet.management.client.snapshot import Snapshot, take_snapshot
from gpufleet.management.status.diagnosis import Finding, obstacles
from gpufleet.management.status.progress import (
    Wanted,
    unfilled_zones,
    unfinished,
    unfinished_control_plane,
    unfinished_upgrade,
)
from gpufleet.values.trees import Json
from gpufleet.values.wording import printable

# A short wait is polled often, and a long one gently.
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 2, 15
# Controllers retry, and a healthy run has errors that pass. Only one that lasts this long is worth a warning.
_PASSING_SECONDS = 60


class NotReadyError(pulumi.RunError):
    """The wait timed out. It is a RunError, which Pulumi prints with no traceback."""


class Wait:
    """Waits for one cluster. With `wait: false`, and in a preview, each method returns at once."""

    def __init__(self, management: KubernetesApi, cluster: Manifests, component: pulumi.Resource) -> None:
        self._management, self._cluster, self._component = management, cluster, component
        self._settings = cluster.settings
        self._waits = cluster.settings.wait and not pulumi.runtime.is_dry_run()
        self._first_seen: dict[tuple[str, str], float] = {}
        self._status = ""
        self._warned: set[tuple[str, str]] = set()

    async def until_upgraded(self) -> None:
        """Returns once no upgrade of the control plane is under way."""
        if self._waits:
            await self.until_none(unfinished_upgrade)

    async def until_filled(self, deployments: Collection[str]) -> None:
        """Returns once these MachineDeployments are at their full size."""
        if self._waits:
            await self.until_none(functools.partial(unfilled_zones, deployments=deployments))

    async def until_ready(self) -> Json | None:
        """Returns the Cluster object once everything is ready, or None if this run does not wait."""
        if not self._waits:
            return None
        await self.until_none(unfinished_control_plane)
        snapshot = await self.until_none(functools.partial(unfinished, wanted=Wanted.by(self._cluster)))
        return next(iter(snapshot.of("Cluster")), None)

    async def until_none(self, lacking: Callable[[Snapshot], Iterable[str]]) -> Snapshot:
        """The first snapshot that lacks nothing, within the cluster's timeout. A poll that fails is tried again."""
        settings, started = self._settings, time.monotonic()
        missing: list[str] = []
        findings: list[Finding] = []
        while True:
            try:
                snapshot = await asyncio.to_thread(take_snapshot, self._management, settings, self._cluster.awaited)
            except CloudError as error:
                unread = [f"the cluster could not be read: {error}"]
            else:
                if not (missing := list(lacking(snapshot))):
                    return snapshot
                unread, findings = [], obstacles(snapshot)
                self._warn_of_lasting(findings)
            waited = time.monotonic() - started
            if waited >= settings.create_timeout_seconds:
                raise NotReadyError(self._explanation([*unread, *missing], findings))
            self._show([*unread, *missing][0])
            await asyncio.sleep(min(max(waited / 20, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS))

    def _show(self, status: str) -> None:
        """Shows the status only when it changes, since without a terminal Pulumi prints each one on a new line."""
        if status != self._status:
            self._status = status
            pulumi.log.info(printable(f"waiting: {status}"), self._component, ephemeral=True)

    def _warn_of_lasting(self, findings: list[Finding]) -> None:
        now, current = time.monotonic(), {(finding.subject, finding.cause): finding for finding in findings}
        self._first_seen = {key: self._first_seen.get(key, now) for key in current}
        for key, finding in current.items():
            if now - self._first_seen[key] >= _PASSING_SECONDS and key not in self._warned:
                self._warned.add(key)
                pulumi.log.warn(printable(f"{self._settings.entry} is waiting on {finding}"), self._component)

    def _explanation(self, missing: list[str], findings: list[Finding]) -> str:
        settings = self._settings
        lines = [
            f"{settings.entry} was not ready after {settings.create_timeout_seconds} s:",
            *(f"missing: {text}" for text in missing),
            *(f"because: {finding}" for finding in findings),
            "Its objects are applied, and the controllers carry on. Follow them with `gpufleet status --watch`, "
            "or run `pulumi up` again.",
        ]
        return "\n  ".join(map(printable, lines))
