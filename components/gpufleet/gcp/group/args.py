"""Arguments of `GcpInstanceGroup`."""

from typing import Any, NotRequired, TypedDict

from gpufleet.capi.args import AutoscalingArgs
from gpufleet.gcp.template.plan import TemplateRef
from gpufleet.inputs.later import TextInput


class GroupAutoscalingArgs(AutoscalingArgs):
    """The bounds of an autoscaled group."""

    cpu_utilization: NotRequired[float]
    """The CPU load to hold, above 0 and at most 1. Default: 0.6."""


class GroupRolloutArgs(TypedDict):
    """How a group's VMs move to a new template. In a regional group, each limit is 0 or at least the zone count."""

    max_surge: NotRequired[int]
    """Extra VMs during an update, each of which needs spare GPUs. Default: 0."""
    max_unavailable: NotRequired[int]
    """VMs that may be down at once. Default: one in each zone if `maxSurge` is 0, or else 0."""
    automatic: NotRequired[bool]
    """False leaves running VMs on the old template. Default: true, except for `flex-start`."""


class GcpInstanceGroupArgs(TypedDict):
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
    rollout: NotRequired[GroupRolloutArgs]
    """How VMs are replaced."""
    resize_request: NotRequired[bool]
    """Asks for all `replicas` flex-start VMs at once, where false takes them one by one. A new count asks for a
    new batch beside the VMs that still run. Default: true for `flex-start`."""
    live_checks: NotRequired[bool]
    """Asks Google about machine types, images, reservations and quota at preview. Default: false."""
    overrides: NotRequired[dict[str, Any]]
    """An RFC 7386 merge into the inputs of the provider's group manager. Default: none."""
