"""The changes that a build makes in Prism. Each is a task, which is awaited."""

import base64
import importlib
import itertools
import re
from collections.abc import Callable
from typing import Any

from gpufleet.checks.cloud_errors import CloudError
from gpufleet.nutanix.args import BootType
from gpufleet.nutanix.image.deadline import Deadline
from gpufleet.nutanix.machine import GIB, Machine
from gpufleet.nutanix.placement import Placement
from gpufleet.nutanix.prism.client import Prism, StaleError, TransientError

_ENDED = ("SUCCEEDED", "FAILED", "CANCELED")
# The marks of a task whose VM changed while it was queued, and as many tries as Nutanix's own provider makes.
_STALE = re.compile("VM_ETAG_MISMATCH|VMM-30303")
_MOST_STALE_ATTEMPTS = 10


class Operations:
    def __init__(self, prism: Prism, deadline: Deadline) -> None:
        self.deadline = deadline
        self._prism = prism
        self._vmm = prism.package("vmm")
        self._vms = prism.api("vmm", "VmApi")
        self._images = prism.api("vmm", "ImagesApi")
        self._unfinished_task: str | None = None

    def import_image(self, name: str, url: str, checksum: str | None) -> str:
        kind = self._vmm.ImageSha256Checksum if len(checksum or "") == 64 else self._vmm.ImageSha1Checksum
        expected = kind(hex_digest=checksum) if checksum else None
        return self._create_image("importing an image", name, self._vmm.UrlSource(url=url), expected)

    def capture(self, vm_id: str, name: str) -> str:
        disk = next(
            disk
            for disk in self.vm(vm_id).disks
            if (disk.disk_address.bus_type, disk.disk_address.index) == ("SCSI", 0)
        )
        source = self._vmm.VmDiskSource(ext_id=disk.ext_id, vm_ext_id=vm_id)
        return self._create_image("capturing the disk", name, source, None)

    def delete_image(self, image_id: str) -> None:
        if self._prism.images(image_id):
            self._run("deleting an image", self._images.delete_image_by_id, image_id)

    def create_vm(self, name: str, machine: Machine, placement: Placement, user_data: str) -> str:
        task = self._run("creating the builder", self._vms.create_vm, _vm_model(name, machine, placement, user_data))
        return _affected(task, "vm")

    def vm(self, vm_id: str) -> Any:
        return self._read("reading the builder", self._vms.get_vm_by_id, vm_id).data

    def power_on(self, vm_id: str) -> None:
        self._change_vm("powering the builder on", self._vms.power_on_vm, vm_id)

    def shut_down(self, vm_id: str) -> None:
        doing = "shutting the builder down"
        self._change_vm(doing, self._vms.shutdown_vm, vm_id)
        # The task only presses the power button.
        self.deadline.until(doing, lambda: self.vm(vm_id).power_state == "OFF" or None)

    def address(self, vm_id: str) -> str | None:
        for nic in self.vm(vm_id).nics or []:
            info = nic.nic_network_info or nic.network_info
            learned = info.ipv4_info.learned_ip_addresses if info.ipv4_info else None
            for address in [*(learned or []), info.ipv4_config and info.ipv4_config.ip_address]:
                if address and not address.value.startswith("169.254."):
                    return str(address.value)
        return None

    def finish_last_task(self) -> None:
        """A task that we stopped waiting for may still create the builder, or keep it busy."""
        if self._unfinished_task:
            self._await("waiting for the last task", self._unfinished_task)

    def delete_vms_named(self, name: str) -> int:
        """Deletes by name and not by id, since a VM can exist though the call that made it never returned."""
        vms = self._prism.vms(name)
        for vm in vms:
            self._change_vm("deleting the builder", self._vms.delete_vm_by_id, vm.ext_id)
        return len(vms)

    def _create_image(self, doing: str, name: str, source: Any, checksum: Any) -> str:
        image = self._vmm.Image(name=name, type="DISK_IMAGE", source=source, checksum=checksum)
        return _affected(self._run(doing, self._images.create_image, image), "image")

    def _change_vm(self, doing: str, method: Callable[..., Any], vm_id: str) -> None:
        """Prism changes a VM by itself, above all just after its creation, so an ETag can be stale within moments."""
        attempts = itertools.count(1)

        def attempt() -> Any:
            etag = self._vmm.ApiClient.get_etag(self._read(doing, self._vms.get_vm_by_id, vm_id))
            try:
                return self._run(doing, method, vm_id, if_match=etag)
            except StaleError:
                if next(attempts) == _MOST_STALE_ATTEMPTS:
                    raise
                return None

        self.deadline.until(doing, attempt)

    def _run(self, doing: str, method: Callable[..., Any], *args: Any, **headers: str) -> Any:
        self.deadline.check(doing)
        task_id = self._prism.call(method, *args, **headers).data.ext_id
        self._unfinished_task = task_id
        task = self._await(doing, task_id)
        if task.status != "SUCCEEDED":
            reasons = [error.message for error in task.error_messages or []] or [task.legacy_error_message]
            kind = StaleError if _STALE.search(f"{task.error_messages} {task.legacy_error_message}") else CloudError
            raise kind(f"Prism failed while {doing}: {'; '.join(filter(None, reasons)) or task.status}")
        return task

    def _await(self, doing: str, task_id: str) -> Any:
        def ended() -> Any:
            task = self._read(doing, self._prism.api("prism", "TasksApi").get_task_by_id, task_id).data
            return task if task.status in _ENDED else None

        task = self.deadline.until(doing, ended)
        self._unfinished_task = None
        return task

    def _read(self, doing: str, method: Callable[..., Any], entity_id: str) -> Any:
        """Retries a read, so that an hour's build survives a short outage of Prism."""

        def attempt() -> Any:
            try:
                return self._prism.call(method, entity_id)
            except TransientError:
                return None

        return self.deadline.until(doing, attempt)


def _affected(task: Any, kind: str) -> str:
    for entity in task.entities_affected or []:
        if entity.rel.endswith(f":{kind}"):
            return str(entity.ext_id)
    raise CloudError(f"Prism's task did not say which {kind} it made")


def _vm_model(name: str, machine: Machine, placement: Placement, user_data: str) -> Any:
    def model(kind: str, /, **fields: Any) -> Any:
        # The package's top level renames the classes whose names it has twice.
        return getattr(importlib.import_module(f"ntnx_vmm_py_client.models.vmm.v4.ahv.config.{kind}"), kind)(**fields)

    def nic(subnet: str) -> Any:
        network = model("VirtualEthernetNicNetworkInfo", subnet=model("SubnetReference", ext_id=subnet))
        return model("Nic", nic_network_info=network)

    source = model("DataSource", reference=model("ImageReference", image_ext_id=placement.image))
    disk = model(
        "Disk",
        disk_address=model("DiskAddress", bus_type="SCSI", index=0),
        backing_info=model("VmDisk", disk_size_bytes=machine.disk_gib * GIB, data_source=source),
    )
    script = model("Userdata", value=base64.b64encode(user_data.encode()).decode())
    return model(
        "Vm",
        name=name,
        description="Builds an image for gpufleet. Safe to delete.",
        cluster=model("ClusterReference", ext_id=placement.element),
        project=model("ProjectReference", ext_id=placement.project) if placement.project else None,
        categories=[model("CategoryReference", ext_id=each) for each in placement.categories] or None,
        num_sockets=machine.vcpu_sockets,
        num_cores_per_socket=machine.vcpus_per_socket,
        memory_size_bytes=machine.memory_gib * GIB,
        boot_config=model("UefiBoot" if machine.boot_type == BootType.UEFI else "LegacyBoot"),
        disks=[disk],
        nics=[nic(subnet) for subnet in placement.subnets],
        gpus=[model("Gpu", **gpu) for gpu in placement.gpus] or None,
        guest_customization=model("GuestCustomizationParams", config=model("CloudInit", cloud_init_script=script)),
    )
