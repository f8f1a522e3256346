"""Every change of gpufleet's own to what a node is made from, with the means to recognise it on a live set.

Each one matches values, and never only the name of a field. Otherwise an edit of the user's to the same field would
be taken for ours, and would be kept back with it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import Enum, auto

from gpufleet.capi.diff.keeping import WantedSet
from gpufleet.capi.diff.kubeadm_node_sets import BOOTSTRAP, NODE_LABELS
from gpufleet.capi.labels import split_labels
from gpufleet.capi.packages import expiry_of
from gpufleet.capi.pool import Pool
from gpufleet.config.yaml_reader import read_map
from gpufleet.nvidia.sharing import PLUGIN_CONFIG_LABEL
from gpufleet.steward.names import SHARING_TAINT
from gpufleet.values.trees import Json, digest, item_at, merged, value_at, with_item

Path = Sequence[str]
Finder = Callable[[Json, WantedSet], Iterator[Path]]
ACCOUNT = ("template", "spec", "serviceAccounts")
"""Where a VM's account is in the spec of a GCPMachineTemplate."""
EXPOSED_CA_KEY = "any Pod can read the cluster's CA key with its node's account"
_SCOPE = "https://www.googleapis.com/auth/"
_EVERY_SCOPE = [f"{_SCOPE}cloud-platform"]
_LIMITED_SCOPES = [f"{_SCOPE}{name}" for name in ("devstorage.read_only", "logging.write", "monitoring.write")]
# This is what CAPG gives a machine that names no account.
_CAPGS_ACCOUNT: Json = {"email": "default", "scopes": _EVERY_SCOPE}
# The digest of install-kubernetes.sh as format 2 had it.
_FIRST_INSTALLER = "5aa0d04808"
_TAINTS = [(*BOOTSTRAP, "joinConfiguration", "nodeRegistration", "taints"), ("machine", "taints")]
_UNDER_CAREN = ("machine", "nutanix", "machineDetails")


class Reach(Enum):
    """How a change gets to nodes that run."""

    NEW_NODES = auto()
    """It is urgent. A pool's new nodes get it at once, and a control plane rolls."""
    NEXT_ROLL = auto()
    NEW_SETS = auto()
    """A live set never gets it unless the user states it, since its nodes might not start with it."""


@dataclass(frozen=True)
class Change:
    """One change of ours."""

    reach: Reach
    note: str | None
    """Says what nodes without it lack. None if it does nothing for nodes that run."""
    find: Finder
    """Takes a live set's spec and what the file wants, and yields each path at which they differ by this change."""
    key: str | None = None
    """The key of the stack file that bears on it, in snake_case."""
    urgent_part: Callable[[Json], Json] = lambda ours: ours
    """For an urgent change, takes today's value and returns as much of it as new nodes must have at once."""


def account_exposes_ca_key(machine: Json, control_plane: Json | None) -> bool:
    """Whether a worker may do all that an account may which can read the CA's key. Both are specs of templates."""
    own, planes = (item_at(each, ACCOUNT) or _CAPGS_ACCOUNT for each in (machine, control_plane))
    email = str(own.get("email", "default"))
    is_default = email == "default" or email.endswith("-compute@developer.gserviceaccount.com")
    return own.get("scopes") == _EVERY_SCOPE and (is_default or email == planes.get("email"))


def _unlimited_scopes(live: Json, wanted: WantedSet) -> Iterator[Path]:
    path = ("machine", *ACCOUNT)
    ours, theirs = item_at(wanted.resolved.spec, path), item_at(live, path) or _CAPGS_ACCOUNT
    if value_at(ours, "scopes") in (_LIMITED_SCOPES, _LIMITED_SCOPES[1:]) and theirs == {
        **ours,
        "scopes": _EVERY_SCOPE,
    }:
        yield path


def _with_storage(account: Json) -> Json:
    """Jobs may read buckets with their node's account, so that goes only with the user's own roll."""
    return {**account, "scopes": _LIMITED_SCOPES}


def _storage_scope(live: Json, wanted: WantedSet) -> Iterator[Path]:
    path = ("machine", *ACCOUNT, "scopes")
    if item_at(live, path) == _LIMITED_SCOPES and item_at(wanted.resolved.spec, path) == _LIMITED_SCOPES[1:]:
        yield path


def _metadata_open_at_boot(live: Json, wanted: WantedSet) -> Iterator[Path]:
    path = (*BOOTSTRAP, "bootCommands")
    ours, theirs = (item_at(spec, path) or [] for spec in (wanted.resolved.spec, live))
    for command in ours:
        if isinstance(command, str) and "FORWARD -d 169.254.169.254" in command and command not in theirs:
            # The API refuses an empty list, so a list of this command alone is kept back whole.
            yield (*path, command) if ours[1:] or theirs else path


def _logins_go_to_the_mirror(live: Json, wanted: WantedSet) -> Iterator[Path]:
    """The guard's DaemonSet gives these files to running nodes too."""
    if not item_at(live, (*BOOTSTRAP, "files", "/etc/containerd/certs.d/_default/hosts.toml")):
        return
    for file in item_at(wanted.resolved.spec, (*BOOTSTRAP, "files")) or []:
        path = (*BOOTSTRAP, "files", str(value_at(file, "path")))
        is_direct = path[-1].endswith("/hosts.toml") and str(value_at(file, "content")).startswith('server = "https:')
        if is_direct and not item_at(live, path):
            yield path


def _first_installer(live: Json, wanted: WantedSet) -> Iterator[Path]:
    path = (*BOOTSTRAP, "files", "/etc/gpufleet/install-kubernetes.sh", "content")
    if digest(item_at(live, path)) == _FIRST_INSTALLER and item_at(wanted.resolved.spec, path):
        yield path


def _expired_signing_key(live: Json, wanted: WantedSet) -> Iterator[Path]:
    """A file that has such a key is refused, so the user must change it in the very run that upgrades."""
    key = (*BOOTSTRAP, "files", "/etc/apt/keyrings/gpufleet.asc")
    source = (*BOOTSTRAP, "files", "/etc/apt/sources.list.d/gpufleet.list")
    text = item_at(live, (*key, "content"))
    expiry = expiry_of(text) if isinstance(text, str) else None
    if not expiry or expiry > datetime.now(UTC):
        return
    repositories = [str(item_at(spec, (*source, "content"))).partition("]")[2] for spec in (live, wanted.resolved.spec)]
    if repositories[0] == repositories[1]:
        yield from (key, source)


def _no_join_steps(live: Json, wanted: WantedSet) -> Iterator[Path]:
    script = "/etc/gpufleet/join-through-load-balancer.sh"
    steps = {"files": script, "preKubeadmCommands": f"{script} start", "postKubeadmCommands": f"{script} stop"}
    for step in steps.items():
        path = (*BOOTSTRAP, *step)
        if item_at(wanted.resolved.spec, path) and not item_at(live, path):
            yield path


def _shared_plugin_config(live: Json, wanted: WantedSet) -> Iterator[Path]:
    gpus = wanted.owner.gpus if isinstance(wanted.owner, Pool) else None
    ours, theirs = item_at(wanted.resolved.spec, NODE_LABELS), item_at(live, NODE_LABELS)
    if not (gpus and gpus.pool_config and isinstance(ours, str) and isinstance(theirs, str)):
        return
    labels = split_labels(ours)
    as_it_was = merged(labels, {PLUGIN_CONFIG_LABEL: gpus.shared_config})
    if labels.get(PLUGIN_CONFIG_LABEL) == gpus.pool_config and split_labels(theirs) == as_it_was:
        yield NODE_LABELS


def _no_sharing_taint(live: Json, wanted: WantedSet) -> Iterator[Path]:
    for taints in _TAINTS:
        ours = item_at(wanted.resolved.spec, taints) or []
        others = [taint for taint in ours if value_at(taint, "key") != SHARING_TAINT]
        if len(others) < len(ours) and (item_at(live, taints) or []) == others:
            yield taints


def _listed_registry_hosts(live: Json, wanted: WantedSet) -> Iterator[Path]:
    path = (*BOOTSTRAP, "files", "/etc/gpufleet/credential-providers.yaml", "content")
    theirs, ours = (read_map(str(item_at(spec, path))) for spec in (live, wanted.resolved.spec))
    hosts = ("providers", "artifact-registry-login", "matchImages")
    if ours and theirs != ours and theirs == with_item(ours, hosts, wanted.written.get("registries")):
        yield path


def _new_default(paths: Sequence[Path], old: object, new: object, key: str | None = None) -> Finder:
    """Returns the finder for a default that went from one value to another, where the file does not state `key`."""

    def find(live: Json, wanted: WantedSet) -> Iterator[Path]:
        if key and value_at(wanted.owner.written, key) is not None:
            return
        for path in paths:
            if item_at(live, path) == old and item_at(wanted.resolved.spec, path) == new:
                yield path

    return find


def _under_caren(field: str, old: object, new: object, key: str, reach: Reach, note: str) -> Change:
    return Change(reach, note, _new_default([(*_UNDER_CAREN, field)], old, new, key), key)


_API_TIMEOUTS = [
    (*BOOTSTRAP, part, "timeouts", "kubernetesAPICallSeconds") for part in ("initConfiguration", "joinConfiguration")
]
CHANGES = (
    Change(Reach.NEW_NODES, EXPOSED_CA_KEY, _unlimited_scopes, urgent_part=_with_storage),
    Change(Reach.NEXT_ROLL, "any Pod can read every bucket that the project's default account can", _storage_scope),
    Change(
        Reach.NEXT_ROLL,
        "just after a boot, a Pod can read the node's user data until the guard has started",
        _metadata_open_at_boot,
    ),
    Change(Reach.NEXT_ROLL, None, _logins_go_to_the_mirror),
    Change(Reach.NEW_NODES, "no new node could install Kubernetes once its signing key expired", _first_installer),
    Change(Reach.NEW_NODES, "no new node could install Kubernetes with the expired key", _expired_signing_key),
    Change(Reach.NEW_NODES, "no second machine could join behind the internal endpoint", _no_join_steps),
    Change(
        Reach.NEXT_ROLL,
        "its nodes have no device plugin config of their own, so a new `timeSlices` replaces them",
        _shared_plugin_config,
        "sharing.time_slices",
    ),
    Change(
        Reach.NEXT_ROLL,
        "a Pod can take a whole GPU of a new node before the GPUs are split",
        _no_sharing_taint,
    ),
    Change(Reach.NEXT_ROLL, None, _listed_registry_hosts, "registries"),
    Change(Reach.NEXT_ROLL, None, _new_default(_API_TIMEOUTS, None, 1200)),
    _under_caren("vcpuSockets", 2, 4, "vcpu_sockets", Reach.NEXT_ROLL, "its nodes have 2 CPU sockets, and not 4"),
    _under_caren(
        "memorySize", "4Gi", "16Gi", "memory_gib", Reach.NEXT_ROLL, "its nodes have 4 GiB of memory, and not 16"
    ),
    _under_caren(
        "systemDiskSize", "40Gi", "100Gi", "boot_disk.size_gib", Reach.NEXT_ROLL, "its disks have 40 GiB, and not 100"
    ),
    _under_caren(
        "bootType",
        "legacy",
        "uefi",
        "boot_type",
        Reach.NEW_SETS,
        "its nodes boot with BIOS, where a new pool's boot with UEFI",
    ),
    Change(
        Reach.NEW_SETS,
        "Secrets are not encrypted in etcd",
        _new_default([["encryptionAtRest"]], None, {"providers": [{"aescbc": {}}]}),
    ),
)
