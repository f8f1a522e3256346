"""The image and the startup script that leave a VM with a working driver."""

import base64
import re
from dataclasses import dataclass

from gpufleet.gcp.hardware import Hardware
from gpufleet.gcp.images import image_path
from gpufleet.gcp.machine import Machine
from gpufleet.gcp.template.args import GcpInstanceTemplateArgs
from gpufleet.inputs.later import Text, when_known
from gpufleet.inputs.problems import At

_PLAIN_IMAGE = "projects/ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-{arch}"
_DRIVER_IMAGE = (
    "projects/ubuntu-os-accelerator-images/global/images/family/ubuntu-accelerator-2404-{arch}-with-nvidia-580"
)

# Google's installer may reboot the VM, and exits with 0 when it does. Startup scripts run again after a
# reboot, so nvidia-smi alone decides whether the work is done. `lts` is the 580 branch, which runs every GPU;
# `binary` mode has the proprietary modules that V100 and P4 need. It finds vWS and vGPU drivers by itself.
_INSTALL_DRIVER = """\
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


def resolve_boot(args: GcpInstanceTemplateArgs, machine: Machine, at: At) -> Boot:
    hardware = machine.hardware
    own_image = "image" in args
    needs_installer = bool(hardware.gpu_count) and not _ready_made_driver_fits(hardware)
    install = args.get("install_driver", needs_installer and not own_image)
    if install and not hardware.gpu_count:
        at.install_driver.error("driver", "this machine has no GPU; add `gpu`, or remove this")
    elif install and machine.secure_boot:
        at.shielded_vm.secure_boot.error(
            "secure-boot", "Secure Boot refuses a driver that is built at first boot; use an image with a signed one"
        )
    elif install and hardware.workstation and _is_legacy(hardware):
        at.gpu.type.warn("driver", "Google's installer may pick a workstation driver too new for this card; test it")

    def own(text: str, at: At) -> str:
        if hardware.gpu_count and "install_driver" not in args and not re.search("nvidia|cuda|gpu|cu1", text):
            at.warn("driver", "set `installDriver` to true if this image has no NVIDIA driver, or to false if it has")
        return image_path(text, args.get("project"), hardware, at)

    default = _PLAIN_IMAGE if install or needs_installer or not hardware.gpu_count else _DRIVER_IMAGE
    image = at.image.checked(args["image"], own) if own_image else default.format(arch=hardware.series.arch)
    script = when_known(args.get("startup_script"), _after_driver if install else _with_unix_newlines)
    return Boot(image, script)  # type: ignore[arg-type]


def _ready_made_driver_fits(hardware: Hardware) -> bool:
    """Google's accelerator images have the open modules, which need Turing or later, and no vGPU driver."""
    return not (hardware.workstation or hardware.gpu_fraction < 1 or _is_legacy(hardware))


def _is_legacy(hardware: Hardware) -> bool:
    return bool(hardware.cards and hardware.cards.card.last_branch)


def _with_unix_newlines(script: str | None) -> str | None:
    return script and script.replace("\r\n", "\n")


def _after_driver(script: str | None) -> str:
    if not (script := _with_unix_newlines(script)):
        return _INSTALL_DRIVER
    return _INSTALL_DRIVER + _RUN_USER_SCRIPT.format(encoded=base64.b64encode(script.encode()).decode())
