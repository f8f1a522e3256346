"""Holds `pulumi up` until what it changed is ready, and says what is missing and why if it never is."""

import asyncio
import contextlib
import functools
import time
from collections.abc import Callable, Collection, Iterable

import pulumi

from gpufleet.capi.objects import Manifests
from gpufleet.checks.cloud_errors import CloudError
from gpufleet.management.client.kubernetes_api import RefusedError
from gpufleet.management.client.snapshot import Snapshot, is_paused, take_snapshot
from gpufleet.management.preflight.live_state import LiveState
from gpufleet.management.preflight.narration import dropped_objects
from gpufleet.management.status.diagnosis import Finding, diagnose, obstacles
from gpufleet.management.status.progress import (
    Wanted,
    unfilled_zones,
    unfinished,
    unfinished_control_plane,
    unfinished_upgrade,
    waits_for_jobs,
)
from gpufleet.management.status.scopes import Changed, Recent, Scope
from gpufleet.pulumi_internals import engine_has_gone
from gpufleet.values.trees import Json, value_at
from gpufleet.values.wording import printable

# A short wait is polled often, and a long one gently.
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 2, 15
# Controllers retry, and a healthy run has errors that pass. Only one that lasts this long is worth a warning.
_PASSING_SECONDS = 60
_MOST_TROUBLE_NAMED = 10


class NotReadyError(pulumi.RunError):
    """The wait timed out. It is a RunError, which Pulumi prints with no traceback."""


class RefusedWaitError(pulumi.RunError):
    """The management cluster refused to be read, which waiting would not mend."""


class Wait:
    """Waits for one cluster. With `wait: false`, and in a preview, each method returns at once."""

    def __init__(self, live: LiveState, cluster: Manifests, component: pulumi.Resource) -> None:
        self._live, self._cluster, self._component = live, cluster, component
        self._settings = cluster.settings
        self._waits = cluster.settings.wait and not pulumi.runtime.is_dry_run()
        self._changed = Changed(None)
        self._first_seen: dict[tuple[str, str], float] = {}
        self._status = ""
        self._warned: set[tuple[str, str]] = set()

    async def begin(self) -> None:
        """Notes how the cluster stands. Call it before the run's first write, so that the rest can be told apart."""
        if self._waits and self._live.objects:
            self._changed = Changed(before := await self.until_none(lambda _: ()))
            if any(map(is_paused, before.of("Cluster"))):
                self._waits = False
                message = f"{self._settings.entry} is paused, and stays so; no edit takes effect until spec.paused goes"
                pulumi.log.warn(printable(message), self._component)

    async def until_upgraded(self) -> bool:
        """Returns, once no upgrade of the control plane is under way, whether that runs the file's version.

        An upgrade that an earlier run began is waited for only while nothing is seen to hold it up, and fails nothing.
        """
        version = str(self._settings.version)
        earlier = self._changed.before.of("KubeadmControlPlane") if self._changed.before else []
        if not self._waits:
            snapshot = await self.until_none(lambda _: ())
        elif any(plane["spec"]["version"] == version for plane in earlier):
            try:
                snapshot = await self.until_none(lambda found: () if obstacles(found) else unfinished_upgrade(found))
            except NotReadyError:
                return False
        else:
            snapshot = await self.until_none(unfinished_upgrade)
        return {value_at(plane, "status.version") for plane in snapshot.of("KubeadmControlPlane")} == {version}

    async def until_filled(self, deployments: Collection[str]) -> None:
        """Returns once these MachineDeployments are at their full size."""
        if self._waits:
            await self.until_none(functools.partial(unfilled_zones, deployments=deployments))

    async def until_ready(self) -> Json | None:
        """Returns the Cluster object once all that this run changed is ready, or None if this run does not wait.

        Trouble elsewhere is reported, and fails nothing. If the run failed for it, Pulumi would delete nothing.
        """
        if not self._waits:
            return None
        wanted = Wanted.by(self._cluster)
        await self.until_none(functools.partial(unfinished_control_plane, scope=self._changed))
        snapshot = await self.until_none(functools.partial(unfinished, wanted=wanted, scope=self._changed))
        if any(self._left_by_an_earlier_run(snapshot)):
            with contextlib.suppress(NotReadyError):
                snapshot = await self.until_none(self._left_by_an_earlier_run)
        self._report_the_rest(snapshot)
        return next(iter(snapshot.of("Cluster")), None)

    async def until_none(self, lacking: Callable[[Snapshot], Iterable[str]]) -> Snapshot:
        """The first snapshot that lacks nothing, within the cluster's timeout. A poll that may pass is tried again."""
        settings, started = self._settings, time.monotonic()
        missing: list[str] = []
        findings: list[Finding] = []
        while True:
            try:
                snapshot = await asyncio.to_thread(take_snapshot, self._live.api, settings, self._cluster.awaited)
            except RefusedError as error:
                advice = "`gpufleet doctor` prints a Role that has every right that a run needs"
                raise RefusedWaitError(printable(f"{settings.entry} cannot be followed: {error}. {advice}")) from None
            except CloudError as error:
                unread = [f"the cluster could not be read: {error}"]
            else:
                if not (missing := list(lacking(snapshot))):
                    return snapshot
                unread, findings = [], obstacles(snapshot)
                self._warn_of_lasting(findings)
            if await asyncio.to_thread(engine_has_gone):
                raise NotReadyError(f"the wait for {settings.entry} has ended, since Pulumi has")
            waited = time.monotonic() - started
            if waited >= settings.create_timeout_seconds:
                raise NotReadyError(self._explanation([*unread, *missing], findings))
            self._show([*unread, *missing][0])
            await asyncio.sleep(min(max(waited / 20, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS))

    def _left_by_an_earlier_run(self, snapshot: Snapshot) -> Iterable[str]:
        """Returns what a run that was cut short was still waiting for, as long as nothing is seen to hold that up."""
        if not self._changed.before or diagnose(snapshot):
            return ()
        scope = Recent(self._changed.before, self._settings.create_timeout_seconds)
        return unfinished(snapshot, Wanted.by(self._cluster), scope)

    def _report_the_rest(self, snapshot: Snapshot) -> None:
        entry = self._settings.entry
        for text in waits_for_jobs(snapshot):
            follow = "Each node goes once it is free, with no further run; `gpufleet status --watch` follows that"
            pulumi.log.info(printable(f"{entry}: {text}. {follow}"), self._component)
        trouble = [*unfinished(snapshot, Wanted.by(self._cluster), Scope()), *map(str, diagnose(snapshot))]
        for text in trouble[:_MOST_TROUBLE_NAMED]:
            pulumi.log.warn(printable(f"{entry} has trouble that this run did not cause: {text}"), self._component)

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
            *(f"not removed yet: {name}" for name in dropped_objects(self._live, self._cluster)),
            "Its objects are applied, and the controllers carry on. Follow them with `gpufleet status --watch`. "
            "Another `pulumi up` does not fail for this, and removes what the file has dropped.",
        ]
        return "\n  ".join(map(printable, lines))
