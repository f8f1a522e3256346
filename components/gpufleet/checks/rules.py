"""Every rule id, with its meaning and where `allow` lifts it. `docs/rules.md` is generated from this.

The ids are public: they appear in `--json` output, and in users' `allow` lists.
"""

from enum import Enum, StrEnum
from typing import Self


class Lifted(Enum):
    """The machines whose `allow` can turn a rule's error into a warning."""

    NOWHERE = "no"
    GCP_MACHINE = "on any Google Cloud machine"
    GCP_VMS = "on a template or a group"
    VMS = "on a template, a group or a Nutanix VM"
    NUTANIX_VM = "on a Nutanix VM"
    CLUSTER = "on a cluster"
    NODE = "on a cluster's machines"
    GCP_NODE = "on a Google Cloud cluster's machines"
    NUTANIX_NODE = "on a Nutanix cluster's machines"


class Rule(StrEnum):
    meaning: str
    lifted: Lifted

    def __new__(cls, rule_id: str, meaning: str = "", lifted: Lifted = Lifted.NOWHERE) -> Self:
        rule = str.__new__(cls, rule_id)
        rule._value_, rule.meaning, rule.lifted = rule_id, meaning, lifted
        return rule

    ACCESS = "access", "A `gcpAccess` entry is malformed, or does not grant what a cluster needs"
    ADOPT = "adopt", "`adopt` is malformed, or a live object differs from what the file would apply"
    ALLOW = "allow", "`allow` names a rule that cannot be lifted there"
    AUTOSCALER = "autoscaler", "A setting is for an autoscaler that does not run, or the autoscaler would hang"
    BUILD_STEP = "build-step", "A step of an image build is incomplete or ambiguous"
    BUDGET = "budget", "The stack at its maximum size is over `gpufleet:budget`, or something in it cannot be counted"
    CATEGORY = "category", "A category is malformed, or Prism Central has none such"
    CHART = "chart", "A chart of your own is misnamed, has no node to run on, or would fight with one of the add-ons"
    CHART_VALUES = "chart-values", "A chart value drops an item from one of our lists", Lifted.NODE
    CHART_VERSION = (
        "chart-version",
        "A chart is too old for the system, a MIG profile, MPS or a licence, or lacks its CRDs",
        Lifted.NODE,
    )
    CHECKSUM = "checksum", "An image's checksum is missing or malformed"
    CHOICE = "choice", "A value is not one of the key's choices"
    CIDR = "cidr", "An address range is malformed, too large, too small, or overlaps another"
    COLLISION = "collision", "Two entries would take the same object, cloud name or address"
    CLEAR_TEXT_LOGIN = "clear-text-login", "A login would cross the network unencrypted", Lifted.CLUSTER
    CLUSTER_CLASS = (
        "cluster-class",
        "On Nutanix, CAREN's ClusterClass has no way to carry this key",
        Lifted.NUTANIX_NODE,
    )
    CONTROL_PLANE = "control-plane", "The control plane's size or machine cannot run Kubernetes safely"
    CREDENTIALS = "credentials", "Credentials lack a key, or hold one that cannot be used"
    CUSTOM_SHAPE = "custom-shape", "A custom machine type breaks its series' limits", Lifted.GCP_MACHINE
    DISK_LOSS = "disk-loss", "An edit would erase a disk that it is not about"
    DISK_SIZE = "disk-size", "A disk is too small or too large"
    DISK_TYPE = "disk-type", "The machine cannot use this type of disk", Lifted.GCP_MACHINE
    DISRUPTION = "disruption", "An edit would take the network, the driver or a chart from running Pods", Lifted.CLUSTER
    DRIVER = "driver", "A driver setting is malformed, has no effect, or cannot run a card"
    DRIVER_IMAGE = "driver-image", "NVIDIA publishes no driver image for this system, branch or tag", Lifted.NODE
    DRIVER_KERNEL = "driver-kernel", "The driver is too old to build on the stock image's kernel", Lifted.NODE
    DRIVER_MIX = "driver-mix", "No one driver runs all the cards of the cluster"
    DRIFT = "drift", "A live object was edited by hand, or is no longer in the file"
    EGRESS = "egress", "The machines would have no route out of their network"
    ENCRYPTION = "encryption", "An edit would make the Secrets in etcd unreadable"
    ENDPOINT = "endpoint", "The control plane's address or port cannot work", Lifted.NUTANIX_NODE
    ENDPOINT_ACCESS = "endpoint-access", "The management cluster may not reach an internal endpoint", Lifted.GCP_NODE
    FAILURE_DOMAIN = "failure-domain", "A failure domain is unknown or unused, or a machine is placed in two ways"
    FILE = "file", "A local file cannot be read"
    FLAG = "flag", "A flag of the API server or the autoscaler is malformed, is ours, or cannot work"
    GPU = "gpu", "A Nutanix GPU is named in a way that Prism cannot match"
    GPU_CAPACITY = "gpu-capacity", "Prism has too few free cards"
    GPU_COUNT = "gpu-count", "The machine cannot have this many GPUs", Lifted.GCP_MACHINE
    GPU_DEPRECATED = "gpu-deprecated", "Google has announced the end of this GPU"
    GPU_HEALTH = "gpu-health", "The fatal Xids are malformed, or hold one that an application causes"
    GPU_MACHINE_MISMATCH = (
        "gpu-machine-mismatch",
        "The machine type does not come with this GPU, and cannot attach it",
        Lifted.GCP_MACHINE,
    )
    GPU_NAME = "gpu-name", "The Prism Element has no such card or vGPU profile"
    GPU_OFFER = "gpu-offer", "The nodes may not offer the GPUs that the pool asks for"
    GPU_RETIRED = "gpu-retired", "Google no longer sells this GPU", Lifted.GCP_MACHINE
    HEALTH_CHECK = "health-check", "A dead machine would never be replaced, or a healthy one would be"
    HOLD = "hold", "A held pool cannot take this edit"
    IMAGE = "image", "An image is malformed, missing, or does not suit the machine"
    IMAGE_VERSION = "image-version", "The image holds another Kubernetes version than the cluster", Lifted.GCP_MACHINE
    IMMUTABLE = "immutable", "An edit changes what a live cluster cannot change"
    KEPT_BACK = "kept-back", "Nodes lack a change of gpufleet's until they are replaced"
    KERNEL_MODULES = "kernel-modules", "The card does not run with this kind of kernel module", Lifted.NODE
    KMS_KEY = "kms-key", "A disk's encryption key is malformed, or is of another region"
    KUBELET = "kubelet", "A kubelet flag is malformed, is one of ours, or cannot be delivered"
    LABEL = "label", "A label is malformed, reserved, or cannot be delivered"
    LIMIT = "limit", "The input is larger than a stated limit"
    LINK = "link", "A Compute Engine name or link is malformed, or is of another region"
    LIVE_CHECK = "live-check", "A cloud or the management cluster could not be asked"
    LOAD_BALANCER = "load-balancer", "A range for load balancers is malformed, or holds an address that is in use"
    LOCAL_SSD = "local-ssd", "The machine cannot have these local SSDs", Lifted.GCP_MACHINE
    LOOKUP = "lookup", "A Nutanix VM's names could not be turned into ids"
    LOST_CLUSTER = "lost-cluster", "The stack or the cloud has a cluster that the management cluster lacks"
    MACHINE_SIZE = "machine-size", "A Nutanix machine's CPUs, memory or disk are out of range"
    MACHINE_TAKES_NO_GPU = "machine-takes-no-gpu", "The machine type takes no GPU", Lifted.GCP_MACHINE
    MAINTENANCE = "maintenance", "In the policy pack: a VM that cannot migrate live is set to"
    MANAGEMENT_CLUSTER = "management-cluster", "The stack has clusters, and does not name its management cluster"
    MANIFEST = "manifest", "A file of objects cannot be read, or Cluster API could not apply it"
    MAX_MEMORY = "max-memory", "The machine has more memory than its GPU count allows", Lifted.GCP_MACHINE
    MAX_VCPUS = "max-vcpus", "The machine has more vCPUs than its GPU count allows", Lifted.GCP_MACHINE
    METADATA = "metadata", "An instance metadata key or value is refused by Google, or is ours"
    MIG_PROFILE = "mig-profile", "The card has no such MIG profile, or its profiles are not known"
    MIG_RACE = "mig-race", "A waiting Pod can take a whole GPU before MIG is applied"
    MOUNT = "mount", "Local SSDs cannot be mounted at this path, or there are none"
    NAME = "name", "A name has characters that are not allowed"
    NAME_LENGTH = "name-length", "A name is too long for the names that are built on it"
    NETWORK = "network", "A network or subnet is missing, or does not suit the cluster"
    NFD = "nfd", "The cluster would run node-feature-discovery twice, or not at all"
    NIC = "nic", "The machine cannot have these network interfaces", Lifted.GCP_VMS
    NODE_MEMORY = "node-memory", "The node has too little memory to build the driver", Lifted.NODE
    NTP = "ntp", "A time server is malformed"
    OPEN_RANGE = "open-range", "A range that leaves `apiFrom` or `sshFrom` would stay open in the firewall"
    OS = "os", "The node's system is unknown, or is stated in two ways that disagree", Lifted.NODE
    OS_MIX = "os-mix", "GPU pools run different systems under one driver image", Lifted.NODE
    OUTPUT = "output", "A value that is needed at preview is a Pulumi Output"
    OVERRIDES = (
        "overrides",
        "An override is no input of the provider's resource, or undoes what gpufleet relies on",
        Lifted.VMS,
    )
    OWNERSHIP = "ownership", "A live object, or a name in the cloud, belongs to someone else"
    PACKAGES = "packages", "A source of packages is malformed, is for no node, or cannot be reached"
    PATCH = "patch", "A patch matches nothing, is malformed, or undoes what gpufleet relies on", Lifted.NODE
    PLACEMENT = "placement", "A placement or workload policy is missing, or does not suit the group", Lifted.GCP_VMS
    PLAIN_SECRET = "plain-secret", "A secret is stored in clear text"
    PRIORITY = "priority", "A pool's priority decides nothing, or the autoscaler would never fall back"
    POWER_CUT = "power-cut", "An edit would cut a running VM's power", Lifted.NUTANIX_VM
    PRISM_ELEMENT = "prism-element", "Prism Central has no such Prism Element"
    PROJECT = "project", "A project is malformed, does not exist, or is not the template's"
    PROTECTED = "protected", "An edit would delete a protected cluster, pool, group or VM"
    PROVISIONING = "provisioning", "The machine is not sold under this provisioning model", Lifted.GCP_MACHINE
    PROXY = "proxy", "A proxy setting is malformed, would do nothing, or does not reach the driver's build"
    QUOTA = "quota", "The project's quota of GPUs, CPUs or disks is too low"
    RANGE = "range", "A number is out of range"
    REFERENCE = "reference", "A name refers to no entry of the stack"
    REGION = "region", "A region is malformed or unknown"
    REGISTRY = "registry", "A registry is listed twice, lacks a login, or cannot be a mirror"
    RETAINED = "retained", "With `retainOnDelete`, what is removed keeps running, and billing"
    RENAME = "rename", "`renamedFrom` does not name the objects that the pool has"
    REQUIRED = "required", "A key that is needed is missing"
    RESERVATION = "reservation", "A reservation is missing, or does not match the machines"
    ROLLOUT = "rollout", "With these limits, machines cannot be replaced"
    SCALING = "scaling", "Sizes or bounds contradict each other"
    SCHEDULING = "scheduling", "A time limit or termination action does not suit the provisioning model"
    SECRET = "secret", "A `secure:` value or a private key is outside `gpufleet:credentials`"
    SECURE_BOOT = "secure-boot", "Secure Boot would refuse the driver"
    SERVICE_ACCOUNT = "service-account", "A service account's email is malformed"
    SHARED_ACCOUNT = "shared-account", "Workers share an account that can read the cluster's CA key"
    SHARED_LOGIN = "shared-login", "The login that deletes VMs would be copied into the cluster", Lifted.CLUSTER
    SHARED_NETWORK = (
        "shared-network",
        "An entry uses a network that a cluster made, and will delete",
        Lifted.GCP_MACHINE,
    )
    SHARING = "sharing", "GPU sharing is out of range, or nothing applies it"
    SHARING_CONFIG = "sharing-config", "A later edit would take the device plugin's config from running nodes"
    SHIELDED_VM = "shielded-vm", "Shielded VM options contradict each other"
    SSH_USER = "ssh-user", "A login's name or key is malformed, or nothing lets it in"
    STATEFUL = "stateful", "A group with stateful disks or addresses has a setting that Google refuses with them"
    STOCK_IMAGE = "stock-image", "A public image holds no kubeadm", Lifted.GCP_NODE
    STORAGE = "storage", "A pool cannot attach the default class of volume, or a destroy would leave volumes billing"
    STORAGE_CONTAINER = "storage-container", "A Prism Element lacks the storage container"
    SUBNET = "subnet", "The Prism Element has no such subnet"
    SUBNET_REGION = "subnet-region", "A subnet is named, and its region is unknown or not the group's", Lifted.GCP_VMS
    TAINT = "taint", "A taint is malformed, reserved or repeated"
    TLS = "tls", "A certificate bundle is unreadable, or would be ignored"
    TOOLKIT = "toolkit", "The container toolkit could stop containerd"
    TYPE = "type", "A value is of the wrong type"
    UNKNOWN_FLAG = "unknown-flag", "The program has no such flag or admission plugin", Lifted.NODE
    UNKNOWN_GPU = "unknown-gpu", "The catalog has no such GPU", Lifted.GCP_MACHINE
    UNKNOWN_KEY = "unknown-key", "A key is not known"
    UNKNOWN_MACHINE_TYPE = "unknown-machine-type", "The catalog has no such machine type", Lifted.GCP_MACHINE
    UNRELEASED_VERSION = "unreleased-version", "Kubernetes has no such patch release that we know of", Lifted.NODE
    UNREADABLE = "unreadable", "The file cannot be read as a stack file"
    UPGRADE = "upgrade", "The first run of a new release of gpufleet cannot go on, or an older release is running"
    UNVERIFIED_TLS = "unverified-tls", "A login would go to a server whose certificate nobody checks", Lifted.NUTANIX_VM
    URL = "url", "A URL or repository is malformed, or holds a login"
    USER_DATA = "user-data", "cloud-init would ignore this user data"
    VERSION = "version", "A version is malformed, unsupported, or cannot follow the present one"
    VGPU = "vgpu", "A vGPU lacks its mode, its driver or its licence"
    VGPU_PROFILE = "vgpu-profile", "The vGPU profile has no CUDA", Lifted.NODE
    VM_DRIVER = "vm-driver", "Neither the image nor Google's installer can give the VM a driver", Lifted.VMS
    VM_EDIT = "vm-edit", "An edit cannot be applied to a Nutanix VM that exists", Lifted.NUTANIX_VM
    YAML = "yaml", "YAML or Pulumi reads this differently from how it looks"
    ZONE = "zone", "A zone is malformed, is of another region, or lacks the hardware", Lifted.GCP_MACHINE
