"""The driver that a cluster asks for. `support.py` judges whether its nodes can have it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gpufleet.checks.credentials import CredentialsArgs, require
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.nvidia.args import DriverArgs, DriverSource
from gpufleet.nvidia.sharing import MachineGpus
from gpufleet.nvidia.systems import system_named
from gpufleet.values.outputs import TextInput
from gpufleet.values.wording import listing, quoted

NVIDIAS_REPOSITORY = "nvcr.io/nvidia"
_VERSION = re.compile(r"(?P<number>[0-9]{3}(\.[0-9]{1,9}){0,2})(?P<suffix>-[\w.-]{1,100})?")
# A registry's host, and the path of a repository, as the OCI distribution specification has them.
_REPOSITORY = re.compile(r"[A-Za-z0-9][-A-Za-z0-9._]{0,252}(:[0-9]{1,5})?(/[a-z0-9][-a-z0-9._]{0,254}){0,20}")


@dataclass(frozen=True)
class Driver:
    source: DriverSource
    version: str
    repository: str | None
    repository_login: CredentialsArgs | None
    signed: bool
    license_token: TextInput | None


def resolve_driver(
    args: DriverArgs, cards: Sequence[MachineGpus], at: At, *, default_version: str, vgpu_needs_license: bool
) -> Driver:
    token = login = None
    if "repository_credentials" in args:
        login = require(args["repository_credentials"], at.repository_credentials, "username", "password")
    if "license_credentials" in args:
        token = require(args["license_credentials"], at.license_credentials, "token")["token"]
    driver = Driver(
        source=args.get("source", DriverSource.OPERATOR),
        version=args.get("version", default_version),
        repository=args.get("repository"),
        repository_login=login,
        signed=args.get("signed", False),
        license_token=token,
    )
    if driver.source is not DriverSource.OPERATOR:
        for key in sorted(args.keys() & {"version", "repository", "repository_credentials", "license_credentials"}):
            getattr(at, key).error(
                Rule.DRIVER, f"this has no effect with `source: {driver.source}`; remove it, or use `source: operator`"
            )
        return driver
    check_version(driver.version, at.version, own_images=driver.repository not in (None, NVIDIAS_REPOSITORY))
    if driver.repository is not None:
        check_repository(driver.repository, at.repository)
    if virtual := sorted({gpus.name for gpus in cards if gpus.virtual}):
        needed = ["repository", "version", *(["licenseCredentials"] if vgpu_needs_license else [])]
        if not (driver.repository and "version" in args and (token is not None or not vgpu_needs_license)):
            at.error(
                Rule.VGPU,
                f"NVIDIA's public driver cannot run {listing(virtual, 'and')}; set "
                f"{listing((f'`{key}`' for key in needed), 'and')} for your vGPU guest driver, or use "
                "`source: image` with an image that has it",
            )
        elif not all(gpus.virtual for gpus in cards):
            at.warn(Rule.VGPU, "a cluster has one driver, so whole GPUs run the vGPU driver too, and need its licence")
    return driver


def is_version(text: str) -> bool:
    return bool(_VERSION.fullmatch(text))


def check_version(text: str, at: At, *, own_images: bool = False) -> None:
    if not (match := _VERSION.fullmatch(text)):
        at.reject(Rule.DRIVER, f"{quoted(text)} is not a driver version; write it like 580.178.04")
    elif system_named(suffix := match["suffix"] or "") or re.search(r"-(ubi|rhcos)[0-9]", suffix):
        bare = text.rpartition("-")[0]
        report = at.warn if own_images else at.reject
        report(Rule.DRIVER, f"the operator adds each node's system to the image's tag itself; write {bare}")


def check_repository(text: str, at: At) -> None:
    """Checks an image repository's address. It may hold a password, so no message repeats it."""
    if "@" in text:
        at.reject(Rule.URL, "a repository holds no login or digest; move the login to `driver.repositoryCredentials`")
    elif "://" in text:
        at.reject(Rule.URL, "an image's name has no scheme; remove it, as in registry.example.com/nvidia")
    elif not _REPOSITORY.fullmatch(text):
        at.reject(Rule.URL, "expected a registry and path with no tag or final '/', like registry.example.com/nvidia")


def check_secure_boot(driver: Driver, at: At) -> None:
    if driver.source is not DriverSource.NONE and not driver.signed:
        at.error(
            Rule.SECURE_BOOT,
            "Secure Boot refuses to load an unsigned NVIDIA driver; turn it off, or supply a signed driver "
            "and set `driver.signed`",
        )
