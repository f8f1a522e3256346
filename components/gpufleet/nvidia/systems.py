"""A node's operating system, and whether NVIDIA publishes a driver image for it."""

import re
from dataclasses import dataclass
from functools import cache

from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.checks.waivers import Waivers
from gpufleet.nvidia.cards import Card
from gpufleet.nvidia.facts import facts, release
from gpufleet.values.wording import listing, quoted


@dataclass(frozen=True)
class System:
    family: str
    version: str = ""
    """Empty for a family that has no driver image in any version."""

    def __str__(self) -> str:
        return f"{self.family}-{self.version}".removesuffix("-")

    @property
    def branches(self) -> list[int]:
        return list(facts("systems")["families"][self.family].get("branches", {}).get(self.version, []))

    @property
    def runs_googles_installer(self) -> bool:
        return self.version in facts("systems")["families"][self.family].get("installer", [])

    def stock_kernel_too_new_for(self, driver_version: str) -> str | None:
        """Returns the kernel of this system's newest public image, if the driver is known not to build on it."""
        stock = facts("systems")["stock_kernels"].get(str(self))
        build = release(driver_version)
        if not stock or len(build) < 2:
            return None
        if newest_failing := stock["newest_failing"].get(str(build[0])):
            fails = build <= release(newest_failing)
        else:
            fails = build < release(stock["first_working"])
        return stock["kernel"] if fails else None

    def why_no_image(self, driver_version: str, card: Card) -> str | None:
        """What is wrong, and the fix. A branch that is newer than our facts is taken to keep today's systems."""
        build = release(driver_version)
        branch = min(build[0], facts("systems")["newest_branch"])
        if branch not in self.branches:
            usable = [each for each in self.branches if card.supports(each)]
            fix = (
                f"set `driver.version` to a release of branch {listing(usable)}" if usable else "`driver.source` image"
            )
            return (
                f"NVIDIA publishes no image of the {build[0]} driver for {self}; use a system that has one, "
                f"such as {_newest_ubuntu_with(branch)}, or {fix}"
            )
        first = facts("systems")["families"][self.family].get("first_build", {}).get(self.version)
        if first and len(build) > 1 and release(first)[0] == build[0] and build < release(first):
            return f"NVIDIA's {build[0]} images for {self} begin at {first}; set `driver.version` to that or later"
        return None


@dataclass(frozen=True)
class NodeSystem:
    """What is known of a machine's system, and where the user said it."""

    system: System | None
    stated: bool
    """True if `os` gave it, and false if it is a guess from the image's name."""
    at: At


def _newest_ubuntu_with(branch: int) -> System:
    by_version = facts("systems")["families"]["ubuntu"]["branches"]
    return System("ubuntu", max(by_version, key=lambda version: (branch in by_version[version], version)))


@cache
def system_named(text: str) -> System | None:
    """The system that an image's name, or `os`, mentions. None unless it says as much as a driver depends on."""
    text = text.lower()
    for family, row in facts("systems")["families"].items():
        name = rf"(?<![a-z])(?:{row['names']})"
        if "version" not in row and re.search(rf"{name}(?![a-z])", text):
            return System(family)
        if "version" in row and (named := re.search(rf"{name}[-_ .]?(?P<version>{row['version']})", text)):
            return System(family, ".".join(re.findall(r"[0-9]{1,2}", named["version"])))
        for code_name, version in row.get("code_names", {}).items():
            if re.search(rf"(?<![a-z]){code_name}(?![a-z])", text):
                return System(family, version)
    return None


def stated_system(text: str, at: At) -> System | None:
    if not (system := system_named(text[:100])):
        families = listing(facts("systems")["families"], "and")
        at.reject(
            Rule.OS, f"{quoted(text)} is not a system and version like ubuntu-24.04; the known systems are {families}"
        )
    return system


def resolve_system(stated: str | None, image_name: str, waivers: Waivers, at: At, image_at: At) -> NodeSystem:
    """A machine's system, from its `os` (`stated`) or else from its image's name. `at` is the machine."""
    guess = system_named(image_name)
    if stated is None:
        return NodeSystem(guess, False, image_at)
    system = stated_system(stated, at.os)
    if system and guess and guess != system:
        waivers.doubt(at.os, Rule.OS, f"this says {system}, but the image's name says {guess}; correct one")
    return NodeSystem(system, True, at.os)
