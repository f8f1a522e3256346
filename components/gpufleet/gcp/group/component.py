from typing import Any

import pulumi

from gpufleet.gcp.group.args import GcpInstanceGroupArgs
from gpufleet.gcp.group.inputs import autoscaler_inputs, manager_inputs, resize_request_inputs
from gpufleet.gcp.group.plan import prepare_group
from gpufleet.gcp.live import check_live
from gpufleet.gcp.resources import compute_resource
from gpufleet.inputs.accept import accept
from gpufleet.inputs.trees import Json


class GcpInstanceGroup(pulumi.ComponentResource):
    """A zonal or regional managed instance group of GPU VMs."""

    self_link: pulumi.Output[str]
    """The group manager's URL."""
    instance_group: pulumi.Output[str]
    """The group's URL, for a load balancer."""

    def __init__(self, name: str, args: GcpInstanceGroupArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        plan, opts = accept(name, args, opts, GcpInstanceGroupArgs, prepare_group, lambda p: check_live(p.demands))
        super().__init__("gpufleet:index:GcpInstanceGroup", name, None, opts)

        def child(kind: str, inputs: Json) -> Any:
            scoped = f"Region{kind}" if plan.regional else kind
            return compute_resource(scoped, name, inputs, pulumi.ResourceOptions(parent=self), plan.at)

        manager = child("InstanceGroupManager", manager_inputs(plan))
        if plan.size.autoscaled:
            child("Autoscaler", autoscaler_inputs(plan, manager.self_link))
        if plan.resize_request and plan.size.max:
            child("ResizeRequest", resize_request_inputs(plan, manager.name))
        self.self_link = manager.self_link
        self.instance_group = manager.instance_group
        self.register_outputs({"self_link": self.self_link, "instance_group": self.instance_group})
