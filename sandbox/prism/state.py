"""A Prism Central's VMs and images, and the changes that its tasks make to them."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from sandbox.prism.hardware import A40, Document, Element, Profile, new_id
from sandbox.processes import LOOPBACK

_VM = "vmm.v4.ahv.config"
_ADDRESS = {
    "$objectType": f"{_VM}.VirtualEthernetNicNetworkInfo",
    "ipv4Info": {"learnedIpAddresses": [{"value": LOOPBACK}]},
}


class TaskError(Exception):
    """Fails a task, with this message."""

    def __init__(self, message: str, code: str = "VMM-10000") -> None:
        super().__init__(message)
        self.code = code


class Guest(Protocol):
    def boot(self, user_data: str, *, has_gpu: bool) -> None: ...
    def halt(self) -> None: ...
    def disk(self) -> dict[str, bytes]: ...


@dataclass
class State:
    elements: list[Element]
    guest: Guest | None = None
    """What runs in a VM that is given cloud-init data."""
    subnets: list[Document] = field(default_factory=list)
    storage_containers: list[Document] = field(default_factory=list)
    categories: list[Document] = field(default_factory=list)
    projects: dict[str, str] = field(default_factory=dict)
    """Each one's UUID, by its name."""
    vms: dict[str, Document] = field(default_factory=dict)
    images: dict[str, Document] = field(default_factory=dict)
    captured: dict[str, dict[str, bytes]] = field(default_factory=dict)
    """The files in each image that was made from a disk, by its name."""

    def add_subnet(self, name: str, element: Element, prefix: str) -> None:
        """A managed subnet: its range is under `ipConfig`, and it has no `ipPrefix`."""
        address, _, length = prefix.partition("/")
        config = [{"ipv4": {"ipSubnet": {"ip": {"value": address}, "prefixLength": int(length)}}}]
        subnet = {"extId": new_id(), "name": name, "clusterReference": element.id, "ipConfig": config}
        self.subnets.append({"$objectType": "networking.v4.config.Subnet", **subnet})

    def add_storage_container(self, name: str, element: Element) -> None:
        container = {"containerExtId": new_id(), "name": name, "clusterExtId": element.id}
        self.storage_containers.append({"$objectType": "clustermgmt.v4.config.StorageContainer", **container})

    def add_category(self, key: str, value: str) -> str:
        category = {"$objectType": "prism.v4.config.Category", "extId": new_id(), "key": key, "value": value}
        self.categories.append(category)
        return category["extId"]

    def add_image(self, name: str, size_gib: int = 10) -> str:
        image = {"extId": new_id(), "name": name, "type": "DISK_IMAGE", "sizeBytes": size_gib * 2**30}
        self.images[str(image["extId"])] = {"$objectType": "vmm.v4.content.Image", **image}
        return str(image["extId"])

    def run_vm(self, name: str, cards: int = 0, profile: Profile = A40) -> str:
        """Someone's running VM on the first Prism Element."""
        mode = "PASSTHROUGH_COMPUTE" if profile is A40 else "VIRTUAL"
        gpus = [{"deviceId": profile.device_id, "mode": mode, "vendor": "NVIDIA"} for _ in range(cards)]
        vm_id = self.create_vm({"name": name, "cluster": {"extId": self.elements[0].id}, "gpus": gpus})
        self.power_on(vm_id)
        return vm_id

    def create_vm(self, body: Document) -> str:
        self._element_of(body)
        for disk in body.get("disks", []):
            if source := disk["backingInfo"].get("dataSource"):
                _require(source["reference"]["imageExtId"], list(self.images), "image")
            disk["extId"] = new_id()
        for nic in body.get("nics", []):
            _require(nic["nicNetworkInfo"]["subnet"]["extId"], [subnet["extId"] for subnet in self.subnets], "subnet")
        for category in body.get("categories", []):
            _require(category["extId"], [each["extId"] for each in self.categories], "category")
        if "project" in body:
            _require(body["project"]["extId"], list(self.projects.values()), "project")
        vm_id = new_id()
        self.vms[vm_id] = {**body, "$objectType": f"{_VM}.Vm", "extId": vm_id, "powerState": "OFF"}
        return vm_id

    def power_on(self, vm_id: str) -> str:
        vm = self.vms[vm_id]
        if not self._element_of(vm).power_on(vm):
            raise TaskError("No host has enough available GPU resources to power on the VM.")
        if self.guest and "guestCustomization" in vm:
            user_data = base64.b64decode(vm["guestCustomization"]["config"]["cloudInitScript"]["value"]).decode()
            self.guest.boot(user_data, has_gpu=bool(vm.get("gpus")))
            vm["nics"][0]["nicNetworkInfo"].update(_ADDRESS)
        return vm_id

    def power_off(self, vm_id: str) -> str:
        vm = self.vms[vm_id]
        self._element_of(vm).power_off(vm)
        if self.guest and "guestCustomization" in vm:
            self.guest.halt()
        return vm_id

    def delete_vm(self, vm_id: str) -> str:
        del self.vms[self.power_off(vm_id)]
        return vm_id

    def create_image(self, body: Document) -> str:
        if disk_id := body["source"].get("extId"):
            owners = [vm for vm in self.vms.values() if any(disk["extId"] == disk_id for disk in vm.get("disks", []))]
            if not owners or owners[0]["powerState"] != "OFF" or body["source"].get("vmExtId") != owners[0]["extId"]:
                raise TaskError("The disk was not found on a VM that is powered off.")
            self.captured[body["name"]] = self.guest.disk() if self.guest else {}
        return self.add_image(body["name"])

    def delete_image(self, image_id: str) -> str:
        del self.images[image_id]
        return image_id

    def action(self, name: str) -> Callable[[str], str]:
        return {"power-on": self.power_on, "power-off": self.power_off, "shutdown": self.power_off}[name]

    def _element_of(self, vm: Document) -> Element:
        by_id = {element.id: element for element in self.elements}
        _require(vm["cluster"]["extId"], list(by_id), "cluster")
        return by_id[vm["cluster"]["extId"]]


def _require(ext_id: str, known: Sequence[str], kind: str) -> None:
    if ext_id not in known:
        raise TaskError(f"The {kind} with the UUID {ext_id} was not found.")
