"""Renders a template as the inputs of the provider's resource."""

from gpufleet.checks.references import Links
from gpufleet.gcp.args import Provisioning
from gpufleet.gcp.machine import LOCAL_SSD_GIB, Machine
from gpufleet.gcp.overrides import overridden
from gpufleet.gcp.resources import ComputeResource
from gpufleet.gcp.service_accounts import SCOPES
from gpufleet.gcp.template.args import TerminationAction
from gpufleet.gcp.template.nics import Nic
from gpufleet.gcp.template.plan import TemplatePlan, resource_kind
from gpufleet.gcp.template.scheduling import RESERVABLE, Scheduling
from gpufleet.values.trees import Json, pruned

_LOCAL_SSD: Json = {"type": "SCRATCH", "disk_type": "local-ssd", "interface": "NVME", "disk_size_gb": LOCAL_SSD_GIB}
_API_MODELS = {
    Provisioning.STANDARD: "STANDARD",
    Provisioning.SPOT: "SPOT",
    Provisioning.FLEX_START: "FLEX_START",
    Provisioning.RESERVATION_BOUND: "RESERVATION_BOUND",
}


def render_template(plan: TemplatePlan, links: Links) -> ComputeResource:
    machine, hardware = plan.machine, plan.machine.hardware
    inputs = {
        "name_prefix": f"{plan.name}-",
        "project": plan.project,
        "region": plan.region or plan.subnet_region,
        "machine_type": hardware.machine_type,
        # A template takes the accelerator's bare name, where an instance takes a URL.
        "guest_accelerators": hardware.accelerator and [{"type": hardware.accelerator, "count": hardware.gpu_count}],
        **_scheduling(plan.scheduling, machine),
        "disks": _disks(plan),
        "resource_policies": plan.placement_policy,
        "service_account": None if plan.service_account is None else {"email": plan.service_account, "scopes": SCOPES},
        "shielded_instance_config": machine.shielded
        and {
            "enable_secure_boot": machine.shielded.secure_boot,
            "enable_vtpm": machine.shielded.vtpm,
            "enable_integrity_monitoring": machine.shielded.integrity_monitoring,
        },
        "labels": plan.labels,
        "tags": plan.tags if plan.lacks_own_tag in links else sorted({*plan.tags, plan.own_tag}),
        "metadata": plan.metadata,
    }
    # An empty access config is what asks for a public address, so the interfaces must not be pruned.
    inputs = pruned(inputs) | {"network_interfaces": [_interface(nic) for nic in plan.nics]}
    return overridden(resource_kind(plan.region), inputs, plan.overrides)


def _disks(plan: TemplatePlan) -> list[Json]:
    machine = plan.machine
    boot: Json = {
        "boot": True,
        "source_image": plan.image,
        "disk_type": machine.disk_type,
        "disk_size_gb": machine.disk_gib,
    }
    extra = ({"boot": False, "disk_type": disk.type, "disk_size_gb": disk.size_gib} for disk in plan.extra_disks)
    persistent = ({**disk, "disk_encryption_key": {"kms_key_self_link": machine.kms_key}} for disk in [boot, *extra])
    return [{**disk, "auto_delete": True} for disk in [*persistent, *[_LOCAL_SSD] * machine.local_ssds]]


def _interface(nic: Nic) -> Json:
    interface = pruned({"network": nic.network, "subnetwork": nic.subnet, "nic_type": nic.type})
    return interface | ({"access_configs": [{}]} if nic.has_public_ip else {})


def _scheduling(scheduling: Scheduling, machine: Machine) -> Json:
    model = machine.provisioning
    has_local_ssd = machine.local_ssds or (machine.hardware.shape and machine.hardware.shape.local_ssd_gib)
    stops_on_time = scheduling.max_run_seconds and scheduling.action is TerminationAction.STOP
    affinity: Json | None = {"type": "NO_RESERVATION"} if model is Provisioning.FLEX_START else None
    if scheduling.reservation:
        specific = {"key": "compute.googleapis.com/reservation-name", "values": [scheduling.reservation]}
        affinity = {"type": "SPECIFIC_RESERVATION", "specific_reservation": specific}
    return {
        "scheduling": {
            "provisioning_model": _API_MODELS.get(model),
            "preemptible": machine.interruptible,
            "automatic_restart": model in RESERVABLE,
            "on_host_maintenance": "TERMINATE" if machine.terminates_on_maintenance else "MIGRATE",
            "instance_termination_action": scheduling.action and scheduling.action.upper(),
            "max_run_duration": {"seconds": scheduling.max_run_seconds},
            "on_instance_stop_action": {"discard_local_ssd": True} if stops_on_time and has_local_ssd else None,
        },
        "reservation_affinity": affinity,
    }
