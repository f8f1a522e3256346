"""Chooses one driver that serves every card of a cluster."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gpufleet.inputs.credentials import CredentialsArgs, require
from gpufleet.inputs.later import TextInput
from gpufleet.inputs.problems import At
from gpufleet.inputs.wording import listing, quoted
from gpufleet.nvidia.args import DriverArgs, DriverSource
from gpufleet.nvidia.sharing import Cards

# 580 is the long-term branch, and the only one that spans V100 to Blackwell. With it as the default,
# adding a pool never changes the driver under the other pools.
DEFAULT_BRANCH = 580
DEFAULT_VERSION = "580.178.04"


@dataclass(frozen=True)
class Driver:
    source: DriverSource
    version: str
    repository: str | None
    repository_login: CredentialsArgs | None
    signed: bool
    license_token: TextInput | None


def resolve_driver(args: DriverArgs, cards: Sequence[Cards], at: At, *, vgpu_needs_license: bool) -> Driver:
    token = login = None
    if "repository_credentials" in args:
        login = require(args["repository_credentials"], at.repository_credentials, "username", "password")
    if "license_credentials" in args:
        token = require(args["license_credentials"], at.license_credentials, "token")["token"]
    driver = Driver(
        source=args.get("source", DriverSource.OPERATOR),
        version=args.get("version", DEFAULT_VERSION),
        repository=args.get("repository"),
        repository_login=login,
        signed=args.get("signed", False),
        license_token=token,
    )
    if driver.source is not DriverSource.OPERATOR:
        for key in sorted(args.keys() & {"version", "repository", "repository_credentials", "license_credentials"}):
            getattr(at, key).error(
                "driver", f"this has no effect with `source: {driver.source}`; remove it, or use `source: operator`"
            )
        return driver
    _check_branch(driver.version, cards, at)
    if virtual := sorted({gpus.name for gpus in cards if gpus.virtual}):
        needed = ["repository", "version", *(["licenseCredentials"] if vgpu_needs_license else [])]
        if not (driver.repository and "version" in args and (token is not None or not vgpu_needs_license)):
            at.error(
                "vgpu",
                f"NVIDIA's public driver cannot run {listing(virtual, 'and')}; set "
                f"{listing((f'`{key}`' for key in needed), 'and')} for your vGPU guest driver, or use "
                "`source: image` with an image that has it",
            )
        elif not all(gpus.virtual for gpus in cards):
            at.warn("vgpu", "a cluster has one driver, so whole GPUs run the vGPU driver too, and need its licence")
    return driver


def check_secure_boot(driver: Driver, at: At) -> None:
    if driver.source is not DriverSource.NONE and not driver.signed:
        at.error(
            "secure-boot",
            "Secure Boot refuses to load an unsigned NVIDIA driver; turn it off, or supply a signed driver "
            "and set `driver.signed`",
        )


def _check_branch(version: str, cards: Sequence[Cards], at: At) -> None:
    match = re.fullmatch(r"([0-9]{3})(\.[0-9]+){0,2}(-[\w.-]+)?", version)
    if not match:
        at.version.error("driver", f"{quoted(version)} is not a driver version; write it like {DEFAULT_VERSION}")
        return
    known = list({gpus.name: gpus.card for gpus in cards}.values())
    unserved = [card for card in known if not card.supports(int(match[1]))]
    if not unserved:
        return
    newest = max(known, key=lambda card: card.first_branch)
    if stranded := [card for card in known if card.last_branch and card.last_branch < newest.first_branch]:
        at.error(
            "driver-mix",
            f"no driver serves both {stranded[0].name} ({stranded[0].branches}) and {newest.name} "
            f"({newest.branches}); put them in separate clusters, or use `source: image`",
        )
    else:
        needs = listing((f"{card.name} needs {card.branches}" for card in unserved), "and")
        at.version.error("driver", f"driver {version} cannot run every card: {needs}; set a version that can")
