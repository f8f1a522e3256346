"""The values of CAREN's two variables. A change here rolls nodes, and so needs a migration."""

import base64
from collections.abc import Mapping

from gpufleet.capi.control_plane_settings import RENEW_CERTIFICATES_DAYS_BEFORE
from gpufleet.capi.kubelet import Kubelet
from gpufleet.capi.objects import SecretName
from gpufleet.capi.registries import Registry
from gpufleet.checks.references import Links
from gpufleet.nutanix.cluster.adoption import ADDON_SECRET, CSI_SECRET, PRISM_SECRET
from gpufleet.nutanix.cluster.nodes import NutanixPool
from gpufleet.nutanix.cluster.plan import ClusterPlan
from gpufleet.nutanix.cluster.registries import secret_role
from gpufleet.nutanix.machine import Machine, identifier
from gpufleet.values.trees import Json, pruned

_HELM = {"strategy": "HelmAddon"}


def cluster_config(plan: ClusterPlan, secret_names: Mapping[str, str], links: Links) -> Json:
    def credentials(role: str) -> Json:
        name = SecretName(secret_names[role]) if role in secret_names else plan.their_secrets.get(role)
        return {"credentials": {"secretRef": {"name": name}}} if name else {}

    def registry(each: Registry) -> Json:
        return {"url": each.text, **credentials(secret_role(each))}

    prism = plan.prism
    addons: Json = {"ccm": _HELM | credentials(ADDON_SECRET if plan.addon_prism else PRISM_SECRET)}
    if not plan.binding:
        addons |= {"cni": {"provider": "Cilium", **_HELM}, "nfd": _HELM}
    if plan.storage_container:
        storage_class = {"parameters": {"storageContainer": plan.storage_container}}
        addons["csi"] = {
            "defaultStorage": {"provider": "nutanix", "storageClassConfig": "volume"},
            "providers": {
                "nutanix": {"storageClassConfigs": {"volume": storage_class}, **_HELM, **credentials(CSI_SECRET)}
            },
            "snapshotController": _HELM,
        }
    if plan.load_balancer:
        ranges = [{"start": str(each.start), "end": str(each.end)} for each in plan.load_balancer]
        addons["serviceLoadBalancer"] = {"provider": "MetalLB", "configuration": {"addressRanges": ranges}}
    plane, proxy = _machine_details(plan.control_plane, links, placed=not plan.control_plane_domains), plan.proxy
    plane["nutanix"]["failureDomains"] = [each.object_name for each in plan.control_plane_domains]
    plane["autoRenewCertificates"] = {"daysBeforeExpiry": RENEW_CERTIFICATES_DAYS_BEFORE}
    config = {
        "nutanix": {
            "controlPlaneEndpoint": {"host": plan.host, "port": plan.port, "virtualIP": {"provider": "KubeVIP"}},
            "prismCentralEndpoint": {
                "url": prism.url,
                "insecure": prism.insecure,
                "additionalTrustBundle": prism.ca_bundle and base64.b64encode(prism.ca_bundle.encode()).decode(),
                **credentials(PRISM_SECRET),
            },
        },
        "controlPlane": plane | _kubelet(plan.control_plane_kubelet),
        "addons": addons,
        # CAREN adds the addresses inside the cluster by itself.
        "proxy": proxy and {"http": proxy.http, "https": proxy.https, "additionalNo": list(proxy.exceptions)},
        "ntp": {"servers": list(plan.ntp_servers)},
        "users": [user.manifest for user in plan.settings.ssh_users],
        "extraAPIServerCertSANs": list(plan.cert_names),
        "imageRegistries": [registry(each) for each in plan.registries if not each.is_mirror],
        "globalImageRegistryMirror": next((registry(each) for each in plan.registries if each.is_mirror), None),
    }
    # An empty map switches each of these on, so they must not be pruned.
    switches: Json = {"dns": {"coreDNS": {}}}
    if not plan.binding:
        switches["encryptionAtRest"] = {"providers": [{"aescbc": {}}]}
    return pruned(config) | switches


def worker_config(pool: NutanixPool, links: Links) -> Json:
    taints = [taint.manifest for taint in (*pool.pool.taints, *pool.pool.startup_taints)]
    return pruned(
        {
            **_machine_details(pool.machine, links, placed=not pool.domain),
            **_kubelet(pool.pool.kubelet),
            "taints": taints,
        }
    )


def _kubelet(kubelet: Kubelet) -> Json:
    return {"kubeletConfiguration": {"maxPods": kubelet.max_pods}}


def _machine_details(machine: Machine, links: Links, *, placed: bool) -> Json:
    """`placed` is false in a failure domain, where CAREN refuses a Prism Element and subnets."""
    image = None if machine.image == "" else identifier(machine.image)
    details = {
        "cluster": identifier(machine.prism_element) if placed else None,
        "subnets": [identifier(subnet) for subnet in machine.subnets] if placed else None,
        "image": {"type": "uuid", "uuid": machine.image_in(links)} if machine.own_image else image,
        "bootType": machine.boot_type.value,
        "vcpuSockets": machine.vcpu_sockets,
        "vcpusPerSocket": machine.vcpus_per_socket,
        "memorySize": f"{machine.memory_gib}Gi",
        "systemDiskSize": f"{machine.disk_gib}Gi",
        "project": None if machine.project is None else identifier(machine.project),
        "additionalCategories": [{"key": key, "value": value} for key, value in machine.categories.items()],
    }
    if gpu := machine.gpu:
        one = {"type": "name", "name": gpu.name} if gpu.name else {"type": "deviceID", "deviceID": gpu.device_id}
        details["gpus"] = [one] * gpu.count
    return {"nutanix": {"machineDetails": details}}
