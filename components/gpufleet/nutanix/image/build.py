"""One image build, from source to capture. However it ends, the builder VM is removed."""

import contextlib
import threading
from collections.abc import Callable
from pathlib import Path

from gpufleet.checks.cloud_errors import CloudError
from gpufleet.nutanix.capacity import held_by
from gpufleet.nutanix.image.deadline import Deadline
from gpufleet.nutanix.image.guest import Guest
from gpufleet.nutanix.image.job import BuildJob
from gpufleet.nutanix.image.operations import Operations
from gpufleet.nutanix.image.steps import driver_of, script_text
from gpufleet.nutanix.placement import find_placement
from gpufleet.nutanix.prism.client import Prism, TransientError
from gpufleet.nutanix.prism.lookup import Lookup
from gpufleet.values.trees import Json

_SCRIPTS = Path(__file__).parent / "scripts"
_CLEAN_UP_SECONDS = 900
# Exit status 2 means that cloud-init finished, with warnings.
_AWAIT_CLOUD_INIT = b"cloud-init status --wait >/dev/null || [ $? = 2 ]\n"
_IMPORT_SECONDS = 4 * 3600


def import_once(
    prism: Prism, name: str, job: BuildJob, interrupted: threading.Event, log: Callable[[str], None]
) -> str:
    """The image's UUID. Prism goes on downloading if we stop, and the next run then finds the image."""
    if adopted := _adopt(prism, name, job, log):
        return adopted
    log("importing the image")
    return Operations(prism, Deadline(_IMPORT_SECONDS, interrupted)).import_image(name, str(job.url), job.checksum)


def _adopt(prism: Prism, name: str, job: BuildJob, log: Callable[[str], None]) -> str | None:
    if not (existing := prism.images(name)):
        return None
    if not job.retain:
        raise CloudError(
            f"{name} exists already, and `retain: false` would delete it from under whatever uses it; "
            "remove that key, or delete the image in Prism"
        )
    log("this image exists already, so nothing is built")
    return str(existing[0].ext_id)


class ImageBuild:
    def __init__(
        self,
        prism: Prism,
        name: str,
        job: BuildJob,
        builder: str,
        interrupted: threading.Event,
        log: Callable[[str], None],
    ) -> None:
        self._prism, self._name, self._job, self._builder, self._log = prism, name, job, builder, log
        assert job.build
        self._settings, self._machine = job.build, job.build.machine
        self._source_name = f"{name}-source" if job.build.keep_source_image else f"{builder}-source"
        self._deadline = Deadline(job.build.timeout_seconds, interrupted)
        self._operations = Operations(prism, self._deadline)

    def run(self) -> str:
        """The image's UUID."""
        self._remove_temporaries()
        if adopted := _adopt(self._prism, self._name, self._job, self._log):
            return adopted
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
        with contextlib.closing(Guest(self._settings.ssh, self._deadline, self._log)) as guest:
            subnets = [str(subnet) for subnet in machine.subnets]
            element, source = str(machine.prism_element), self._source()
            lookup, project = Lookup(self._prism, counts_cards=False), str(machine.project) if machine.project else None
            placement = find_placement(lookup, element, subnets, source, machine.gpu, project, machine.categories)
            self._log(f"starting the builder {self._builder}")
            user_data = guest.user_data(self._settings.user_data)
            vm_id = operations.create_vm(self._builder, machine, placement, user_data)
            operations.power_on(vm_id)
            guest.connect(lambda: operations.address(vm_id))
            guest.run_script("cloud-init", _AWAIT_CLOUD_INIT)
            for number, step in enumerate(self._settings.steps, 1):
                doing = f"step {number} ({step.get('path', step['action'])})"
                self._log(doing)
                self._provision(guest, step, doing)
            fate = "delete" if guest.own_account else "lock"
            guest.run_script("cleaning the guest", (_SCRIPTS / "clean_guest.sh").read_bytes(), guest.username, fate)
        operations.shut_down(vm_id)
        self._log("capturing the disk")
        return operations.capture(vm_id, self._name)

    def _source(self) -> str:
        if not self._job.url:
            return str(self._machine.image)
        if kept := self._prism.images(self._source_name):
            return str(kept[0].ext_id)
        self._log("importing the source image")
        return self._operations.import_image(self._source_name, self._job.url, self._job.checksum)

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
                driver = driver_of(step, gpu)
                guest.run_script(
                    doing, (_SCRIPTS / "install_nvidia.sh").read_bytes(), str(driver.branch), driver.modules
                )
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
        if self._operations.delete_vms_named(self._builder):
            self._log("removed the builder")
        for image in self._prism.images(f"{self._builder}-source"):
            self._operations.delete_image(image.ext_id)

    def _clean_up(self, context: str) -> None:
        """Uses a new deadline, since the build's own may have expired."""
        self._operations.deadline = deadline = Deadline(_CLEAN_UP_SECONDS)

        def attempt() -> bool | None:
            with contextlib.suppress(TransientError):
                self._operations.finish_last_task()
                self._remove_temporaries()
                return True
            return None

        try:
            deadline.until("removing the builder", attempt)
        except CloudError as error:
            raise CloudError(
                f"{context}the VM {self._builder} could not be removed, and may hold a GPU: {error}. "
                "The next run removes it"
            ) from None
