"""One image build, from source to capture. However it ends, the builder VM is removed."""

import contextlib
import threading
from collections.abc import Callable
from pathlib import Path

from gpufleet.inputs.extras import CloudError
from gpufleet.inputs.trees import Json
from gpufleet.nutanix.capacity import held_by
from gpufleet.nutanix.image.guest import Guest
from gpufleet.nutanix.image.operations import Operations
from gpufleet.nutanix.image.patience import Patience
from gpufleet.nutanix.image.steps import script_text
from gpufleet.nutanix.machine import GpuRequest, Machine
from gpufleet.nutanix.placement import find_placement
from gpufleet.nutanix.prism.client import Prism, TransientError
from gpufleet.nutanix.prism.lookup import Lookup

_SCRIPTS = Path(__file__).parent / "scripts"
_CLEAN_UP_SECONDS = 900
# Exit status 2 means that cloud-init finished, with warnings.
_AWAIT_CLOUD_INIT = b"cloud-init status --wait >/dev/null || [ $? = 2 ]\n"


class ImageBuild:
    def __init__(
        self, prism: Prism, name: str, job: Json, interrupted: threading.Event, log: Callable[[str], None]
    ) -> None:
        gpu = job["machine"]["gpu"]
        self._machine = Machine(**job["machine"] | {"gpu": gpu and GpuRequest(**gpu)})
        self._prism, self._name, self._job, self._log = prism, name, job, log
        self._source_name = f"{name}-source" if job["keep_source_image"] else f"{job['builder']}-source"
        self._patience = Patience(job["timeout_seconds"], interrupted)
        self._operations = Operations(prism, self._patience)

    def run(self) -> str:
        """The image's UUID."""
        self._remove_temporaries()
        if existing := self._prism.images(self._name):
            if not self._job["retain"]:
                raise CloudError(
                    f"{self._name} exists already, and `retain: false` would delete it from under whatever uses it; "
                    "remove that key, or delete the image in Prism"
                )
            self._log("this image exists already, so nothing is built")
            return str(existing[0].ext_id)
        self._check_gpu_is_free()
        try:
            image_id = self._build()
        except BaseException as failure:
            self._clean_up(f"{failure}. Then ")
            raise
        self._clean_up("the image is built, but ")
        return image_id

    def _build(self) -> str:
        machine, operations = self._machine, self._operations
        with contextlib.closing(Guest(self._job["ssh"], self._patience, self._log)) as guest:
            subnets = [str(subnet) for subnet in machine.subnets]
            element, source = str(machine.prism_element), self._source()
            placement = find_placement(Lookup(self._prism), element, subnets, source, machine.gpu)
            self._log(f"starting the builder {self._job['builder']}")
            user_data = guest.user_data(self._job["user_data"])
            vm_id = operations.create_vm(self._job["builder"], machine, placement, user_data)
            operations.power_on(vm_id)
            guest.connect(lambda: operations.address(vm_id))
            guest.run_script("cloud-init", _AWAIT_CLOUD_INIT)
            for number, step in enumerate(self._job["steps"], 1):
                doing = f"step {number} ({step.get('path', step['action'])})"
                self._log(doing)
                self._provision(guest, step, doing)
            fate = "delete" if guest.own_account else "lock"
            guest.run_script("cleaning the guest", (_SCRIPTS / "clean_guest.sh").read_bytes(), guest.username, fate)
        operations.shut_down(vm_id)
        self._log("capturing the disk")
        return operations.capture(vm_id, self._name)

    def _source(self) -> str:
        if not self._job["url"]:
            return str(self._machine.image)
        if kept := self._prism.images(self._source_name):
            return str(kept[0].ext_id)
        self._log("importing the source image")
        return self._operations.import_image(self._source_name, self._job["url"], self._job["checksum"])

    def _provision(self, guest: Guest, step: Json, doing: str) -> None:
        match step["action"]:
            case "run":
                guest.run_script(doing, step["commands"].encode())
            case "script":
                guest.run_script(doing, script_text(Path(step["path"]).read_bytes()))
            case "upload":
                with Path(step["path"]).open("rb") as content:
                    guest.upload(doing, content, step["to"])
            case "nvidia-driver":
                gpu = self._machine.gpu
                # The cards whose support is ending are the ones from before the open kernel modules.
                modules = "proprietary" if gpu and gpu.cards.card.last_branch else "open"
                guest.run_script(doing, (_SCRIPTS / "install_nvidia.sh").read_bytes(), str(step["branch"]), modules)
                if gpu:
                    guest.reboot()
                    guest.run_script("nvidia-smi", b"nvidia-smi\n")

    def _check_gpu_is_free(self) -> None:
        if not (gpu := self._machine.gpu):
            return
        lookup = Lookup(self._prism)
        element = lookup.element(str(self._machine.prism_element))
        model = lookup.gpu(gpu, element)
        if (most := max((cards.free for cards in model.hosts), default=0)) < gpu.count:
            holders = held_by([vm for cards in model.hosts for vm in cards.holders])
            raise CloudError(
                f"the builder needs {gpu.cards} on one host of {element.name}, and {most} free{holders}; "
                "free a card, or build without `gpu`"
            )

    def _remove_temporaries(self) -> None:
        if self._operations.delete_vms_named(self._job["builder"]):
            self._log("removed the builder")
        for image in self._prism.images(f"{self._job['builder']}-source"):
            self._operations.delete_image(image.ext_id)

    def _clean_up(self, context: str) -> None:
        """With patience of its own: the build's may be what ran out."""
        self._operations.patience = patience = Patience(_CLEAN_UP_SECONDS)

        def attempt() -> bool | None:
            with contextlib.suppress(TransientError):
                self._operations.finish_last_task()
                self._remove_temporaries()
                return True
            return None

        try:
            patience.until("removing the builder", attempt)
        except CloudError as error:
            raise CloudError(
                f"{context}the VM {self._job['builder']} could not be removed, and may hold a GPU: {error}. "
                "The next run removes it"
            ) from None
