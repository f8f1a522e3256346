"""For every key of a stack file, a value and what it must cause. Each is tried wherever the key is taken."""

from dataclasses import dataclass, field

from tests import mocks
from tests.releases import FOLDER
from tests.samples import CERTIFICATE, PGP_KEY, ROOT, SSH_KEY

A, B = "us-central1-a", "us-central1-b"
ACCOUNT = "canary@acme-ml.iam.gserviceaccount.com"
SHA256 = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"
SCRIPT = str(FOLDER / "step.sh")


@dataclass(frozen=True)
class Effect:
    value: object
    shows: str
    """A regular expression that matches what is declared or reported with the value, and not without it."""
    given: dict = field(default_factory=dict)
    """Keys beside the first one of this effect's path, on both sides of the comparison."""
    entry: dict = field(default_factory=dict)
    """The same, at the top of the entry."""
    has_gpu: bool = True
    """Whether the entry keeps the GPU that it starts with."""


E = Effect
SCALED = {"autoscaling": {"min": 1, "max": 4}}
OTHER_OS, LIFTED = {"os": "ubuntu-22.04"}, r"warning: \S+ this says ubuntu-22.04"
WATCHED = {"healthCheck": {"conditions": [{"type": "A"}]}}
TAINTED = {"taints": [{"key": "team"}]}
PATCHED = {"patches": [{"kind": "MachineDeployment", "merge": {"spec": {}}}]}
NEW_TYPE = {"machineType": "z9-new-4", "gpu": None, "capacity": {"vcpus": 4, "memoryGib": 32}}
EXISTING = {"network": {"name": "shared", "egress": "existing-nat"}}
INTERNAL = {**EXISTING, "controlPlane": {"endpointAccess": "internal", "allow": ["endpoint-access"]}}
TWO_NICS = {"extraNics": [{"subnet": "a"}], "zones": [A]}
ON_A_QUEUE = {"autoscaling": {"min": 0, "max": 4, "metric": {"name": "a.invalid/b", "perInstance": 1}}}
PROBED = {"healthCheck": {"port": 80}, "template": None, "templateRef": "other"}
OWN_DRIVER = {"driver": {"repository": "registry.invalid"}}
OPS = {"sshUsers": [{"name": "ops", "keys": [SSH_KEY]}]}
PROXIED = {"proxy": {"https": "http://proxy.invalid"}}
IN_A_DOMAIN = {"failureDomains": {"gpu": {"prismElement": "pe-2", "subnets": ["vlan-20"]}}}
KEYLESS = {"registries": [{"url": "gcr.io"}]}
CHARTED = {"charts": {"gpu": {"repoUrl": "https://charts.invalid", "version": "1.0.0"}}}
STOCK = {"machineDefaults": {"image": None, "os": "ubuntu-24.04"}}
OIDC = {"oidc": {"issuerUrl": "https://login.invalid", "clientId": "a"}}
AT_BOOT = {"bootCommands": ["{{ a }}"]}
JINJA = {"kind": "KubeadmConfigTemplate", "merge": {"spec": {"template": {"spec": AT_BOOT}}}}
ON_THE_PLANE = {"controlPlane": {"patches": [{"kind": "GCPMachineTemplate", "merge": {"spec": {}}}]}}
NOT_ON_A_CONTROL_PLANE = r"error: \S+controlPlane.gpu: no workload"


def chart(name):
    version = "v3.30.9" if name == "cni" else "v99.1.2"
    return {
        f"addons.{name}.enabled": E(False, rf"\A(?!.*HelmChartProxy\S+/{'cni' if name == 'cni' else 'gpu-operator'})"),
        f"addons.{name}.repoUrl": E("oci://canary.invalid", "repoURL:oci://canary"),
        f"addons.{name}.version": E(version, f"version:{version}"),
        f"addons.{name}.values": E({"canary": 1}, "canary: 1"),
    }


def bound(**keys):
    return {"adopt": {"pools": {"gpu": keys}}}


def step(**keys):
    return {"build": {"steps": [keys]}}


# A key takes the effect whose name is the longest end of its path. A name may start with its section.
EFFECTS = {
    # Any entry
    "edition": E("two", r"edition: expected"),
    "liveChecks": E(True, "asks_cloud:true", {"liveChecks": False}),
    # Any cluster
    "kubernetesVersion": E("v1.36.8+canary", r"version:v1.36.8\+canary"),
    "clusterName": E("canary", "cluster-name:canary"),
    "namespace": E("canary", "namespace:canary"),
    "podCidr": E("172.16.0.0/16", r"pods:{cidrBlocks:\[172.16"),
    "serviceCidr": E("172.20.0.0/20", r"services:{cidrBlocks:\[172.20"),
    "serviceDomain": E("canary.internal", "serviceDomain:canary"),
    "deletionProtection": E(False, r"\A(?!.*protect:true)"),
    "onDestroy.volumes": E("delete", "on_destroy:.delete"),
    "retainOnDelete": E(True, r"\A(?!.*protect:true).*retainOnDelete:true"),
    "patches.jinja": E(True, r"\[{{ a }}", {"patches": [JINJA]}),
    "nutanix.patches.jinja": E(True, "jinja: only a kubeadm", PATCHED),
    "gcp.adopt.defaults": E(True, "NodeRestriction", {"adopt": {}}),
    "nutanix.adopt.defaults": E(True, "coreDNS", {"adopt": {}}),
    "adopt.without": E(["pod-range"], r"\A(?!.*pods:{cidr)", {"adopt": {}}),
    "gcp.adopt.order": E(
        {"controllerManager.extraArgs": ["cloud-provider"]}, r"{extraArgs:\[{name:cloud-provider", {"adopt": {}}
    ),
    "nutanix.adopt.order": E({"ntp.servers": ["b"]}, r"servers:\[b,a", {"adopt": {}, "ntpServers": ["a", "b"]}),
    "adopt.infrastructure": E("canary", "kind:GCPCluster,name:canary"),
    "adopt.controlPlane": E("canary", "kind:KubeadmControlPlane,name:canary"),
    "adopt.machineTemplate": E("canary", r"adopt.machineTemplate: expected a name and a hash"),
    "adopt.secrets": E({"pc-creds": "canary"}, "secretRef:{name:canary"),
    "adopt.failureDomains": E({"gpu": "canary@0123456789"}, "lets no failure domain change", IN_A_DOMAIN),
    "adopt.pools.defaults": E(True, "node.cluster.x-k8s.io/pool", bound()),
    "gcp.adopt.pools.without": E(["terminate"], r"\A(?!.*onHostMaintenance)", bound()),
    "nutanix.adopt.pools.without": E(["boot-type"], r"\A(?!.*overrides.*machineDetails:{bootType)", bound()),
    "adopt.pools.order": E(
        {"nodeRegistration.taints": ["b"], "spec.taints": ["b"]},
        "key:b},{effect:NoSchedule,key:a",
        bound() | {"pools": {"gpu": {"taints": [{"key": "a"}, {"key": "b"}]}}},
    ),
    "adopt.pools.name": E("canary", "deployment-name:canary", bound(name="a", zone=A)),
    "adopt.pools.zone": E(A, "deployment-name:canary", bound(name="canary")),
    "adopt.pools.machineTemplate": E("canary", "machineTemplate: expected a name and a hash", bound(name="a")),
    "adopt.pools.bootstrapTemplate": E("canary", "bootstrapTemplate: expected a name and a hash", bound(name="a")),
    "adopt.pools.accelerator": E("canary/a", "type:canary/nvidia-l4", bound(name="a", zone=A)),
    "adopt.pools.heldVersion": E("v1.35.7", "version:v1.35.7", bound() | {"pools": {"gpu": {"holdUpgrade": True}}}),
    "adopt.pools.inherits": E("canary", "inherits: expected a name and a hash", bound()),
    "controlPlane.patches.kind": E("Canary", "no object here has the kind 'Canary'", ON_THE_PLANE),
    "controlPlane.patches.merge": E({"spec": {"canary": 77}}, "canary:77", ON_THE_PLANE),
    "controlPlane.patches.json": E(
        [{"op": "add", "path": "/spec/canary", "value": 77}],
        "canary:77",
        {"controlPlane": {"patches": [{"kind": "GCPMachineTemplate", "json": []}]}},
    ),
    "controlPlane.patches.jinja": E(
        True,
        r"\[{{ a }}",
        {
            "controlPlane": {
                "patches": [{"kind": "KubeadmControlPlane", "merge": {"spec": {"kubeadmConfigSpec": AT_BOOT}}}]
            }
        },
    ),
    "wait": E(False, "waits:false"),
    "renew": E("canary", r"renew:\[canary"),
    "createTimeoutSeconds": E(77, "create:77s"),
    "deleteTimeoutSeconds": E(77, "delete:77s"),
    "sshUsers.name": E("canary", "name:canary", OPS),
    "sshUsers.keys": E([f"{SSH_KEY} canary"], r"sshAuthorizedKeys:\[ssh-ed25519 \S+ canary", OPS),
    "apiServer.certNames": E(["canary.invalid"], r"[cC]ertSANs:\[canary"),
    "gcp.apiServer.extraArgs": E({"audit-log-maxage": "77"}, "name:audit-log-maxage,value:77"),
    "gcp.oidc.issuerUrl": E("https://canary.invalid", "oidc-issuer-url,value:https://canary", OIDC),
    "gcp.oidc.clientId": E("canary", "oidc-client-id,value:canary", OIDC),
    "gcp.oidc.usernameClaim": E("canary", "oidc-username-claim,value:canary", OIDC),
    "gcp.oidc.groupsClaim": E("canary", "oidc-groups-claim,value:canary", OIDC),
    "gcp.oidc.caBundle": E(CERTIFICATE, "oidc-ca-file.*BEGIN CERTIFICATE", OIDC),
    "nutanix.apiServer.extraArgs": E({"v": "2"}, "CAREN has no variable"),
    **{
        f"nutanix.oidc.{key}": E("canary", "CAREN has no variable")
        for key in ("issuerUrl", "clientId", "usernameClaim", "groupsClaim", "caBundle")
    },
    "proxy.http": E("http://canary.invalid", "(HTTP_PROXY=|http:)http://canary", PROXIED),
    "proxy.https": E("http://canary.invalid", "(HTTPS_PROXY=|https:)http://canary", PROXIED),
    "proxy.noProxy": E(["canary.invalid"], ",canary.invalid", PROXIED),
    "registries.url": E(
        "canary.invalid", "(url:https://|/)canary", {"registries": [{"url": "a.invalid", "caBundle": CERTIFICATE}]}
    ),
    "registries.credentials": E(
        "other", "canary-password|YTpjYW5hcnktcGFzc3dvcmQ=", {"registries": [{"url": "a.invalid"}]}
    ),
    "registries.caBundle": E(CERTIFICATE, "BEGIN CERTIFICATE", KEYLESS),
    "registries.throughMirror": E(
        True,
        r"\A(?!.*(CAREN would offer|certs.d/a.invalid/hosts))",
        {"registries": [{"url": "a.invalid", "credentials": "other"}, {"url": "b.invalid", "mirror": True}]},
    ),
    "registries.mirror": E(True, "_default/hosts.toml|globalImageRegistryMirror", KEYLESS),
    "clusterLabels": E({"a": "canary"}, "labels:{a:canary"),
    "charts.repoUrl": E("oci://canary.invalid", "repoURL:oci://canary", CHARTED),
    "charts.chart": E("canary", "chartName:canary", CHARTED),
    "charts.version": E("7.7.7", "version:7.7.7", CHARTED),
    "charts.namespace": E("canary", "namespace:canary", CHARTED),
    "charts.values": E({"canary": 1}, "canary: 1", CHARTED),
    "addons.manifests": E([str(ROOT / "examples/manifests/team-quota.yaml")], "kind: ResourceQuota"),
    "addons.autoscaler.extraArgs": E({"scan-interval": "77s"}, "--scan-interval=77s", {"pools": {"gpu": SCALED}}),
    "patches.kind": E("Canary", r"no object here has the kind 'Canary'", PATCHED),
    "patches.json": E(
        [{"op": "add", "path": "/spec/minReadySeconds", "value": 77}],
        "minReadySeconds:77",
        {"patches": [{"kind": "MachineDeployment", "json": []}]},
    ),
    "kubelet.maxPods": E(77, "maxPods:77|name:max-pods,value:77"),
    "gcp.kubelet.extraArgs": E({"canary": "77"}, "name:canary,value:77"),
    "nutanix.kubelet.extraArgs": E({"canary": "77"}, "CAREN has no way to pass kubelet flags"),
    "renamedFrom": E("canary", "name:(x-canary-a|canary),"),
    "gcpGroups.allow": E(
        ["overrides"], r"warning: \S+ target_size|warning: \S+ this changes", {"overrides": {"targetSize": 7}}
    ),
    "patches.merge": E({"spec": {"minReadySeconds": 77}}, "minReadySeconds:77", PATCHED),
    "driver.source": E("image", r"driver:\\n  enabled: false"),
    "driver.version": E("580.95.05", "version: .?580.95.05"),
    "driver.repository": E("canary.invalid", "repository: canary.invalid"),
    "driver.repositoryCredentials": E("other", "kubernetes.io/dockerconfigjson", OWN_DRIVER),
    "driver.licenseCredentials": E("other", "client_configuration_token.tok: canary-token", OWN_DRIVER),
    "gcpClusters.driver.signed": E(
        True, r"\A(?!.*secure-boot)", entry={"machineDefaults": {"shieldedVm": {"secureBoot": True}}}
    ),
    **chart("gpuOperator"),
    "addons.metadataGuard.enabled": E(False, r"\A(?!.*169.254.169.254 -p tcp)"),
    "addons.metadataGuard.image": E("canary.invalid/a:1", "image: canary.invalid"),
    "addons.gpuHealth.enabled": E(False, r"\A(?!.*node-problem-detector)"),
    "addons.gpuHealth.fatalXids": E([77, 79], r"\(77\|79\)"),
    "addons.gpuHealth.image": E("canary.invalid/a:1", "image: canary.invalid"),
    "addons.nodeSteward.image": E("canary.invalid/a:1", "image:canary.invalid"),
    "allow": E(["canary"], "is not a rule that can be lifted; .*disruption"),
    "addons.autoscaler.enabled": E(False, r"\A(?!.*/cluster-autoscaler)", {"pools": {"gpu": SCALED}}),
    "addons.autoscaler.image": E("canary.invalid/a:1", "image:canary.invalid", {"pools": {"gpu": SCALED}}),
    "replicas": E(7, "(replicas|targetSize):7"),
    # Any pool
    "autoscaling.min": E(3, "min-size:3|minReplicas:3", SCALED),
    "autoscaling.max": E(7, "max-size:7|maxReplicas:7", SCALED),
    "rollout.maxSurge": E(7, "maxSurge(Fixed)?:7"),
    "rollout.maxUnavailable": E(7, "maxUnavailable(Fixed)?:7"),
    "rollout.waitForJobs": E(False, r"\A(?!.*waits-for-jobs:true)"),
    "pools.driver.version": E("580.95.05", r"gpufleet/driver(=|: )580.95.05"),
    "healthCheck.gpuFaults": E("report", r"\A(?!.*timeoutSeconds:60.0,type:GpuUnhealthy)"),
    "healthCheck.conditions.type": E("Canary", "type:Canary", WATCHED),
    "healthCheck.conditions.status": E("False", "status:False,timeoutSeconds:300.0,type:A", WATCHED),
    "healthCheck.conditions.seconds": E(777, "timeoutSeconds:777", WATCHED),
    "rollout.drainTimeoutSeconds": E(77, "nodeDrainTimeoutSeconds:77"),
    "labels": E({"example.com/a": "canary"}, "example.com/a(=|: )canary"),
    "taints.key": E("canary", "key:canary", TAINTED),
    "taints.value": E("canary", "value:canary", TAINTED),
    "taints.effect": E("NoExecute", "effect:NoExecute", TAINTED),
    "gpuTaint": E(True, "key:nvidia.com/gpu", {"gpuTaint": False}),
    "priority": E(77, r"\\n +77:", SCALED),
    "healthCheck.enabled": E(True, "(unhealthyNodeConditions.*){2}", {"healthCheck": {"enabled": False}}),
    "healthCheck.startupSeconds": E(777, "nodeStartupTimeoutSeconds:777"),
    "healthCheck.notReadySeconds": E(777, "status:False,timeoutSeconds:777"),
    "healthCheck.silentSeconds": E(777, "status:Unknown,timeoutSeconds:777"),
    "healthCheck.maxUnhealthy": E(77, "unhealthyLessThanOrEqualTo:77"),
    "sharing.mps": E(7, r"mps:\\n.*replicas: 7"),
    "sharing.timeSlices": E(7, "replicas: 7"),
    "gcpClusters.pools.sharing.migProfile": E(
        "1g.5gb", "mig.config=all-1g.5gb", entry={"pools": {"gpu": {"gpu": {"type": "a100"}}}}
    ),
    "sharing.migProfile": E("1g.6gb", "mig.config: all-1g.6gb", {"gpu": {"name": "Ampere 30"}}),
    "holdUpgrade": E(True, r"defer-upgrade|spec.template.spec.version"),
    "os": E("ubuntu-22.04", "this says ubuntu-22.04"),
    "machineDefaults.allow": E(["os"], LIFTED, {"machineDefaults": OTHER_OS}),
    "controlPlane.allow": E(["os"], LIFTED, {"controlPlane": OTHER_OS}),
    "pools.allow": E(["os"], LIFTED, {"pools": {"gpu": OTHER_OS}}),
    **{
        f"controlPlane.gpu.{key}": E(value, NOT_ON_A_CONTROL_PLANE)
        for key, value in {"type": "l4", "count": 1, "name": "x", "deviceId": 1, "mode": "vgpu"}.items()
    },
    # Machines on Google Cloud
    "project": E("canary-project", "project:canary-project"),
    "region": E("us-east4", "region:us-east4", {"pools": None, "machineDefaults": {"zones": None}}),
    "machineType": E("n1-standard-16", "Type:n1-standard-16", has_gpu=False),
    "gpu.type": E("a100", "nvidia-tesla-a100"),
    "gpu.count": E(2, "count:2"),
    "image": E("canary-ubuntu-2404", "(images/|sourceImage:)canary-ubuntu-2404"),
    "zones": E([B], f"(failureDomains?|zone):.?{B}"),
    "provisioning": E("spot", "(?i)provisioningModel:spot|losing a control-plane VM"),
    "bootDisk.type": E("pd-ssd", "Type:pd-ssd"),
    "bootDisk.sizeGib": E(77, f"(Size|SizeGb|disk_gib):77|SizeBytes:{77 * 2**30}"),
    "bootDisk.kmsKey": E("projects/p/locations/global/keyRings/r/cryptoKeys/canary", r"kmsKey\w+:projects/p/"),
    "localSsds": E(1, "Type:local-ssd", {"machineType": "n1-standard-8"}, has_gpu=False),
    "shieldedVm.secureBoot": E(True, "(?i)secureBoot:(Enabled|true)", has_gpu=False),
    "shieldedVm.vtpm": E(False, "PlatformModule:Disabled|enableVtpm:false"),
    "shieldedVm.integrityMonitoring": E(False, "(?i)integrityMonitoring:(Disabled|false)"),
    "capacity.vcpus": E(0, "must be above 0", NEW_TYPE),
    "capacity.memoryGib": E(0, "must be above 0", NEW_TYPE),
    "capacity.gpus": E(1, "idle GPUs|accelerator=z9-new-4|(SizeGb|Size):100", NEW_TYPE, has_gpu=False),
    "serviceAccount": E(ACCOUNT, f"email:{ACCOUNT}"),
    "cloudLabels": E({"a": "canary"}, "additionalLabels:{a:canary"),
    "gcpClusters.tags": E(["canary"], r"additionalNetworkTags:\[canary"),
    "gcpClusters.metadata": E({"a": "canary"}, r"additionalMetadata:\[{key:a,value:canary"),
    "localSsdMount": E("/canary", "ssds.sh /canary", {"machineType": "n1-standard-8", "localSsds": 1}, has_gpu=False),
    # Clusters on Google Cloud
    "addons.storage.enabled": E(True, "kind: CSIDriver"),
    "addons.storage.defaultClass": E("pd-ssd", r"name: pd-ssd\\n  annotations:\\n +\S+ 'true'"),
    "addons.storage.repository": E("canary.invalid", "image: canary.invalid/sig-storage"),
    "credentials": E("other", "canary-key"),
    "packageMirror": E("https://canary.invalid", r"\] https://canary.invalid/core:", STOCK),
    "packageSigningKey": E(PGP_KEY, "Q2FuYXJ5", STOCK | {"packageMirror": "https://a.invalid"}),
    "network.name": E("canary", "network:{name:canary", EXISTING),
    "network.subnet": E("canary", "subnet:canary", EXISTING),
    "network.egress": E("public-ip", "publicIP:true"),
    "network.apiFrom": E(["10.77.0.0/16"], r"sourceRanges:\[10.77", INTERNAL),
    "network.hostProject": E(
        "canary", "hostProject:canary", {"network": {"name": "a", "subnet": "b", "egress": "existing-nat"}}
    ),
    "network.subnetCidr": E("10.77.0.0/16", "cidrBlock:10.77"),
    "network.mtu": E(7777, "mtu:7777"),
    "network.sshFrom": E(["10.77.0.0/16"], r"ports:\[22\].*sourceRanges:\[10.77"),
    "controlPlane.endpointAccess": E(
        "internal", "loadBalancerType:Internal", {**EXISTING, "controlPlane": {"allow": ["endpoint-access"]}}
    ),
    "zoneSizes": E({A: 3, B: 7}, "replicas:7", {"zones": [A, B]}),
    **chart("cni"),
    "addons.cloudController.enabled": E(False, r"\A(?!.*cloud-controller-manager)"),
    "addons.cloudController.image": E("canary.invalid/a:1", "image: canary.invalid"),
    # Templates
    "gcpTemplates.region": E("us-east4", "RegionInstanceTemplate"),
    "gcpTemplates.zones": E(["antarctica-south1-a"], "is not sold in antarctica"),
    "gcpTemplates.allow": E(["zone"], r"warning: \S+ g2-standard-4 is not sold", {"zones": ["antarctica-south1-a"]}),
    "gcpTemplates.labels": E({"a": "canary"}, "labels:{a:canary"),
    "reservation": E("canary", r"values:\[canary"),
    "maxRunSeconds": E(777, "seconds:777"),
    "terminationAction": E("delete", "Action:DELETE", {"provisioning": "spot"}),
    "installDriver": E(True, "cuda_installer"),
    "startupScript": E("canary", "startup-script:canary"),
    "network": E("canary", "network:canary"),
    "subnet": E("canary", "subnetwork:canary", {"zones": [A]}),
    "publicIp": E(True, "accessConfigs"),
    "extraNics.subnet": E("canary", "subnetwork:canary", TWO_NICS),
    "extraNics.type": E("GVNIC", "nicType:GVNIC", TWO_NICS),
    "extraDisks.sizeGib": E(77, "diskSizeGb:77", {"extraDisks": [{"sizeGib": 9}]}),
    "extraDisks.type": E("pd-ssd", "diskType:pd-ssd", {"extraDisks": [{"sizeGib": 9}]}),
    "placementPolicy": E("canary", "resourcePolicies:canary"),
    "tags": E(["canary"], r"tags:\[canary"),
    "metadata": E({"a": "canary"}, "metadata:{a:canary"),
    "retain": E(True, "retainOnDelete:true", {"retain": False}),
    "overrides": E({"description": "canary"}, "description:canary"),
    # Groups
    "templateRef": E("other", "instanceTemplate:https://compute.invalid/other", {"template": None}),
    "template": E("canary", "instanceTemplate:canary"),
    "autoscaling.cpuUtilization": E(0.77, "target:0.77", SCALED),
    "autoscaling.metric.name": E("a.invalid/canary", "name:a.invalid/canary", ON_A_QUEUE),
    "autoscaling.metric.filter": E("a = canary", "filter:a = canary", ON_A_QUEUE),
    "autoscaling.metric.perInstance": E(0.5, "singleInstanceAssignment:0.5", ON_A_QUEUE),
    "externalSize": E(True, r"\A(?!.*targetSize)"),
    "healthCheck.port": E(7777, r"ports:\[7777.*tcpHealthCheck:{port:7777", PROBED),
    "healthCheck.path": E("/canary", "httpHealthCheck:{port:80.0,requestPath:/canary", PROBED),
    "healthCheck.initialDelaySeconds": E(777, "initialDelaySec:777", PROBED),
    "healthCheck.openFirewall": E(False, r"\A(?!.*Firewall)", PROBED),
    "workloadPolicy": E("canary", "workloadPolicy:regions/us-central1/resourcePolicies/canary"),
    "rollout.automatic": E(False, "OPPORTUNISTIC"),
    "resizeRequest": E(True, "resizeBy:1"),
    "batch": E("canary", "batch:.canary", {"resizeRequest": True}),
    "keepDisks": E(False, r"\A(?!.*statefulDisks)", {"template": None, "templateRef": "other"}),
    # Machines on Nutanix
    "prism.url": E("canary.invalid", "(https://|endpoint:|host:)canary.invalid"),
    "prism.addonCredentials": E("other", "canary-password"),
    "prism.credentials": E("other", "canary-password"),
    "prism.caBundle": E(CERTIFICATE, "additionalTrustBundle|BEGIN CERTIFICATE"),
    "prism.insecure": E(True, "insecure:true"),
    "prismElement": E("canary", "(name|prism_element|extId):canary"),
    "subnets": E(["canary"], r"(name:|subnets:\[|extId:)canary"),
    "imageRef": E("other", mocks.IMAGE_UUID + "[,}]", {"image": None}),
    "gpu.name": E("Canary 1", "name:Canary 1"),
    "gpu.deviceId": E(7777, "(?i)device_?id:7777", has_gpu=False),
    "gpu.mode": E("vgpu", r"\[vgpu\]|virtual:true|VIRTUAL"),
    "bootType": E("uefi", "(?i)(boot_?type:|{)uefi", {"bootType": "legacy"}),
    "nutanixClusters.bootType": E(
        "uefi", "bootType:uefi", {"bootType": "legacy"}, {"machineDefaults": {"bootType": "legacy"}}
    ),
    "vcpuSockets": E(7, "(?i)(vcpu_?sockets|numSockets):7"),
    "vcpusPerSocket": E(7, "(?i)(vcpus|cores)_?per_?socket:7"),
    "memoryGib": E(77, f"memory(Size|_gib):77|memorySizeBytes:{77 * 2**30}"),
    "nutanix.image": E("canary-ubuntu-2404-v1.36.8", "(name|image|imageExtId):canary"),
    "nutanix.gpu.count": E(2, r"count:2|gpus(es)?:\[{[^]]*},{"),
    "nutanix.project": E("canary", "(name|project|extId):canary"),
    "categories": E({"Team": "canary"}, "(value|Team|extId):canary"),
    # Access to Google Cloud
    "gcpAccess.name": E("canary", "accountId:canary-capg"),
    "capgKey": E(True, "Key::x/key"),
    "capgPrincipals": E(["principal://iam.googleapis.com/canary"], "member:principal://iam.googleapis.com/canary"),
    "loadBalancers": E(False, r"\A(?!.*targetPools)"),
    "volumes": E(False, r"\A(?!.*attachDisk)"),
    "otherAccounts": E([ACCOUNT], f"serviceAccounts/{ACCOUNT}"),
    "accessRef": E("other", "email:other-workers@"),
    # Clusters on Nutanix
    "controlPlaneEndpoint.host": E("10.0.0.77", "host:10.0.0.77"),
    "controlPlaneEndpoint.port": E(7777, "port:7777", {"controlPlane": {"allow": ["endpoint"]}}),
    "failureDomains.prismElement": E("canary", "prismElementCluster:{name:canary", IN_A_DOMAIN),
    "failureDomains.subnets": E(["canary"], r"subnets:\[{name:canary", IN_A_DOMAIN),
    "failureDomain": E("gpu", "failureDomain:x-gpu", entry=IN_A_DOMAIN),
    "ntpServers": E(["canary.invalid"], r"servers:\[canary"),
    "addons.loadBalancer.addresses": E(["10.0.0.77"], "start:10.0.0.77"),
    "clusterClass": E("canary", "classRef:{name:canary"),
    "storageContainer": E("canary", "storageContainer:canary"),
    "nutanixClusters.driver.signed": E(True, r"warning: \S+driver.signed"),
    # Images and VMs on Nutanix
    "userData": E("#!canary", "value:IyFjYW5hcnk="),
    "nutanixImages.kubernetesVersion": E("v1.36.8", "name:x-kube-v1.36.8"),
    "nutanixImages.os": E("plan9", "is not a system"),
    "url": E("https://canary.invalid/a.img", "url:https://canary", {"image": None}),
    "checksum": E(SHA256, f"checksum:{SHA256}", {"image": None, "url": "https://images.invalid/a.img"}),
    "build.steps.run": E("canary", "commands:canary", step(run="true")),
    "build.steps.script": E(SCRIPT, "action:script", step()),
    "build.steps.upload": E(SCRIPT, "action:upload", step(to="/a")),
    "build.steps.to": E("/canary", "to:/canary", step(upload=SCRIPT, to="/a")),
    "build.steps.nvidiaDriver": E(595, "branch:595", step(nvidiaDriver=580)),
    "build.steps.kernelModules": E("proprietary", "modules:proprietary", step(nvidiaDriver=580)),
    "dataDisks.sizeGib": E(77, f"diskSizeBytes:{77 * 2**30}", {"dataDisks": [{"sizeGib": 9}]}),
    "nutanixVms.allow": E(
        ["unverified-tls", "overrides"], r"warning: \S+ this changes", {"overrides": {"numSockets": 7}}
    ),
    "nutanixVms.overrides": E({"description": "canary"}, "description:canary"),
    "build.userData": E("#!canary", "user_data:#!canary"),
    "build.timeoutSeconds": E(777, "timeout_seconds:777"),
    "build.keepSourceImage": E(True, "keep_source_image:true"),
    "build.ssh.credentials": E("other", "canary-password"),
    "build.ssh.port": E(777, "port:777"),
    "build.ssh.timeoutSeconds": E(777, "timeout_seconds:777"),
}
