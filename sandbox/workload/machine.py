"""A simulated VM as its own software sees it."""

import re
from dataclasses import dataclass
from functools import cached_property

from sandbox.compute import hardware
from sandbox.compute.project import Document
from sandbox.compute.user_data import UserData


@dataclass(frozen=True)
class Machine:
    project: str
    vm: Document
    user_data: UserData

    @property
    def name(self) -> str:
        return str(self.user_data.registration["name"])

    @property
    def zone(self) -> str:
        return hardware.last_part(self.vm["zone"])

    @property
    def machine_type(self) -> str:
        return hardware.last_part(self.vm["machineType"])

    @property
    def provider_id(self) -> str:
        return f"gce://{self.project}/{self.zone}/{self.vm['name']}"

    @property
    def gpus(self) -> tuple[str, int] | None:
        return hardware.gpus_of(self.vm)

    @property
    def is_running(self) -> bool:
        return bool(self.vm["status"] == "RUNNING")

    @cached_property
    def image(self) -> str:
        """A simulated image has no content, so it holds what its name says."""
        boot = next(disk for disk in self.vm["disks"] if disk.get("boot"))
        return hardware.last_part(boot["initializeParams"]["sourceImage"])

    @property
    def os_release(self) -> tuple[str, str]:
        """ID and VERSION_ID."""
        if ubuntu := re.search(r"ubuntu-(\d\d)(\d\d)", self.image):
            return "ubuntu", f"{ubuntu[1]}.{ubuntu[2]}"
        if other := re.search(r"(rocky|debian)-(\d+)", self.image):
            return other[1], other[2]
        return "ubuntu", "24.04"

    @property
    def has_driver(self) -> bool:
        return "nvidia" in self.image
