"""Renders a group as the inputs of the provider's resources."""

from dataclasses import dataclass

from gpufleet.checks.references import Links
from gpufleet.gcp.group.disks import stateful_disks
from gpufleet.gcp.group.health_check import PROBE_RANGES, HealthCheck
from gpufleet.gcp.group.plan import GroupPlan, resource_kind
from gpufleet.gcp.links import project_in
from gpufleet.gcp.overrides import overridden
from gpufleet.gcp.resources import ComputeResource
from gpufleet.gcp.template.own_tag import probed_tags
from gpufleet.gcp.template.render import render_template
from gpufleet.values.outputs import when_known
from gpufleet.values.trees import Json, pruned, value_at

IN_PLACE = ("labels", "tags")
"""The inputs of a template that Google can give to a VM that runs."""


@dataclass(frozen=True)
class Order:
    """A batch of flex-start VMs."""

    size: int
    batch: str | None
    request: ComputeResource
    """All but its `resize_by`, and its `instance_group_manager`, which is the manager's generated name."""
    record: ComputeResource
    """All but its name and its date."""


@dataclass(frozen=True)
class RenderedGroup:
    manager: ComputeResource
    autoscaler: ComputeResource | None
    """All but its `target`, which is the manager's link."""
    order: Order | None
    health_check: ComputeResource | None
    """The manager's `auto_healing_policies` lacks its link."""
    firewall: ComputeResource | None
    template: Json | None
    """The inputs of its template, if each edit to that decides the group's least action."""


def render_group(plan: GroupPlan, links: Links) -> RenderedGroup:
    probe = plan.health_check
    template = plan.template if _refreshes_labels(plan) else None
    return RenderedGroup(
        manager=overridden(resource_kind("InstanceGroupManager", plan.zones), _manager(plan, links), plan.overrides),
        template=render_template(template, links).inputs if template else None,
        autoscaler=_autoscaler(plan) if plan.size.autoscaled else None,
        order=_order(plan) if plan.resize_request else None,
        health_check=_health_check(plan, probe) if probe else None,
        firewall=_firewall(plan, probe, links) if probe and probe.network_to_open is not None else None,
    )


def _refreshes_labels(plan: GroupPlan) -> bool:
    """Whether we know what is in the group's template, and no override chooses the action or changes the VMs."""
    overridden_paths = ("update_policy.minimal_action", "versions", "all_instances_config")
    return bool(plan.template) and all(value_at(plan.overrides, path) is None for path in overridden_paths)


def _manager(plan: GroupPlan, links: Links) -> Json:
    update = plan.update
    inputs = {
        **_location(plan),
        "base_instance_name": plan.name,
        "versions": [{"instance_template": plan.reference.id_in(links) if plan.reference else plan.other_template}],
        # The size is left out when the autoscaler or a resize request owns it, so that `up` never undoes their work.
        "target_size": None if plan.resize_request else plan.size.replicas,
        "update_policy": {
            "type": "PROACTIVE" if update.automatic else "OPPORTUNISTIC",
            # For an edit of labels alone, `updating` puts REFRESH here.
            "minimal_action": "REPLACE",
            "max_surge_fixed": update.max_surge,
            "max_unavailable_fixed": update.max_unavailable,
            "replacement_method": "SUBSTITUTE" if update.max_surge else "RECREATE",
            # Rebalancing would give up a running GPU for one that may not be there.
            "instance_redistribution_type": "NONE" if plan.regional else None,
        },
        "stateful_disks": stateful_disks(plan, render_template(plan.template, {}).inputs) if plan.template else None,
        "instance_lifecycle_policy": {"default_action_on_failure": "DO_NOTHING"} if plan.flex_start else None,
        "auto_healing_policies": plan.health_check and {"initial_delay_sec": plan.health_check.initial_delay_seconds},
        "resource_policies": {"workload_policy": plan.workload_policy},
    }
    if plan.regional:
        inputs["distribution_policy_zones"] = list(plan.zones)
        inputs["distribution_policy_target_shape"] = "ANY_SINGLE_ZONE" if plan.flex_start else "BALANCED"
    return pruned(inputs)


def _order(plan: GroupPlan) -> Order:
    request = ComputeResource(resource_kind("ResizeRequest", plan.zones), _location(plan))
    # A resource policy that no VM uses costs nothing, and whoever may make groups may make one.
    record = {
        "project": plan.project,
        "region": plan.region,
        "group_placement_policy": {"availability_domain_count": 2},
    }
    return Order(plan.size.max, plan.batch, request, ComputeResource("ResourcePolicy", pruned(record)))


def _autoscaler(plan: GroupPlan) -> ComputeResource:
    metrics = [
        {"name": each["name"], "filter": each.get("filter"), "single_instance_assignment": each["per_instance"]}
        for each in filter(None, [plan.scaling.metric])
    ]
    policy = {
        "min_replicas": plan.size.min,
        "max_replicas": plan.size.max,
        # A driver can take minutes to load, and the CPU says nothing useful until it has.
        "cooldown_period": 300,
        "cpu_utilization": {"target": plan.scaling.cpu_utilization},
        "metrics": metrics,
    }
    inputs = {**_location(plan), "autoscaling_policy": pruned(policy)}
    if plan.scaling.cpu_utilization is None:
        inputs["description"] = "Scales on a metric alone"
    return ComputeResource(resource_kind("Autoscaler", plan.zones), inputs)


def _health_check(plan: GroupPlan, probe: HealthCheck) -> ComputeResource:
    target = pruned({"port": probe.port, "request_path": probe.path})
    inputs = {
        "project": plan.project,
        "http_health_check" if probe.path else "tcp_health_check": target,
        # A VM that is recreated may not get its GPUs back, so it has to fail for two minutes first.
        "check_interval_sec": 30,
        "timeout_sec": 10,
        "unhealthy_threshold": 4,
    }
    return ComputeResource("HealthCheck", pruned(inputs))


def _firewall(plan: GroupPlan, probe: HealthCheck, links: Links) -> ComputeResource:
    # A rule belongs to its network's project, which under Shared VPC is not the group's.
    project = when_known(probe.network_to_open, lambda network: project_in(network) or plan.project)
    inputs = {
        "project": project,
        "network": probe.network_to_open,
        "source_ranges": list(PROBE_RANGES),
        "target_tags": plan.template and probed_tags(plan.template, links, updates_vms=plan.update.automatic),
        "allows": [{"protocol": "tcp", "ports": [str(probe.port)]}],
    }
    return ComputeResource("Firewall", pruned(inputs))


def _location(plan: GroupPlan) -> Json:
    place = {"region": plan.region} if plan.regional else {"zone": next(iter(plan.zones), None)}
    return pruned({"project": plan.project, **place})
