"""The image and the startup script that leave a VM with a working driver."""

import base64
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.gcp.hardware import Hardware
from gpufleet.gcp.images import image_path
from gpufleet.gcp.machine import Machine
from gpufleet.gcp.template.args import GcpInstanceTemplateArgs
from gpufleet.gcp.template.driver import check_image, check_installer, needs_special_driver
from gpufleet.pins import pins
from gpufleet.values.outputs import Text, when_known

# `lts` is the 580 branch, which runs every GPU, and `binary` mode has the proprietary modules that V100 and P4 need.
# The installer finds vWS and vGPU by itself.
_INSTALL_DRIVER = Path(__file__).parent / "scripts/install_driver.sh"
_INSTALLERS_FOLDER = "mkdir -p /opt/gpufleet"
_RUN_USER_SCRIPT = """\
script=$(mktemp)
echo {encoded} | base64 -d >"$script"
chmod +x "$script"
"$script"
"""


@dataclass(frozen=True)
class Boot:
    image: Text
    startup_script: Text | None
    installs_driver: bool


def resolve_boot(args: GcpInstanceTemplateArgs, machine: Machine, at: At) -> Boot:
    hardware = machine.hardware
    own_image = "image" in args
    needs_installer = bool(hardware.gpu_count) and needs_special_driver(hardware)
    installs = args.get("install_driver", needs_installer and not own_image)
    if installs:
        check_installer(machine, at)
        _warn_of_no_egress(args, at)

    def own(text: str, at: At) -> str:
        if hardware.gpu_count and "install_driver" not in args and not re.search("nvidia|cuda|gpu|cu1", text):
            at.warn(
                Rule.DRIVER, "set `installDriver` to true if this image has no NVIDIA driver, or to false if it has"
            )
        path = image_path(text, args.get("project"), hardware, at)
        check_image(path, machine, at, installs=installs)
        return path

    is_plain = installs or needs_installer or not hardware.gpu_count
    default = pins().vm_image if is_plain else pins().vm_image_with_driver
    image = at.image.checked(args["image"], own) if own_image else default.format(arch=hardware.series.arch)
    finish = partial(_after_driver, _installer_script(hardware)) if installs else _with_unix_newlines
    return Boot(image, when_known(args.get("startup_script"), finish), installs)  # type: ignore[arg-type]


def without_installer(script: str) -> str:
    """Returns a startup script with a constant in place of our installer, whichever release of gpufleet wrote that."""
    first_line = _RUN_USER_SCRIPT.splitlines()[0]
    installer, *rest = script.partition(first_line)
    return "".join(["[installer]", *rest]) if _INSTALLERS_FOLDER in installer else script


def _warn_of_no_egress(args: GcpInstanceTemplateArgs, at: At) -> None:
    link = args.get("subnet", args.get("network", "default"))
    if isinstance(link, str) and link.rpartition("/")[2] == "default" and not args.get("public_ip"):
        at.public_ip.warn(
            Rule.EGRESS,
            "the driver is downloaded at first boot, and the default network has no Cloud NAT unless you added one; "
            "set `publicIp`, or name a `subnet` that has one",
        )


def _installer_script(hardware: Hardware) -> str:
    is_old = _is_old_workstation(hardware)
    release = pins().driver_installer_for_old_workstations if is_old else pins().driver_installer
    return _INSTALL_DRIVER.read_text(encoding="utf-8").replace("@RELEASE@", release)


def _is_old_workstation(hardware: Hardware) -> bool:
    return bool(hardware.workstation and hardware.cards and hardware.cards.card.last_branch)


def _with_unix_newlines(script: str | None) -> str | None:
    return script and script.replace("\r\n", "\n")


def _after_driver(installer: str, script: str | None) -> str:
    if not (script := _with_unix_newlines(script)):
        return installer
    return installer + _RUN_USER_SCRIPT.format(encoded=base64.b64encode(script.encode()).decode())
