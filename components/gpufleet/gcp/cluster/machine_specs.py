"""What goes into a cluster's templates. These are hashed, so any change here rolls every user's nodes."""

from gpufleet.capi.labels import joined
from gpufleet.capi.pool import Pool
from gpufleet.gcp.args import Provisioning
from gpufleet.gcp.cluster.plan import ClusterPlan
from gpufleet.gcp.identities import SCOPES
from gpufleet.gcp.machine import Machine
from gpufleet.inputs.later import Text
from gpufleet.inputs.trees import Json, pruned

# The cloud controller finds a Node's VM by name.
_VM_NAME = '{{ ds.meta_data.local_hostname.split(".")[0] }}'
_EXTERNAL_CLOUD = {"name": "cloud-provider", "value": "external"}


def machine_spec(plan: ClusterPlan, machine: Machine, image: Text, zone: str | None = None) -> Json:
    hardware = machine.hardware
    spec: Json = {
        "instanceType": hardware.machine_type,
        "image": image,
        "rootDeviceType": machine.disk_type,
        "rootDeviceSize": machine.disk_gib,
        "additionalDisks": [{"deviceType": "local-ssd"}] * machine.local_ssds,
        "onHostMaintenance": "Terminate" if machine.terminates_on_maintenance else None,
        "provisioningModel": "Spot" if machine.provisioning is Provisioning.SPOT else None,
        "preemptible": machine.provisioning is Provisioning.PREEMPTIBLE or None,
        "subnet": plan.vpc.subnet,
        "publicIP": plan.vpc.public_ips or None,
    }
    if hardware.accelerator:
        # CAPG passes the type to instances.insert as it is, and that call wants a zonal URL.
        url = f"projects/{plan.project}/zones/{zone}/acceleratorTypes/{hardware.accelerator}"
        spec["guestAccelerators"] = [{"type": url, "count": hardware.gpu_count}]
    if plan.service_account is not None:
        spec["serviceAccounts"] = {"email": plan.service_account, "scopes": SCOPES}
    if shielded := machine.shielded:
        switches = {
            "secureBoot": shielded.secure_boot,
            "virtualizedTrustedPlatformModule": shielded.vtpm,
            "integrityMonitoring": shielded.integrity_monitoring,
        }
        spec["shieldedInstanceConfig"] = {name: "Enabled" if on else "Disabled" for name, on in switches.items()}
    return pruned(spec)


def worker_bootstrap(pool: Pool) -> Json:
    labels = [{"name": "node-labels", "value": joined(pool.unsynced_labels)}] if pool.unsynced_labels else []
    registration = {
        "name": _VM_NAME,
        "kubeletExtraArgs": [_EXTERNAL_CLOUD, *labels],
        "taints": [taint.manifest for taint in pool.taints],
    }
    return pruned({"joinConfiguration": {"nodeRegistration": registration}})


def control_plane_bootstrap() -> Json:
    node = {
        "nodeRegistration": {"name": _VM_NAME, "kubeletExtraArgs": [_EXTERNAL_CLOUD]},
        # Google's load balancer can take many minutes to pass traffic.
        "timeouts": {"controlPlaneComponentHealthCheckSeconds": 1200},
    }
    # The second plugin lets any Pod that asks for a GPU tolerate the GPU taint.
    admission = {"name": "enable-admission-plugins", "value": "NodeRestriction,ExtendedResourceToleration"}
    return {
        "clusterConfiguration": {
            "apiServer": {"extraArgs": [admission]},
            "controllerManager": {"extraArgs": [_EXTERNAL_CLOUD, {"name": "allocate-node-cidrs", "value": "false"}]},
        },
        "initConfiguration": node,
        "joinConfiguration": node,
    }
