"""Arguments of `GcpInstanceGroup`."""

from typing import Any, NotRequired, TypedDict

from gpufleet.capi.args import AutoscalingArgs
from gpufleet.checks.entry_args import EntryArgs
from gpufleet.gcp.template.args import TemplateRef
from gpufleet.values.outputs import TextInput


class MetricArgs(TypedDict):
    """A Cloud Monitoring metric that counts the work waiting for the whole group."""

    name: str
    """Such as `pubsub.googleapis.com/subscription/num_undelivered_messages`."""
    filter: NotRequired[TextInput]
    """Picks its time series, as in `resource.type = pubsub_subscription AND resource.labels.subscription_id = jobs`.
    Default: Google's, which takes only the metrics of VMs."""
    per_instance: float
    """How much of the metric one VM handles."""


class GroupHealthCheckArgs(TypedDict):
    """A probe of each VM. One that keeps failing it is recreated."""

    port: int
    """The port to probe."""
    path: NotRequired[str]
    """An HTTP path that must answer 200. Default: only a TCP connection is tried."""
    initial_delay_seconds: NotRequired[int]
    """How long a new VM may take to pass, up to 3600. Default: 600, or 1800 if it installs its driver."""
    open_firewall: NotRequired[bool]
    """Admits Google's probes to `port`. Default: true, if the template names its network."""


class GroupAutoscalingArgs(AutoscalingArgs):
    """The bounds of an autoscaled group."""

    cpu_utilization: NotRequired[float]
    """The CPU load to hold, above 0 and at most 1. Default: 0.6, unless there is a `metric`."""
    metric: NotRequired[MetricArgs]
    """Scales on a queue's length or the like, which can take the group to and from 0 VMs. Default: none."""


class GroupRolloutArgs(TypedDict):
    """How a group's VMs move to a new template. In a regional group, each limit is 0 or at least the zone count."""

    max_surge: NotRequired[int]
    """Extra VMs during an update, each of which needs spare GPUs. Default: 0."""
    max_unavailable: NotRequired[int]
    """VMs that may be down at once. Default: one in each zone if `maxSurge` is 0, or else 0."""
    automatic: NotRequired[bool]
    """False leaves running VMs on the old template. Default: true, except for `flex-start`."""


class GcpInstanceGroupArgs(EntryArgs):
    """A managed instance group."""

    template_ref: NotRequired[TemplateRef]
    """A template of this stack, against which the group is checked. In Python, the component itself."""
    template: NotRequired[TextInput]
    """The self link of any other template, in place of `templateRef`."""
    project: NotRequired[str]
    """Default: the template's, or else the provider's."""
    zones: NotRequired[list[str]]
    """One zone makes a zonal group, and several a regional one. Default: the template's."""
    replicas: NotRequired[int]
    """A fixed number of VMs. Default: 1, unless `autoscaling` is set."""
    autoscaling: NotRequired[GroupAutoscalingArgs]
    """Bounds for Google's autoscaler, in place of `replicas`. Default: a fixed size."""
    external_size: NotRequired[bool]
    """Leaves the size to others, in place of `replicas` and `autoscaling`. A new group is empty. Default: false."""
    health_check: NotRequired[GroupHealthCheckArgs]
    """Default: a VM is recreated only if it stops."""
    workload_policy: NotRequired[TextInput]
    """The name or link of a workload policy, which GB200 and GB300 groups need. Default: none."""
    rollout: NotRequired[GroupRolloutArgs]
    """How VMs are replaced."""
    resize_request: NotRequired[bool]
    """Asks for all `replicas` flex-start VMs at once, where false takes them one by one. A higher count asks for
    those that the group lacks, in place of any request that is still queued. Default: true for `flex-start`."""
    batch: NotRequired[str]
    """Any text, such as a date. Each new text asks again for the flex-start VMs that the group lacks. Default: none."""
    keep_disks: NotRequired[bool]
    """Keeps the data on the template's `extraDisks` when a VM is recreated. Google cannot do that under `autoscaling`,
    `externalSize` or `maxSurge`, so there an edit that recreates VMs is refused. Default: true."""
    deletion_protection: NotRequired[bool]
    """Refuses to destroy, remove, rename or replace the group. Default: true."""
    allow: NotRequired[list[str]]
    """Rules whose refusals become warnings, such as `placement`. Default: none."""
    live_checks: NotRequired[bool]
    """Asks Google about machine types, images, reservations and quota at preview.
    Default: true wherever there is a Google login."""
    overrides: NotRequired[dict[str, Any]]
    """An RFC 7386 merge into the inputs of the provider's group manager. Default: none."""
