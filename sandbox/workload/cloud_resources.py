"""Makes and deletes what workloads ask the cloud for, as Google's cloud controller and its disk driver do.

The names and the finalizers are those of kubernetes/cloud-provider-gcp and of kubernetes-csi/external-provisioner.
"""

import threading
from collections.abc import Mapping, Sequence

from sandbox.apiserver import Api
from sandbox.compute import hardware
from sandbox.compute.project import Document, Project
from sandbox.workload import cloud_controller
from sandbox.workload.pods import container_of, is_running, runs

COLLECTIONS = ("services", "persistentvolumeclaims", "persistentvolumes")
_BALANCER_FINALIZER = "service.kubernetes.io/load-balancer-cleanup"
_DRIVER = "pd.csi.storage.gke.io"
_VOLUMES = "/api/v1/persistentvolumes"


class CloudResources:
    """`lock` guards the project, and `network` is the link of the cluster's own."""

    def __init__(self, api: Api, project: Project, lock: threading.Lock, network: str) -> None:
        self._api, self._project, self._lock, self._network = api, project, lock, network

    def sync(self, objects: Mapping[str, Sequence[Document]], pods: Sequence[Document]) -> None:
        """Makes one pass over `COLLECTIONS`. Each controller acts only while its Pod runs."""
        running = list(filter(is_running, pods))
        if any(runs(pod, cloud_controller.FLAG) for pod in running):
            for service in objects["services"]:
                self._sync_service(service)
        if any(container_of(pod, "csi-provisioner") for pod in running):
            for claim in objects["persistentvolumeclaims"]:
                self._provision(claim)
            for volume in objects["persistentvolumes"]:
                self._reclaim(volume)

    def _sync_service(self, service: Document) -> None:
        metadata = service["metadata"]
        path = f"/api/v1/namespaces/{metadata['namespace']}/services/{metadata['name']}"
        name = f"a{metadata['uid'].replace('-', '')}"[:32]
        rule, firewall = f"regions/{hardware.REGION}/forwardingRules/{name}", f"global/firewalls/k8s-fw-{name}"
        is_wanted = service["spec"].get("type") == "LoadBalancer" and "deletionTimestamp" not in metadata
        is_made = _BALANCER_FINALIZER in metadata.get("finalizers", [])
        if is_wanted and not is_made:
            self._api.patch(path, {"metadata": {"finalizers": [_BALANCER_FINALIZER]}})
            self._make(rule, {})
            self._make(firewall, {"network": self._network})
        elif is_made and not is_wanted:
            self._remove(rule)
            self._remove(firewall)
            self._api.patch(path, {"metadata": {"finalizers": None}})

    def _provision(self, claim: Document) -> None:
        metadata, spec = claim["metadata"], claim["spec"]
        node = metadata.get("annotations", {}).get("volume.kubernetes.io/selected-node")
        if not node or "volumeName" in spec or "deletionTimestamp" in metadata:
            return
        zone = self._api.get(f"/api/v1/nodes/{node}")["metadata"]["labels"]["topology.kubernetes.io/zone"]
        name = f"pvc-{metadata['uid']}"
        self._make(disk := f"zones/{zone}/disks/{name}", {})
        storage_class = self._api.get(f"/apis/storage.k8s.io/v1/storageclasses/{spec['storageClassName']}")
        volume = {
            "accessModes": spec["accessModes"],
            "capacity": spec["resources"]["requests"],
            "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
            "csi": {"driver": _DRIVER, "volumeHandle": f"projects/{self._project.name}/{disk}"},
            "persistentVolumeReclaimPolicy": storage_class["reclaimPolicy"],
            "storageClassName": spec["storageClassName"],
        }
        annotations = {"pv.kubernetes.io/provisioned-by": _DRIVER}
        self._api.create(_VOLUMES, {"metadata": {"name": name, "annotations": annotations}, "spec": volume})

    def _reclaim(self, volume: Document) -> None:
        if volume["status"]["phase"] == "Released" and volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete":
            self._remove(volume["spec"]["csi"]["volumeHandle"].removeprefix(f"projects/{self._project.name}/"))
            self._api.request("DELETE", f"{_VOLUMES}/{volume['metadata']['name']}")

    def _make(self, path: str, body: Document) -> None:
        collection, _, name = path.rpartition("/")
        with self._lock:
            if path not in self._project.documents:
                self._project.insert(collection, {"name": name, **body})

    def _remove(self, path: str) -> None:
        with self._lock:
            if path in self._project.documents:
                self._project.delete(path)
