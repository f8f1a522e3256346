"""What goes into a GCPMachineTemplate. It is hashed, so a change here rolls nodes."""

from gpufleet.gcp.args import Provisioning
from gpufleet.gcp.cluster.nodes import ControlPlane, GcpPool
from gpufleet.gcp.cluster.plan import ClusterPlan
from gpufleet.values.trees import Json, pruned


def machine_spec(plan: ClusterPlan, nodes: ControlPlane | GcpPool, zone: str | None = None) -> Json:
    machine, hardware = nodes.machine, nodes.machine.hardware
    spec: Json = {
        "instanceType": hardware.machine_type,
        **nodes.image.manifest,
        "rootDeviceType": machine.disk_type,
        "rootDeviceSize": machine.disk_gib,
        "additionalDisks": [{"deviceType": "local-ssd"}] * machine.local_ssds,
        "onHostMaintenance": "Terminate" if machine.terminates_on_maintenance else None,
        "provisioningModel": "Spot" if machine.provisioning is Provisioning.SPOT else None,
        "preemptible": machine.provisioning is Provisioning.PREEMPTIBLE or None,
        "subnet": plan.vpc.subnet,
        "publicIP": plan.vpc.public_ips or None,
        **nodes.markings.manifest,
    }
    if hardware.accelerator:
        # CAPG passes the type to instances.insert as it is, and that call wants a zonal URL.
        url = f"projects/{plan.project}/zones/{zone}/acceleratorTypes/{hardware.accelerator}"
        if isinstance(nodes, GcpPool) and (adopted := nodes.adopted) and adopted.in_zone(zone) and adopted.accelerator:
            url = "".join([*adopted.accelerator.rpartition("/")[:2], hardware.accelerator])
        spec["guestAccelerators"] = [{"type": url, "count": hardware.gpu_count}]
    if machine.kms_key is not None:
        spec["rootDiskEncryptionKey"] = {"keyType": "Managed", "managedKey": {"kmsKeyName": machine.kms_key}}
    spec["serviceAccounts"] = nodes.account.manifest
    if shielded := machine.shielded:
        switches = {
            "secureBoot": shielded.secure_boot,
            "virtualizedTrustedPlatformModule": shielded.vtpm,
            "integrityMonitoring": shielded.integrity_monitoring,
        }
        spec["shieldedInstanceConfig"] = {name: "Enabled" if on else "Disabled" for name, on in switches.items()}
    return pruned(spec)
