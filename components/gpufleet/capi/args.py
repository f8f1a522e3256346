"""Arguments that clusters and pools take on any provider."""

from enum import StrEnum
from typing import Any, NotRequired, TypedDict

from gpufleet.checks.credentials import CredentialsArgs
from gpufleet.checks.entry_args import EntryArgs
from gpufleet.nvidia.args import DriverArgs, PoolDriverArgs, SharingArgs


class TaintEffect(StrEnum):
    """What a taint does to Pods that do not tolerate it."""

    NO_SCHEDULE = "NoSchedule"
    PREFER_NO_SCHEDULE = "PreferNoSchedule"
    NO_EXECUTE = "NoExecute"


class TaintArgs(TypedDict):
    """A taint on every node of a pool."""

    key: str
    """The taint's key."""
    value: NotRequired[str]
    """Default: empty."""
    effect: NotRequired[TaintEffect]
    """Default: `NoSchedule`."""


class AutoscalingArgs(TypedDict):
    """The bounds of an autoscaled pool, as totals over its zones."""

    min: int
    """The fewest nodes. 0 costs nothing when idle."""
    max: int
    """The most nodes."""


class RolloutArgs(TypedDict):
    """How a pool's nodes are replaced. Where a pool is split by zone, the limits hold in each."""

    max_surge: NotRequired[int]
    """Extra nodes during a rollout, each of which needs spare GPUs. Default: 1, or as the pool's description says."""
    max_unavailable: NotRequired[int]
    """Nodes that may go before their replacements are ready. Default: 1 if `maxSurge` is 0, or else 0."""
    wait_for_jobs: NotRequired[bool]
    """Keeps a node that is to go until the Pods of its Jobs have ended, and gives it no new work meanwhile.
    Default: true, except for spot and in an adopted pool."""
    drain_timeout_seconds: NotRequired[int]
    """How long a node may drain, or wait for Jobs, before it is deleted anyway; 0 is no limit. Default: 0 with
    `waitForJobs`, and otherwise 1800, or 120 for spot."""


class HealthCheckArgs(TypedDict):
    """When dead nodes are replaced. `true` or `false` alone stands for `enabled`."""

    enabled: NotRequired[bool]
    """Default: true."""
    startup_seconds: NotRequired[int]
    """How long a new machine may take to become a Node. Default: 1200, or 1800 in a control plane."""
    not_ready_seconds: NotRequired[int]
    """How long a Node may say that it is not ready. Default: 600."""
    silent_seconds: NotRequired[int]
    """How long a Node may say nothing. Default: 600, or 120 for spot with no MIG."""
    max_unhealthy: NotRequired[int]
    """With more dead nodes than this at once, none is replaced, since the fault is then probably elsewhere. Where a
    pool is split by zone, it holds in each. Default: all for spot. Otherwise 40% of the pool's most nodes and at
    least 2, but never all of several GPU nodes."""


class GpuFaults(StrEnum):
    """What follows a fatal GPU fault."""

    REPLACE = "replace"
    REPORT = "report"


class NodeConditionArgs(TypedDict):
    """A condition of a Node that makes it count as dead. A detector of your own must set it."""

    type: str
    """Such as `GpuMemWatch`."""
    status: NotRequired[str]
    """`"True"` (default), `"False"` or `"Unknown"`."""
    seconds: NotRequired[int]
    """How long it must have that status. Default: 300."""


class PoolHealthCheckArgs(HealthCheckArgs):
    """When a pool's dead or broken nodes are replaced. `true` or `false` alone stands for `enabled`."""

    gpu_faults: NotRequired[GpuFaults]
    """`replace` (default) replaces a node after a fatal Xid, and evicts its Jobs. `report` leaves it to `status`."""
    conditions: NotRequired[list[NodeConditionArgs]]
    """Further conditions that have a node replaced. Default: none."""


class KubeletArgs(TypedDict):
    """Settings of a node's kubelet. A change rolls the nodes."""

    max_pods: NotRequired[int]
    """The most Pods on one node. Default: kubelet's own, which is 110."""
    extra_args: NotRequired[dict[str, str]]
    """Flags by name, added to ours. Refused where a ClusterClass cannot carry them. Default: none."""


class SshUserArgs(TypedDict):
    """A login on every node, with sudo and no password."""

    name: str
    """Such as `ops`."""
    keys: list[str]
    """Public keys, each the text of a `.pub` file."""


class ProxyArgs(TypedDict):
    """An HTTP proxy that needs no login."""

    http: NotRequired[str]
    """Its URL, for plain HTTP, which most package mirrors use. Default: `https` for the packages that a
    stock image and the driver install, and otherwise none."""
    https: NotRequired[str]
    """Its URL, for HTTPS, such as `http://proxy.example.com:3128`. Default: none."""
    no_proxy: NotRequired[list[str]]
    """Hosts, domains and ranges that bypass it, besides the cluster's own. Default: none."""


class RegistryArgs(TypedDict):
    """A container registry that needs a login or a private authority, or that mirrors the others."""

    url: str
    """Such as `https://docker.io`. A path limits a login to the images below it, except under a ClusterClass."""
    credentials: NotRequired[CredentialsArgs]
    """Credentials with a `username` and a `password`. A cloud's own registry may go without. Default: none."""
    ca_bundle: NotRequired[str]
    """The PEM certificates that the registry's is signed by. Default: the public authorities."""
    mirror: NotRequired[bool]
    """Asks this registry first for the images of all that are not listed. Default: false."""
    through_mirror: NotRequired[bool]
    """Asks the mirror first for this registry's images too, which offers it this one's login. Default: false."""


class OidcArgs(TypedDict):
    """An OpenID Connect provider whose tokens the API server accepts."""

    issuer_url: str
    """Exactly as the tokens' `iss` claim has it."""
    client_id: str
    """The audience that a token must have."""
    username_claim: NotRequired[str]
    """Default: `sub`."""
    groups_claim: NotRequired[str]
    """Default: none, so that users are in no group."""
    ca_bundle: NotRequired[str]
    """The PEM certificates that the provider's is signed by. Default: the public authorities."""


class ApiServerArgs(TypedDict):
    """Settings of the API server, added to ours. A change rolls the control plane."""

    oidc: NotRequired[OidcArgs]
    """Refused where a ClusterClass cannot carry it. Default: none."""
    cert_names: NotRequired[list[str]]
    """Further DNS names and addresses for its certificate. Default: none."""
    extra_args: NotRequired[dict[str, str]]
    """Flags by name. Refused where a ClusterClass cannot carry them. Default: none."""


class PatchArgs(TypedDict):
    """A change to rendered objects, for fields that gpufleet does not model. It has either `merge` or `json`."""

    kind: str
    """The kind of the objects to change, such as `MachineDeployment`."""
    merge: NotRequired[dict[str, Any]]
    """What to merge in, by RFC 7386. Maps merge, lists replace, and null removes a key."""
    json: NotRequired[list[dict[str, Any]]]
    """RFC 6902 operations, such as `{op: add, path: /spec/list/-, value: x}`, which can add to a list."""
    jinja: NotRequired[bool]
    """Lets cloud-init expand `{{ ... }}` in a patch of a kubeadm configuration. Default: false, so it stays text."""


class BindingArgs(TypedDict):
    """How adopted objects differ from those that gpufleet would make. `gpufleet import` writes it."""

    defaults: NotRequired[bool]
    """Gives them gpufleet's labels, flags, disks and limits, which rolls the machines. Default: false."""
    without: NotRequired[list[str]]
    """Conventions that they do not follow, such as `node-name`. Default: none."""
    order: NotRequired[dict[str, list[str]]]
    """By the last two keys of a list, the order of its items. Default: ours."""


class ChartArgs(TypedDict):
    """An add-on that is installed from a Helm chart."""

    enabled: NotRequired[bool]
    """Default: true."""
    repo_url: NotRequired[str]
    """The chart's repository, for a private mirror. Default: its publisher's."""
    version: NotRequired[str]
    """The chart's version. Default: a pinned release."""
    values: NotRequired[dict[str, Any]]
    """Chart values, merged over ours. They are stored in clear text. Default: none."""


class ImageAddonArgs(TypedDict):
    """An add-on that gpufleet deploys from a container image."""

    enabled: NotRequired[bool]
    """Default: true."""
    image: NotRequired[str]
    """For a private mirror. Default: a pinned release that matches the Kubernetes version."""


class AutoscalerArgs(ImageAddonArgs):
    """The cluster autoscaler."""

    extra_args: NotRequired[dict[str, str]]
    """Flags by name, added to ours. Default: none."""


class GpuHealthArgs(TypedDict):
    """node-problem-detector, which turns a fatal Xid in a GPU node's kernel log into the condition `GpuUnhealthy`."""

    enabled: NotRequired[bool]
    """Default: true."""
    fatal_xids: NotRequired[list[int]]
    """The driver's error numbers that count as fatal. Default: 48, 64, 74, 79, 95, 119, 120 and 140."""
    image: NotRequired[str]
    """For a private mirror. Default: a pinned release."""


class NodeStewardArgs(TypedDict):
    """The program that ends a drain once its Jobs have, and gives running nodes their labels and taints."""

    image: NotRequired[str]
    """Any image with Python 3.11 or later, that the management cluster can pull. Default: Docker's own."""


class OwnChartArgs(TypedDict):
    """A Helm chart of your own. Its release has the name that it is listed under."""

    repo_url: str
    """An `https://` or `oci://` repository that the management cluster can read with no login."""
    chart: NotRequired[str]
    """The chart's name in that repository. Default: the release's name."""
    version: str
    """An exact version."""
    namespace: NotRequired[str]
    """It is made if it is missing. Default: the release's name."""
    values: NotRequired[dict[str, Any]]
    """They are stored in clear text. Default: none."""


class AddonsArgs(TypedDict):
    """The add-ons of a cluster on any provider."""

    gpu_operator: NotRequired[ChartArgs]
    """NVIDIA's GPU Operator, if a pool has GPUs."""
    gpu_health: NotRequired[GpuHealthArgs]
    """Notices broken GPUs, if a pool has any."""
    node_steward: NotRequired[NodeStewardArgs]
    """Runs in the management cluster, and looks after the pools' nodes between runs."""
    autoscaler: NotRequired[AutoscalerArgs]
    """The cluster autoscaler, in the management cluster, if a pool is autoscaled."""
    charts: NotRequired[dict[str, OwnChartArgs]]
    """Your own charts, by release name. One that is removed here is uninstalled. Default: none."""
    manifests: NotRequired[list[str]]
    """YAML or JSON files of objects to apply, by their path from the project. Nothing of theirs is ever deleted.
    Default: none."""


class PoolArgs(TypedDict):
    """A group of identical nodes."""

    replicas: NotRequired[int]
    """A fixed number of nodes. Default: 1, unless `autoscaling` is set."""
    autoscaling: NotRequired[AutoscalingArgs]
    """Bounds for the autoscaler, in place of `replicas`. Default: a fixed size."""
    priority: NotRequired[int]
    """Of the autoscaled pools that fit a Pod, one with a higher priority grows first. Default: 0."""
    health_check: NotRequired[PoolHealthCheckArgs]
    """Replaces dead nodes, and those with a broken GPU. Default: on, except in an adopted pool."""
    rollout: NotRequired[RolloutArgs]
    """How nodes are replaced."""
    labels: NotRequired[dict[str, str]]
    """Node labels. A change reaches running nodes, unless the label is under `nvidia.com`. Default: none."""
    taints: NotRequired[list[TaintArgs]]
    """Node taints. A change reaches running nodes, but one of `NoExecute` rolls them. Default: none."""
    gpu_taint: NotRequired[bool]
    """Adds `nvidia.com/gpu=present:NoSchedule` to a GPU pool. The pool's description has each cloud's default."""
    sharing: NotRequired[SharingArgs]
    """Time slices, MPS or MIG. Default: whole GPUs."""
    driver: NotRequired[PoolDriverArgs]
    """A driver of this pool's own. Default: the cluster's."""
    hold_upgrade: NotRequired[bool]
    """Keeps the pool's nodes on their version, machine and driver while the rest upgrade. Default: false."""
    renew: NotRequired[str]
    """Any text, such as a date. Each new text replaces the nodes if a change of gpufleet's was kept back from them.
    Default: such a change waits until an edit replaces the nodes."""
    renamed_from: NotRequired[str]
    """The pool's first name. Its objects and nodes keep that name, so this must stay. Default: none."""
    patches: NotRequired[list[PatchArgs]]
    """Changes to this pool's objects. Default: none."""


class ControlPlaneArgs(TypedDict):
    """What a control plane takes on any provider."""

    replicas: NotRequired[int]
    """An odd number. With 1, losing that machine loses the cluster. Default: 3, or 1 in an adopted cluster."""
    health_check: NotRequired[HealthCheckArgs]
    """Replaces a dead machine, if etcd keeps its quorum without it. Default: on, except in an adopted cluster."""
    renew: NotRequired[str]
    """Any text, such as a date. Each new text replaces the machines if a change of gpufleet's was kept back from them.
    Default: such a change waits until an edit replaces the machines."""


class VolumesOnDestroy(StrEnum):
    """What becomes of the disks of a cluster's volume claims."""

    KEEP = "keep"
    DELETE = "delete"


class OnDestroyArgs(TypedDict):
    """What a destroy does with what workloads have made. It always removes their load balancers."""

    volumes: NotRequired[VolumesOnDestroy]
    """`keep` leaves each disk, with its data and its bill. `delete` deletes each, unless its volume says `Retain`.
    Default: a destroy stops while any claim has a disk."""


class ClusterArgs(EntryArgs):
    """A Kubernetes cluster that Cluster API manages."""

    kubernetes_version: str
    """Such as `v1.36.8`. Node images must hold the same version."""
    cluster_name: NotRequired[str]
    """The Cluster object's name. Default: the entry's name."""
    namespace: NotRequired[str]
    """An existing namespace of the management cluster. Default: `default`."""
    cluster_labels: NotRequired[dict[str, str]]
    """Labels of the Cluster object, for tools that select clusters. Default: none."""
    pod_cidr: NotRequired[str]
    """Default: `192.168.0.0/16`."""
    service_cidr: NotRequired[str]
    """The range of Service addresses. The default differs by cloud: see the cluster's description."""
    service_domain: NotRequired[str]
    """Default: `cluster.local`."""
    ssh_users: NotRequired[list[SshUserArgs]]
    """Logins on every node. A change rolls them all. Default: none."""
    proxy: NotRequired[ProxyArgs]
    """For the nodes, the container runtime and the driver's build. A change rolls every node. Default: none."""
    registries: NotRequired[list[RegistryArgs]]
    """Adding or removing one rolls every node, unless nodes log in to it as they do to another of the same
    service. Default: none."""
    driver: NotRequired[DriverArgs]
    """The NVIDIA driver."""
    deletion_protection: NotRequired[bool]
    """Refuses to destroy, remove or rename the cluster, and to remove a pool that has nodes. Default: true."""
    on_destroy: NotRequired[OnDestroyArgs]
    """Run `pulumi up` after setting this, since a destroy does not read the file."""
    retain_on_delete: NotRequired[bool]
    """Once it has been applied, removing the cluster or a part of it leaves that running. Default: false."""
    wait: NotRequired[bool]
    """Waits for whatever a run changes. Without it, an upgrade takes two runs, and a new cluster has no kubeconfig
    output until the second. Default: true."""
    create_timeout_seconds: NotRequired[int]
    """How long to wait for the control plane, and then for the pools and charts. Default: 3600."""
    delete_timeout_seconds: NotRequired[int]
    """How long to wait for each deletion. Default: 3600."""
    patches: NotRequired[list[PatchArgs]]
    """Changes to any of the cluster's objects, apart from the node steward's. Default: none."""
    allow: NotRequired[list[str]]
    """Ids of rules about the whole cluster whose errors become warnings, such as `disruption`. Default: none."""
