"""One simulated project: its resources as JSON documents by path, and the rules for adding and removing them."""

import itertools
import json
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from sandbox.compute import hardware
from sandbox.processes import LOOPBACK

Document = dict[str, Any]
LINK_BASE = "https://www.googleapis.com/compute/v1/"
_QUOTA_NAMES = {"nvidia-l4": "L4", "nvidia-tesla-t4": "T4", "nvidia-tesla-v100": "V100", "nvidia-tesla-a100": "A100"}
_CPU_QUOTAS = {"CPUS": "n1-|e2-", "N2_CPUS": "n2-", "A2_CPUS": "a2-"}
_DISK_QUOTAS = {"DISKS_TOTAL_GB": "pd-standard", "SSD_TOTAL_GB": "pd-ssd|pd-balanced"}
_PUBLIC_IMAGE_PROJECTS = ("ubuntu-os-cloud", "ubuntu-os-accelerator-images")
# Every simulated project has any image whose name starts so, as if image-builder had made it there.
_OWN_IMAGES = "capi-"
_AUTOMATIC_RANGE = "10.128.0.0/20"
_ids = itertools.count(1000)


class RefusedError(Exception):
    def __init__(self, status: int, reason: str, message: str, *, later: bool = False) -> None:
        """`later` is for failures that Google reports through the operation, not the request."""
        super().__init__(message)
        self.status, self.reason, self.later = status, reason, later


@dataclass
class Project:
    name: str
    documents: dict[str, Document] = field(default_factory=dict)
    requests: list[Document] = field(default_factory=list)
    """Every change that was asked for, and whether it was made."""
    stock: dict[str, int] = field(default_factory=dict)
    """How many of a GPU there are in all. Unlimited if absent."""
    quota: dict[str, int] = field(default_factory=dict)
    forbidden: list[str] = field(default_factory=list)
    """Collections that the caller has no permission on."""
    permissions: list[str] | None = None
    """All that the caller may do. Default: everything."""
    denied: list[str] = field(default_factory=list)
    """Each permission for the lack of which a request was refused."""
    access: dict[str, Document] = field(default_factory=dict)
    """Accounts, keys, roles and IAM policies, by path."""
    disabled_apis: list[str] = field(default_factory=list)
    enforced_constraints: list[str] = field(default_factory=list)
    """The policies of its organisation."""
    unbooted: list[str] = field(default_factory=list)
    """The starts of the names of VMs that get no simulated kubelet."""
    days_ahead: float = 0
    """How far its clock has been put forward."""
    ended: dict[str, datetime] = field(default_factory=dict)
    """When each resize request ended."""

    @property
    def now(self) -> datetime:
        return datetime.now(UTC) + timedelta(days=self.days_ahead)

    @property
    def vms(self) -> list[Document]:
        return [document for path, document in self.documents.items() if "/instances/" in path]

    def link(self, path: str) -> str:
        return f"{LINK_BASE}projects/{self.name}/{path}".rstrip("/")

    def get(self, path: str) -> Document:
        collection, _, name = path.rpartition("/")
        # Google takes a resource's numeric id in place of its name.
        by_id = (each for each in self.listing(collection) if each["id"] == name) if name.isdigit() else iter(())
        if document := self.documents.get(path) or self._built_in(path) or next(by_id, None):
            return document
        raise RefusedError(404, "notFound", f"The resource 'projects/{self.name}/{path}' was not found")

    def listing(self, collection: str) -> list[Document]:
        if collection == "zones":
            return [self.get(f"zones/{zone}") for zone in hardware.ZONES]
        return [document for path, document in self.documents.items() if path.rpartition("/")[0] == collection]

    def insert(self, collection: str, body: Document) -> Document:
        path = f"{collection}/{body['name']}"
        if not re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", body["name"]):
            raise RefusedError(400, "invalid", f"Invalid value for field 'resource.name': '{body['name']}'.")
        if path in self.documents:
            raise RefusedError(409, "alreadyExists", f"The resource 'projects/{self.name}/{path}' already exists")
        scope, place, *_ = path.split("/")
        located = {scope.removesuffix("s"): self.link(f"{scope}/{place}")} if scope != "global" else {}
        filled = self._filled_in(hardware.last_part(collection), place, body)
        added = {**located, **filled, "id": str(next(_ids)), "selfLink": self.link(path)}
        added["creationTimestamp"] = self.now.isoformat(timespec="milliseconds")
        self.documents[path] = {key: value for key, value in _without_nulls(body).items() if value != {}} | added
        if collection.endswith("/resizeRequests"):
            self.grow_group(path, body["resizeBy"])
        return self.documents[path]

    def grow_group(self, request: str, count: int) -> None:
        """Changes the target size of the group that a resize request, given by its path, belongs to."""
        group = self.get(request.partition("/resizeRequests/")[0])
        group["targetSize"] = group.get("targetSize", 0) + count

    def delete(self, path: str) -> Document:
        document = self.get(path)
        for other_path, other in self.documents.items():
            is_part = other_path.startswith(f"{path}/") or "/instances/" in path
            if other is not document and not is_part and f'{path}"' in json.dumps(other):
                message = f"The resource '{path}' is already being used by '{other_path}'"
                raise RefusedError(400, "resourceInUseByAnotherResource", message)
        for gone in [known for known in self.documents if known == path or known.startswith(f"{path}/")]:
            del self.documents[gone]
        if "/instances/" in path:
            document["status"] = "TERMINATED"
        return document

    def _filled_in(self, kind: str, place: str, body: Document) -> Document:
        """Checks a new resource, and returns the fields that Google would add to it."""
        if kind == "addresses":
            return {"address": LOOPBACK}
        if kind == "instances":
            _refuse_if(hardware.instance_fault(body, place))
            self._take_gpus(body, place)
            nics = [{**nic, "networkIP": LOOPBACK} for nic in body["networkInterfaces"]]
            for nic in (each for each in nics if each.get("accessConfigs")):
                nic["accessConfigs"] = [{**access, "natIP": LOOPBACK} for access in nic["accessConfigs"]]
            return {"status": "RUNNING", "networkInterfaces": nics}
        if kind == "instanceTemplates":
            _refuse_if(hardware.template_fault(body["properties"]))
        if kind == "instanceGroupManagers":
            template = self.get(body["versions"][0]["instanceTemplate"].partition(f"projects/{self.name}/")[2])
            zones = [hardware.last_part(each["zone"]) for each in body.get("distributionPolicy", {}).get("zones", [])]
            _refuse_if(hardware.group_fault(template["properties"], zones or [place]))
            status = {"isStable": True, "versionTarget": {"isReached": True}, "stateful": {"perInstanceConfigs": {}}}
            return {"status": status, "listManagedInstancesResults": "PAGELESS"}
        return {"state": "ACCEPTED"} if kind == "resizeRequests" else {}

    def _take_gpus(self, vm: Document, zone: str) -> None:
        if not (wanted := hardware.gpus_of(vm)):
            return
        gpu, count = wanted
        total = self._gpus_in_use(gpu) + count
        metric = f"NVIDIA_{_QUOTA_NAMES.get(gpu)}_GPUS"
        if total > self.quota.get(metric, total):
            message = f"Quota '{metric}' exceeded.  Limit: {self.quota[metric]:.1f} in region {hardware.REGION}."
            raise RefusedError(403, "QUOTA_EXCEEDED", message, later=True)
        if total > self.stock.get(gpu, total):
            message = (
                f"The zone 'projects/{self.name}/zones/{zone}' does not have enough resources available to fulfill "
                "the request.  Try a different zone, or try again later."
            )
            raise RefusedError(503, "ZONE_RESOURCE_POOL_EXHAUSTED", message, later=True)

    def _gpus_in_use(self, gpu: str | None = None) -> int:
        held = filter(None, (hardware.gpus_of(vm) for vm in self.vms if vm["status"] == "RUNNING"))
        return sum(count for name, count in held if gpu in (name, None))

    def _cpus_in_use(self, series: str) -> int:
        names = (hardware.last_part(vm["machineType"]) for vm in self.vms if vm["status"] == "RUNNING")
        return sum(hardware.MACHINE_TYPES[name].vcpus for name in names if re.match(series, name))

    def _disk_in_use(self, kinds: str) -> int:
        disks = (disk.get("initializeParams", {}) for vm in self.vms for disk in vm["disks"])
        return sum(int(disk.get("diskSizeGb", 10)) for disk in disks if re.search(kinds, disk.get("diskType", "")))

    def _built_in(self, path: str) -> Document | None:
        """What a project has without anyone creating it."""
        found: Document | None = None
        match path.split("/"):
            case [""]:
                everywhere = {"GPUS_ALL_REGIONS": self._gpus_in_use(), "CPUS_ALL_REGIONS": self._cpus_in_use("")}
                found = {"quotas": [self._quota(*each) for each in everywhere.items()]}
            case ["regions", hardware.REGION]:
                quotas = [
                    self._quota(f"NVIDIA_{name}_GPUS", self._gpus_in_use(gpu)) for gpu, name in _QUOTA_NAMES.items()
                ]
                spot = [self._quota(f"PREEMPTIBLE_NVIDIA_{name}_GPUS", 0, default=0) for name in _QUOTA_NAMES.values()]
                cpus = [self._quota(metric, self._cpus_in_use(series)) for metric, series in _CPU_QUOTAS.items()]
                disks = [self._quota(metric, self._disk_in_use(kinds), 10**6) for metric, kinds in _DISK_QUOTAS.items()]
                found = {"quotas": [*quotas, *spot, *cpus, *disks, self._quota("PREEMPTIBLE_CPUS", 0, default=0)]}
            case ["zones", zone] if zone in hardware.ZONES:
                found = {"region": self.link(f"regions/{hardware.REGION}")}
            case ["zones", zone, "machineTypes", name] if hardware.sold_in(name, zone):
                found = {"guestCpus": hardware.MACHINE_TYPES[name].vcpus}
            case ["zones", zone, "acceleratorTypes", name] if zone in hardware.ZONES and name in hardware.ATTACHABLE:
                found = {"maximumCardsPerInstance": max(hardware.ATTACHABLE[name])}
            case ["regions", _, "subnetworks", name] if self.documents.get(f"global/networks/{name}", {}).get(
                "autoCreateSubnetworks"
            ):
                found = {"network": self.link(f"global/networks/{name}"), "ipCidrRange": _AUTOMATIC_RANGE}
            case ["global", "images", "family", _] if self.name in _PUBLIC_IMAGE_PROJECTS:
                found = {"diskSizeGb": "10"}
            case ["global", "images", name] if name.startswith(_OWN_IMAGES):
                found = {"diskSizeGb": "20"}
        return found if found is None else {"name": hardware.last_part(path), "selfLink": self.link(path), **found}

    def _quota(self, metric: str, usage: int, default: int = 1000) -> Document:
        return {"metric": metric, "limit": float(self.quota.get(metric, default)), "usage": float(usage)}


def _without_nulls(value: Any) -> Any:
    """Google's clients send null to clear a field, and never get one back."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value if item is not None] if isinstance(value, list) else value


def _refuse_if(fault: str | None) -> None:
    if fault:
        raise RefusedError(400, "invalid", fault)
