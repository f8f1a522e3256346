"""The escape hatch for templates and groups: any input of the provider's resource."""

from gpufleet.checks.losses import FREE, Modelled
from gpufleet.checks.report import At
from gpufleet.checks.waivers import Waivers
from gpufleet.gcp.resources import ComputeResource, compute_sdk
from gpufleet.sections.overrides import check_keys, check_survival, in_sdk_spelling
from gpufleet.values.trees import Json, merged

_MODELLED = {
    "machine_type": Modelled("machineType", no_additions=True),
    "guest_accelerators": Modelled("gpu", no_additions=True),
    "target_size": Modelled("replicas", no_additions=True),
    "zone": Modelled("zones", no_additions=True),
    "region": Modelled("region", no_additions=True),
    "project": Modelled("project", no_additions=True),
    "distribution_policy_zones": Modelled("zones", no_additions=True),
    "scheduling.provisioning_model": Modelled("provisioning"),
    "scheduling.preemptible": Modelled("provisioning"),
    "scheduling.instance_termination_action": Modelled("terminationAction"),
    "scheduling.max_run_duration": Modelled("maxRunSeconds"),
    "metadata.startup-script": Modelled("startupScript"),
    "service_account.email": Modelled("serviceAccount"),
    "shielded_instance_config": Modelled("shieldedVm"),
    "tags": Modelled("tags"),
    "disk_encryption_key": Modelled("bootDisk.kmsKey"),
    "resource_policies.workload_policy": Modelled("workloadPolicy"),
    "auto_healing_policies": Modelled("healthCheck"),
    "update_policy.type": Modelled("rollout.automatic"),
    "update_policy.max_surge_fixed": Modelled("rollout.maxSurge"),
    "update_policy.max_unavailable_fixed": Modelled("rollout.maxUnavailable"),
    **dict.fromkeys(["automatic_restart", "scopes", "minimal_action", "replacement_method"], FREE),
    "distribution_policy_target_shape": FREE,
    "stateful_disks": FREE,
}


def resolve_overrides(overrides: Json, kind: str, at: At) -> Json:
    """`kind` is the provider's resource that they are merged into. Their keys are returned in its SDK's spelling."""
    if overrides:
        check_keys({key: value for key, value in overrides.items() if not _is_location(key)}, kind, compute_sdk, at)
    return in_sdk_spelling(overrides)


def overridden(kind: str, ours: Json, overrides: Json) -> ComputeResource:
    return ComputeResource(kind, merged(ours, overrides), ours)


def check_overridden(resource: ComputeResource, waivers: Waivers, at: At) -> None:
    """Judges the resource's final inputs. `at` is the entry's `overrides`."""
    check_survival(resource.before_overrides or resource.inputs, resource.inputs, _MODELLED, waivers, at)


def _is_location(key: str) -> bool:
    """Whether a key is one that only the zonal or the regional resource has, and that has its own refusal."""
    return key in ("zone", "region")
