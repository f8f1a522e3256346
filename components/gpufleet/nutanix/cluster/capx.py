"""Cluster API's Nutanix provider, as the generic code must know it."""

from gpufleet.capi.controllers import Controller, common_controllers
from gpufleet.capi.infrastructure import Cause, Infrastructure
from gpufleet.checks.losses import FREE, Modelled
from gpufleet.nutanix.cluster.adoption import FILLED, OFTEN_WRITTEN, UNASKED
from gpufleet.nutanix.cluster.claims import claims_of
from gpufleet.nutanix.cluster.edits import config_of
from gpufleet.values.trees import Json, value_at


def _fixed_in(item: Json) -> Json:
    host = value_at(config_of(item), "nutanix.controlPlaneEndpoint.host")
    return {"controlPlaneEndpoint.host": host} if item["kind"] == "Cluster" else {}


_API_VERSION = "infrastructure.cluster.x-k8s.io/v1beta1"
_CAREN = "cluster-api-runtime-extensions-nutanix"
_CAREN_VERSION = "v0.50.0"
DEFAULT_CLASS = "nutanix-quick-start"
_CLASS_FILE = "nutanix-cluster-class.yaml"

CAPX = Infrastructure(
    name="the Nutanix provider (CAPX)",
    api_version=_API_VERSION,
    cluster_kind="NutanixCluster",
    machine_kind="NutanixMachine",
    controllers=[
        # CAREN is built against Cluster API v1.12, and v1.13 changed the types that its hooks receive.
        *common_controllers(range(12, 13), for_classes=True),
        Controller(
            "infrastructure",
            "nutanix",
            "v1.10.3",
            range(10, 11),
            (_API_VERSION, "NutanixCluster"),
            variables=dict.fromkeys(("NUTANIX_ENDPOINT", "NUTANIX_USER", "NUTANIX_PASSWORD"), ""),
        ),
        # This is CAREN.
        Controller(
            "runtime-extension",
            "nutanix",
            _CAREN_VERSION,
            range(50, 51),
            serves=None,
            other_labels=("runtime-extension-caren", "runtime-extensions-nutanix"),
        ),
    ],
    gpus_in=lambda spec: len(spec.get("gpus", [])),
    causes=[
        Cause(r"quota", "quota", "ask for more quota, or roll with rollout.maxSurge: 0"),
        Cause(
            r"no available GPUs found",
            "no-free-gpu",
            "CAPX says this of a wrong name too, so see `gpufleet gpus nutanix`",
        ),
        Cause(
            r"GPU resources",
            "no-free-gpu",
            "cards are bound at power-on, and one VM's must share a host; see `gpufleet gpus nutanix`",
        ),
        Cause(
            r"network interfaces|IP address",
            "no-address",
            "check that the subnet hands out addresses, and that the VM boots",
        ),
    ],
    modelled={
        "machineDetails.gpus": Modelled("gpu", no_additions=True),
        "machineDetails.vcpuSockets": Modelled("vcpuSockets"),
        "machineDetails.vcpusPerSocket": Modelled("vcpusPerSocket"),
        "machineDetails.memorySize": Modelled("memoryGib"),
        "machineDetails.systemDiskSize": Modelled("bootDisk.sizeGib"),
        "machineDetails.bootType": Modelled("bootType"),
        "machineDetails.image": Modelled("image"),
        "machineDetails.cluster": Modelled("prismElement"),
        "machineDetails.subnets": Modelled("subnets"),
        "machineDetails.project": Modelled("project"),
        "machineDetails.additionalCategories": Modelled("categories"),
        "kubeletConfiguration.maxPods": Modelled("kubelet.maxPods"),
        "spec.taints": Modelled("taints"),
        "nutanix.prismCentralEndpoint": Modelled("prism"),
        "controlPlaneEndpoint.host": Modelled("controlPlaneEndpoint.host"),
        "controlPlaneEndpoint.port": Modelled("controlPlaneEndpoint.port"),
        "spec.users": Modelled("sshUsers"),
        "spec.extraAPIServerCertSANs": Modelled("controlPlane.apiServer.certNames"),
        "spec.proxy": Modelled("proxy"),
        "spec.globalImageRegistryMirror": Modelled("registries"),
        "spec.ntp": Modelled("ntpServers"),
        "addons.serviceLoadBalancer": Modelled("addons.loadBalancer"),
        "nutanix.failureDomains": Modelled("failureDomains"),
        "spec.failureDomain": Modelled("failureDomain"),
        "cni.provider": FREE,
        "controlPlane.autoRenewCertificates": FREE,
        "encryptionAtRest.providers": FREE,
        # A pool's entry in the topology is patched as a MachineDeployment, whose spec becomes that entry.
        "spec.class": FREE,
        "spec.metadata": Modelled("labels", no_additions=True),
        "spec.variables": Modelled(no_additions=True),
    },
    unasked=UNASKED,
    filled=FILLED,
    often_written=OFTEN_WRITTEN,
    claims_of=claims_of,
    fixed_in=_fixed_in,
    retries_failed_machines=False,
    vm_id_in_status="vmUUID",
    default_class=DEFAULT_CLASS,
    # The file that clusterctl installs has no class. That is a file of its own in CAREN's release.
    class_manifest=f"https://github.com/nutanix-cloud-native/{_CAREN}/releases/download/{_CAREN_VERSION}/{_CLASS_FILE}",
    class_advice="install CAREN, and apply its ClusterClass there; `gpufleet doctor` prints the commands",
    extension=_CAREN,
)
