"""Renders a group as the inputs of the provider's resources."""

from gpufleet.gcp.group.plan import GroupPlan
from gpufleet.gcp.overrides import overridden
from gpufleet.inputs.trees import Json, pruned


def manager_inputs(plan: GroupPlan) -> Json:
    update = plan.update
    inputs = {
        **_location(plan),
        "base_instance_name": plan.name,
        "versions": [{"instance_template": plan.template_link}],
        # Left out when the autoscaler or a resize request owns it, so that `up` never undoes their work.
        "target_size": None if plan.resize_request else plan.size.replicas,
        "update_policy": {
            "type": "PROACTIVE" if update.automatic else "OPPORTUNISTIC",
            "minimal_action": "REPLACE",
            "max_surge_fixed": update.max_surge,
            "max_unavailable_fixed": update.max_unavailable,
            "replacement_method": "SUBSTITUTE" if update.max_surge else "RECREATE",
            # Rebalancing would give up a running GPU for one that may not be there.
            "instance_redistribution_type": "NONE" if plan.regional else None,
        },
        "instance_lifecycle_policy": {"default_action_on_failure": "DO_NOTHING"} if plan.flex_start else None,
    }
    if plan.regional:
        inputs["distribution_policy_zones"] = list(plan.zones)
        inputs["distribution_policy_target_shape"] = "ANY_SINGLE_ZONE" if plan.flex_start else "BALANCED"
    return overridden(pruned(inputs), plan.overrides)


def autoscaler_inputs(plan: GroupPlan, manager_link: object) -> Json:
    policy = {
        "min_replicas": plan.size.min,
        "max_replicas": plan.size.max,
        # A driver can take minutes to load, and the CPU says nothing useful until it has.
        "cooldown_period": 300,
        "cpu_utilization": {"target": plan.cpu_utilization},
    }
    return {**_location(plan), "target": manager_link, "autoscaling_policy": policy}


def resize_request_inputs(plan: GroupPlan, manager_name: object) -> Json:
    return {**_location(plan), "instance_group_manager": manager_name, "resize_by": plan.size.max}


def _location(plan: GroupPlan) -> Json:
    place = {"region": plan.region} if plan.regional else {"zone": plan.zones[0]}
    return pruned({"project": plan.project, **place})
