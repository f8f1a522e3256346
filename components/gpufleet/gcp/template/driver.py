"""Whether a VM can have a driver, from its image or from Google's installer. The facts are those that pools use."""

import re

from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.checks.waivers import allow_hint
from gpufleet.gcp.hardware import Hardware
from gpufleet.gcp.machine import Machine
from gpufleet.nvidia.systems import system_named

_INSTALLERS_BRANCH = 580
_OTHER_WAYS = {
    "cos": "run `cos-extensions install gpu` in `startupScript`",
    "windows": "run Google's install_gpu_driver.ps1 from the metadata key windows-startup-script-ps1",
}
# The projects of Google's own images, whose names can be trusted.
_PUBLIC_PROJECT = re.compile(
    r"projects/((?:centos|cos|debian|fedora-coreos|opensuse|oracle-linux|rhel(?:-sap)?|rocky-linux(?:-accelerator)?"
    r"|suse(?:-sap)?|ubuntu-os(?:-pro)?|windows(?:-sql)?)-cloud|ubuntu-os-accelerator-images"
    r"|deeplearning-platform-release)/"
)


def needs_special_driver(hardware: Hardware) -> bool:
    """Google's accelerator images have the open modules, which need Turing or later, and no vGPU driver."""
    is_old = bool(hardware.cards and hardware.cards.card.modules == "proprietary")
    return hardware.workstation or hardware.gpu_fraction < 1 or is_old


def check_installer(machine: Machine, at: At) -> None:
    hardware = machine.hardware
    if not hardware.cards:
        at.install_driver.error(Rule.DRIVER, "this machine has no GPU; add `gpu`, or remove this")
    elif machine.secure_boot:
        at.shielded_vm.secure_boot.error(
            Rule.SECURE_BOOT, "Secure Boot refuses a driver that is built at first boot; use an image with a signed one"
        )
    elif hardware.series.arch != "amd64":
        message = "Google's installer is for x86 only; remove this, and use an image with a driver, as the default is"
        machine.waivers.refuse(at.install_driver, Rule.VM_DRIVER, message)
    elif not hardware.cards.card.supports(_INSTALLERS_BRANCH):
        card = hardware.cards.card
        message = (
            f"the installer's {_INSTALLERS_BRANCH} driver cannot run {card.name}; use an image with {card.branches}"
        )
        machine.waivers.doubt(at.install_driver, Rule.VM_DRIVER, message)


def check_image(path: str, machine: Machine, at: At, *, installs: bool) -> None:
    """Judges an image by its name, which is only a guess unless the image is Google's."""
    public, name = _PUBLIC_PROJECT.match(path), path.rpartition("/")[2]
    system = system_named(name) or (system_named(public[1]) if public else None)
    if installs and system and not system.runs_googles_installer:
        way = _OTHER_WAYS.get(system.family, "use an image with a driver, or Ubuntu 24.04")
        fault = f"Google's installer does not run on {system}; set `installDriver` to false, and {way}"
    elif not (fault := _why_built_in_driver_fails(name, machine.hardware)):
        return
    if public and installs:
        machine.waivers.refuse(at, Rule.VM_DRIVER, fault, allow_hint(Rule.VM_DRIVER))
    else:
        machine.waivers.doubt(at, Rule.VM_DRIVER, fault)


def _why_built_in_driver_fails(name: str, hardware: Hardware) -> str:
    built_in = re.search(r"nvidia-([4-9][0-9]{2})(?![0-9])", name)
    if not built_in or not hardware.cards:
        return ""
    card = hardware.cards.card
    if not card.supports(int(built_in[1])):
        return f"this image's {built_in[1]} driver cannot run {card.name}; use one with {card.branches}"
    if needs_special_driver(hardware) and re.search("accelerator|optimized-gcp", name):
        return f"this image's open data-centre driver cannot run this {card.name}; leave `image` out"
    return ""
