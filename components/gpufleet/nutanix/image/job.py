"""What a build is asked to do, and its form as JSON. That form is stored in users' state, so its keys stay."""

from dataclasses import dataclass

from gpufleet.nutanix.image.plan import Build
from gpufleet.nutanix.machine import GpuRequest, Machine
from gpufleet.values.trees import Json


@dataclass(frozen=True)
class BuildJob:
    retain: bool
    url: str | None
    checksum: str | None
    build: Build | None
    """None for an import. Its machine names an image itself, and refers to no other entry."""

    def to_json(self, builder: str) -> Json:
        """`builder` is the name of the VM, which depends on the stack that is being run."""
        source = {"builder": builder, "retain": self.retain, "url": self.url, "checksum": self.checksum}
        if not self.build:
            return source
        machine = self.build.machine
        stored = {**vars(machine), "subnets": list(machine.subnets), "gpu": machine.gpu and vars(machine.gpu)}
        # These keys are stored only where they are used.
        unused = [key for key in ("project", "categories") if stored[key] in (None, {})]
        return {**source, **vars(self.build), "machine": {key: stored[key] for key in stored if key not in unused}}

    @classmethod
    def from_json(cls, stored: Json) -> tuple["BuildJob", str]:
        """The job and its builder's name."""
        if "machine" not in stored:
            return cls(stored["retain"], stored["url"], stored["checksum"], None), stored["builder"]
        gpu = stored["machine"]["gpu"]
        machine = Machine(**stored["machine"] | {"gpu": gpu and GpuRequest(**gpu)})
        build = Build(
            machine,
            stored["steps"],
            stored["user_data"],
            stored["ssh"],
            stored["timeout_seconds"],
            stored["keep_source_image"],
        )
        return cls(stored["retain"], stored["url"], stored["checksum"], build), stored["builder"]
