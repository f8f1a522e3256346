"""The manifest of Google's persistent disk CSI driver, for which upstream publishes no chart.

It has no key. Only its controller calls Compute Engine, and that runs on the control plane, as that VM's account.
"""

from gpufleet.capi.proxy import env_list
from gpufleet.capi.rbac import rule
from gpufleet.capi.system_objects import ON_THE_CONTROL_PLANE, account_with_roles, daemon_set
from gpufleet.gcp.cluster.args import VolumeType
from gpufleet.gcp.cluster.plan import ClusterPlan
from gpufleet.gcp.cluster.storage import DISK_LABEL, Storage
from gpufleet.pins import pins
from gpufleet.values.trees import Json, pruned
from gpufleet.values.yaml_writer import to_yaml

_DRIVER = "pd.csi.storage.gke.io"
_CONTROLLER, _NODE = "disk-csi-controller", "disk-csi-node"
_STORAGE = "storage.k8s.io"
_SOCKET, _SOCKET_MOUNT = "/csi/csi.sock", {"name": "socket", "mountPath": "/csi"}
_KUBELET = "/var/lib/kubelet"
_PROGRAM = "cloud-provider-gcp/gcp-compute-persistent-disk-csi-driver"
# Creating and attaching a disk take longer than the sidecars wait by default.
_TIMEOUT = "--timeout=250s"
# The node's folders that the driver finds disks through, and those that it mounts them in.
_DEVICE_FOLDERS = ("/dev", "/etc/udev", "/lib/udev", "/run/udev", "/sys")
_MOUNT_FOLDERS = (f"{_KUBELET}/plugins/kubernetes.io/csi", f"{_KUBELET}/pods")


def disk_driver_manifest(plan: ClusterPlan, storage: Storage) -> str:
    images = {path: f"{storage.repository}/{path}:{tag}" for path, tag in pins().disk_driver_tags.items()}
    registration = {"attachRequired": True, "podInfoOnMount": False}
    return to_yaml(
        {"apiVersion": f"{_STORAGE}/v1", "kind": "CSIDriver", "metadata": {"name": _DRIVER}, "spec": registration},
        *_controller(plan, images),
        *_node_plugin(images),
        *(_storage_class(kind, is_default=kind is storage.default_type) for kind in VolumeType),
    )


def _storage_class(kind: VolumeType, *, is_default: bool) -> Json:
    """Every class is always there, since one that left the manifest would stay in the cluster, perhaps as a default."""
    annotations = {"storageclass.kubernetes.io/is-default-class": str(is_default).lower()}
    return {
        "apiVersion": f"{_STORAGE}/v1",
        "kind": "StorageClass",
        "metadata": {"name": kind.value, "annotations": annotations},
        "provisioner": _DRIVER,
        "parameters": {"type": kind.value},
        # A disk is zonal, so it is made only once its Pod has a node.
        "volumeBindingMode": "WaitForFirstConsumer",
        "allowVolumeExpansion": True,
    }


def _controller(plan: ClusterPlan, images: dict[str, str]) -> list[Json]:
    everywhere = [
        rule("", "persistentvolumes", "get list watch create update patch delete"),
        rule("", "persistentvolumeclaims", "get list watch update"),
        rule("", "persistentvolumeclaims/status", "update patch"),
        rule("", "nodes pods", "get list watch"),
        rule("", "events", "list watch create update patch"),
        rule(_STORAGE, "storageclasses csinodes volumeattributesclasses", "get list watch"),
        rule(_STORAGE, "volumeattachments", "get list watch update patch"),
        rule(_STORAGE, "volumeattachments/status", "patch"),
    ]
    leases = [rule("coordination.k8s.io", "leases", "get list watch create update delete")]
    sidecars = {
        "csi-provisioner": [
            _TIMEOUT,
            "--default-fstype=ext4",
            "--extra-create-metadata",
            "--controller-publish-readonly",
        ],
        "csi-attacher": [_TIMEOUT, "--default-fstype=ext4"],
        "csi-resizer": ["--handle-volume-inuse-error=false"],
    }
    driver = _driver(images, "--run-node-service=false", f"--extra-labels={DISK_LABEL}={plan.settings.name}")
    containers = [
        pruned(driver | {"env": env_list(plan.proxy)}),
        *(_sidecar(images, name, "--leader-election", *flags) for name, flags in sidecars.items()),
    ]
    pod = ON_THE_CONTROL_PLANE | {"containers": containers, "volumes": [{"name": "socket", "emptyDir": {}}]}
    return [
        *account_with_roles(_CONTROLLER, everywhere=everywhere, in_namespace=leases),
        daemon_set(_CONTROLLER, "system-cluster-critical", pod),
    ]


def _node_plugin(images: dict[str, str]) -> list[Json]:
    plugin = f"{_KUBELET}/plugins/{_DRIVER}"
    folders = {f"host-{index}": path for index, path in enumerate([*_DEVICE_FOLDERS, *_MOUNT_FOLDERS])}
    driver: Json = _driver(images, "--run-controller-service=false", "--node-name=$(NODE_NAME)") | {
        "env": [{"name": "NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
        "securityContext": {"privileged": True},
    }
    driver["volumeMounts"] += [
        {"name": name, "mountPath": path, "mountPropagation": "Bidirectional" if path in _MOUNT_FOLDERS else "None"}
        for name, path in folders.items()
    ]
    registrar = _sidecar(images, "csi-node-driver-registrar", f"--kubelet-registration-path={plugin}/csi.sock")
    registrar["volumeMounts"].append({"name": "registration", "mountPath": "/registration"})
    paths = folders | {"socket": plugin, "registration": f"{_KUBELET}/plugins_registry"}
    volumes = [{"name": name, "hostPath": {"path": path, "type": "DirectoryOrCreate"}} for name, path in paths.items()]
    return [
        *account_with_roles(_NODE, everywhere=[rule("", "nodes", "get list")]),
        daemon_set(_NODE, "system-node-critical", {"containers": [driver, registrar], "volumes": volumes}),
    ]


def _driver(images: dict[str, str], *flags: str) -> Json:
    return _container("driver", images[_PROGRAM], f"--endpoint=unix:{_SOCKET}", *flags)


def _sidecar(images: dict[str, str], name: str, *flags: str) -> Json:
    return _container(name, images[f"sig-storage/{name}"], f"--csi-address={_SOCKET}", *flags)


def _container(name: str, image: str, *flags: str) -> Json:
    return {"name": name, "image": image, "args": list(flags), "volumeMounts": [_SOCKET_MOUNT]}
