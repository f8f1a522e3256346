"""Which volumes a cluster offers. `disk_driver.py` renders the driver that makes them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.gcp.cluster.args import StorageArgs, VolumeType
from gpufleet.gcp.cluster.nodes import GcpPool
from gpufleet.values.wording import listing

DISK_LABEL = "gpufleet-cluster"
# The driver labels each Node so, and ties each volume to its zone by it.
ZONE_LABEL = "topology.gke.io/zone"


@dataclass(frozen=True)
class Storage:
    default_type: VolumeType
    repository: str


def resolve_storage(args: StorageArgs, pools: Sequence[GcpPool], at: At) -> Storage | None:
    if not args.get("enabled", True):
        for key in sorted(args.keys() - {"enabled"}):
            getattr(at, key).error(Rule.STORAGE, "this has no effect while storage is off; remove one of the two")
        return None
    repository = args.get("repository", "registry.k8s.io")
    if not re.fullmatch(r"[a-z0-9][-a-z0-9.]{0,252}(:[0-9]{1,5})?(/[a-z0-9][-a-z0-9._]{0,99}){0,9}", repository):
        at.repository.error(Rule.URL, "expected a host and path with no scheme or login, like mirror.example.com/k8s")
    # A series that can boot from a type of disk can attach it.
    cannot_attach = {
        kind: [each.pool.name for each in pools if kind not in each.machine.hardware.series.boot_disks]
        for kind in VolumeType
    }
    default = args.get("default_class") or min(VolumeType, key=lambda kind: len(cannot_attach[kind]))
    if left_out := cannot_attach[default]:
        others = listing(kind for kind in VolumeType if not set(left_out) <= set(cannot_attach[kind]))
        message = f"{listing(left_out[:5], 'and')} cannot attach {default}"
        if len(left_out) == len(pools):
            at.default_class.error(Rule.STORAGE, f"{message}; use {others}")
        elif "default_class" not in args:
            at.warn(
                Rule.STORAGE,
                f"{message}, which is now the default, so claims there must name {others}; set `defaultClass`",
            )
    return Storage(default, repository)
