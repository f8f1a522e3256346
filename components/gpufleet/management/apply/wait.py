"""Holds `pulumi up` until a cluster is ready, and says what is missing and why if it never is."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterable

import pulumi

from gpufleet.capi.settings import ClusterSettings
from gpufleet.checks.cloud_errors import CloudError
from gpufleet.management.client.kubernetes_api import KubernetesApi
from gpufleet.management.client.snapshot import Snapshot, take_snapshot
from gpufleet.management.status.diagnosis import Finding, obstacles
from gpufleet.values.wording import printable

# A short wait is polled often, and a long one gently.
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 2, 15
# Controllers retry, and a healthy run has errors that pass. Only one that lasts this long is worth a warning.
_PASSING_SECONDS = 60


class NotReadyError(pulumi.RunError):
    """The wait timed out. It is a RunError, which Pulumi prints with no traceback."""


class Wait:
    def __init__(
        self,
        management: KubernetesApi,
        settings: ClusterSettings,
        component: pulumi.Resource,
        awaited_sets: Collection[str] = (),
    ) -> None:
        self._awaited_sets = awaited_sets
        self._management, self._settings, self._component = management, settings, component
        self._first_seen: dict[tuple[str, str], float] = {}
        self._status = ""
        self._warned: set[tuple[str, str]] = set()

    async def until_none(self, lacking: Callable[[Snapshot], Iterable[str]]) -> Snapshot:
        """The first snapshot that lacks nothing, within the cluster's timeout. A poll that fails is tried again."""
        settings, started = self._settings, time.monotonic()
        missing: list[str] = []
        findings: list[Finding] = []
        while True:
            try:
                snapshot = await asyncio.to_thread(take_snapshot, self._management, settings, self._awaited_sets)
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
