"""Tells `pulumi up` why it is still waiting. The cloud's reason sits on objects that Pulumi never sees."""

import contextlib
import contextvars
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any

import pulumi

from gpufleet.capi.diagnosis import cloud_refusals
from gpufleet.capi.management import Management
from gpufleet.capi.settings import ClusterSettings
from gpufleet.capi.snapshot import take_snapshot
from gpufleet.inputs.extras import CloudError
from gpufleet.inputs.wording import printable

_PAUSE_SECONDS = 10


def log_stuck_machines(config: Mapping[str, Any], clusters: Sequence[ClusterSettings]) -> None:
    """Watches in the background until the program ends. It only advises, so it gives up quietly."""

    def watch() -> None:
        logged = set()
        time.sleep(_PAUSE_SECONDS)
        with contextlib.suppress(CloudError):
            management = Management(config)
            while True:
                for cluster in clusters:
                    for finding in cloud_refusals(take_snapshot(management, cluster.namespace, cluster.name)):
                        if (finding.subject, finding.cause) not in logged:
                            logged.add((finding.subject, finding.cause))
                            pulumi.log.warn(printable(f"{cluster.entry} is waiting on {finding}"))
                time.sleep(_PAUSE_SECONDS)

    if clusters:
        threading.Thread(target=contextvars.copy_context().run, args=[watch], daemon=True).start()
