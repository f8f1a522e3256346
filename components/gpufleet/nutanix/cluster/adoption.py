"""What `adopt` means under CAREN."""

from collections.abc import Mapping

from gpufleet.capi.bindings import ON_ANY_PROVIDER, Unasked
from gpufleet.capi.plain_objects import ANY

PRISM_SECRET, CSI_SECRET = "pc-creds", "pc-creds-for-csi"
ADDON_SECRET = "pc-creds-for-addons"
ADDONS = ("gpu_operator", "gpu_health", "autoscaler")
DEFAULTS = "renewal of its certificates, nor upgrade of CoreDNS with Kubernetes"
PROVIDER_LABEL = "labels.cluster.x-k8s.io/provider"
UNASKED = (
    *ON_ANY_PROVIDER,
    Unasked(["spec.dns"]),
    Unasked(["controlPlane.autoRenewCertificates"]),
    Unasked(["clusterNetwork.services"], ["service_cidr"], "service-range"),
    Unasked(["clusterNetwork.serviceDomain"], ["service_domain"], "service-domain"),
    Unasked([PROVIDER_LABEL], convention="provider-label"),
    Unasked(["machineDetails.bootType"], ["boot_type"], "boot-type"),
    Unasked(["controlPlaneEndpoint.virtualIP"], convention="kube-vip"),
    Unasked(["prismCentralEndpoint.insecure"], ["prism.insecure"], "certificate-check"),
    Unasked(["addons.ccm"], convention="cloud-controller"),
)
# These two hold the defaults of CAREN's schemas, and what its webhook and the topology controller set.
FILLED: Mapping[str, Mapping[str, object]] = {
    "Cluster": {
        "spec.infrastructureRef": ANY,
        "spec.controlPlaneRef": ANY,
        "annotations.caren.nutanix.com/cluster-uuid": ANY,
        "labels.topology.cluster.x-k8s.io/owned": ANY,
        "nodeRegistration.ignorePreflightErrors": ["SystemVerification"],
        "volume.reclaimPolicy": "Delete",
        "volume.volumeBindingMode": "WaitForFirstConsumer",
        "konnectorAgent.enableKubeconfigUpload": True,
    }
}
_HELM_ADDONS = ("ccm", "clusterAutoscaler", "cni", "cosi", "nutanix", "snapshotController", "nfd")
OFTEN_WRITTEN: Mapping[str, Mapping[str, object]] = {
    "Cluster": {
        **{f"{addon}.strategy": "HelmAddon" for addon in _HELM_ADDONS},
        "imageLookup.format": "capx-{{.BaseOS}}-{{.K8sVersion}}-*",
        "virtualIP.provider": "KubeVIP",
        "registry.provider": "CNCF Distribution",
        "taints.effect": "NoSchedule",
        "encryptionAtRest.providers": [{"aescbc": {}}],
        **{f"podSecurityAdmission.{mode}": "privileged" for mode in ("audit", "enforce", "warn")},
        "exemptions.namespaces": ["kube-system"],
    }
}
