"""The image and the startup script that leave a VM with a working driver."""

import base64
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.editions import Edition
from gpufleet.gcp.hardware import Hardware
from gpufleet.gcp.images import image_path
from gpufleet.gcp.machine import Machine
from gpufleet.gcp.template.args import GcpInstanceTemplateArgs
from gpufleet.gcp.template.driver import check_image, check_installer, needs_special_driver
from gpufleet.values.outputs import Text, when_known

# Both scripts go into templates, so a change to either needs a new edition. `lts` is the 580 branch, which runs every
# GPU, and `binary` mode has the proprietary modules that V100 and P4 need. The installer finds vWS and vGPU by itself.
_INSTALL_DRIVER = Path(__file__).parent / "scripts/install_driver.sh"
_INSTALL_NEWEST_ONCE = """\
#!/bin/bash
set -euo pipefail
if ! nvidia-smi >/dev/null 2>&1; then
  mkdir -p /opt/gpufleet
  cd /opt/gpufleet
  if [ ! -f cuda_installer.pyz ]; then
    curl -fsSL --retry 10 --retry-connrefused -o cuda_installer.part \\
      https://storage.googleapis.com/compute-gpu-installation-us/installer/latest/cuda_installer.pyz
    mv cuda_installer.part cuda_installer.pyz
  fi
  python3 cuda_installer.pyz install_driver --installation-mode=binary --installation-branch=lts
  nvidia-smi
  cd /
fi
"""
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


def resolve_boot(args: GcpInstanceTemplateArgs, machine: Machine, edition: Edition, at: At) -> Boot:
    hardware = machine.hardware
    own_image = "image" in args
    needs_installer = bool(hardware.gpu_count) and needs_special_driver(hardware)
    installs = args.get("install_driver", needs_installer and not own_image)
    if installs:
        check_installer(machine, at)
        _warn_of_installer(args, hardware, edition, at)

    def own(text: str, at: At) -> str:
        if hardware.gpu_count and "install_driver" not in args and not re.search("nvidia|cuda|gpu|cu1", text):
            at.warn(
                Rule.DRIVER, "set `installDriver` to true if this image has no NVIDIA driver, or to false if it has"
            )
        path = image_path(text, args.get("project"), hardware, at)
        check_image(path, machine, at, installs=installs)
        return path

    is_plain = installs or needs_installer or not hardware.gpu_count
    default = edition.vm_image if is_plain else edition.vm_image_with_driver
    image = at.image.checked(args["image"], own) if own_image else default.format(arch=hardware.series.arch)
    finish = partial(_after_driver, _installer_script(hardware, edition)) if installs else _with_unix_newlines
    return Boot(image, when_known(args.get("startup_script"), finish), installs)  # type: ignore[arg-type]


def _warn_of_installer(args: GcpInstanceTemplateArgs, hardware: Hardware, edition: Edition, at: At) -> None:
    if not edition.pins_driver_installer:
        risk = "has no driver for this card" if _is_old_workstation(hardware) else "may drop this card"
        at.install_driver.warn(
            Rule.DRIVER_INSTALLER,
            f"the VM runs the newest release of Google's installer, which {risk}, and never retries it; "
            "`edition: 2` mends both, and replaces the template",
        )
    link = args.get("subnet", args.get("network", "default"))
    if isinstance(link, str) and link.rpartition("/")[2] == "default" and not args.get("public_ip"):
        at.public_ip.warn(
            Rule.EGRESS,
            "the driver is downloaded at first boot, and the default network has no Cloud NAT unless you added one; "
            "set `publicIp`, or name a `subnet` that has one",
        )


def _installer_script(hardware: Hardware, edition: Edition) -> str:
    if not edition.pins_driver_installer:
        return _INSTALL_NEWEST_ONCE
    is_old = _is_old_workstation(hardware)
    release = edition.driver_installer_for_old_workstations if is_old else edition.driver_installer
    return _INSTALL_DRIVER.read_text(encoding="utf-8").replace("@RELEASE@", release)


def _is_old_workstation(hardware: Hardware) -> bool:
    return bool(hardware.workstation and hardware.cards and hardware.cards.card.last_branch)


def _with_unix_newlines(script: str | None) -> str | None:
    return script and script.replace("\r\n", "\n")


def _after_driver(installer: str, script: str | None) -> str:
    if not (script := _with_unix_newlines(script)):
        return installer
    return installer + _RUN_USER_SCRIPT.format(encoded=base64.b64encode(script.encode()).decode())
