"""A checked image, named by what goes into it."""

import re
from dataclasses import dataclass

from gpufleet.checks.credentials import require
from gpufleet.checks.fields import fields_of
from gpufleet.checks.names import Version, check_name, parse_version
from gpufleet.checks.references import reference_to
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.nutanix.args import AhvMachineArgs
from gpufleet.nutanix.endpoint import PrismEndpoint, resolve_endpoint
from gpufleet.nutanix.image.args import BuildArgs, NutanixImageArgs
from gpufleet.nutanix.image.steps import content_of, driver_of, resolve_steps
from gpufleet.nutanix.machine import BuiltInDriver, Machine, OwnImage, resolve_machine
from gpufleet.nvidia.systems import stated_system, system_named
from gpufleet.values.outputs import Text, when_known
from gpufleet.values.trees import Json, digest

_DAY = 24 * 3600


@dataclass(frozen=True)
class Build:
    machine: Machine
    steps: list[Json]
    user_data: str | None
    ssh: Json
    timeout_seconds: int
    keep_source_image: bool


@dataclass(frozen=True)
class ImagePlan:
    entry: str
    name: Text
    recipe: Json
    """What its name is made from: a `prefix`, the `content` that is hashed, and the recipe of its `source`."""
    prism: PrismEndpoint
    kubernetes_version: Version | None
    system: str
    url: str | None
    checksum: str | None
    build: Build | None
    retain: bool

    @property
    def driver(self) -> BuiltInDriver | None:
        """The last one that this build, or the build of its source, installs."""
        if not self.build:
            return None
        machine = self.build.machine
        installed = [driver_of(step, machine.gpu) for step in self.build.steps if step.get("action") == "nvidia-driver"]
        return installed[-1] if installed else machine.own_image.target.driver if machine.own_image else None


def plan_image(entry: str, args: NutanixImageArgs, at: At) -> ImagePlan:
    check_name(entry, at, longest=40, why=", since a version and a hash are added")
    version = parse_version(args["kubernetes_version"], at.kubernetes_version) if "kubernetes_version" in args else None
    url, checksum = _source(args, at)
    content: Json = {"url": url, "checksum": checksum}
    build = _resolve_build(args, args["build"], at) if "build" in args else None
    source = build.machine.own_image if build else None
    if build:
        content |= {
            "image": source.target.name if source else build.machine.image,
            "bootType": build.machine.boot_type,
            "diskGib": build.machine.disk_gib,
            "gpu": build.machine.gpu and build.machine.gpu.cards.name,
            "steps": [content_of(step) for step in build.steps],
            "userData": build.user_data,
        }
    else:
        for key in sorted(args.keys() & fields_of(AhvMachineArgs).keys()):
            getattr(at, key).error(Rule.IMAGE, "this describes a builder VM; add `build`, or remove it")
        # The API that imports it is part of every stored name.
        content["api"] = "v4"
    prefix = f"{entry}-kube-v{version.bare}" if version else entry
    return ImagePlan(
        entry=entry,
        name=when_known(content, lambda known: f"{prefix}-{digest(known)}"),
        recipe={"prefix": prefix, "content": content, "source": source and source.target.recipe},
        prism=resolve_endpoint(args["prism"], at.prism),
        kubernetes_version=version,
        system=_system(entry, args, at),
        url=url,
        checksum=checksum,
        build=build,
        retain=args.get("retain", True),
    )


def _system(entry: str, args: NutanixImageArgs, at: At) -> str:
    if "os" in args:
        return str(stated_system(args["os"], at.os) or "")
    source = reference_to(OwnImage, args.get("image_ref"))
    names = [
        args.get("url", "").partition("?")[0].rpartition("/")[2],
        args.get("image"),
        source and source.target.system,
        entry,
    ]
    return str(next(filter(None, (system_named(name) for name in names if isinstance(name, str))), ""))


def _source(args: NutanixImageArgs, at: At) -> tuple[str | None, str | None]:
    url, checksum = args.get("url"), args.get("checksum")
    from_image = "image" in args or "image_ref" in args
    if url is None:
        if "build" not in args or not from_image:
            at.url.error(Rule.REQUIRED, "an image needs a source; give a URL, or `image` with `build`")
        elif checksum:
            at.checksum.error(Rule.IMAGE, "this is for `url`; remove it")
        return None, None
    if not re.fullmatch(r"(https?|nfs)://[^\s@/]+/\S+", url):
        at.url.error(Rule.URL, "expected an http, https or nfs URL of a disk image, with no login in it")
    if from_image and "build" in args:
        at.url.error(Rule.IMAGE, "a build has one source; remove this, or `image`")
    if checksum is None:
        report = at.checksum.warn if "build" in args else at.checksum.error
        report(Rule.CHECKSUM, "without it, a changed or broken download goes unnoticed; add the SHA-256")
        return url, None
    checksum = re.sub(r"^sha-?(1|256):", "", checksum.strip().lower())
    if not re.fullmatch(r"[0-9a-f]{64}|[0-9a-f]{40}", checksum):
        at.checksum.error(
            Rule.CHECKSUM, "expected a SHA-256 or SHA-1 in hex, as sha256sum prints it, with no file name"
        )
    return url, checksum


def _resolve_build(args: NutanixImageArgs, build: BuildArgs, at: At) -> Build:
    machine = resolve_machine(args, at, needs_image=False)
    ssh, ssh_at = build.get("ssh", {}), at.build.ssh
    login = require(ssh["credentials"], ssh_at.credentials, "username") if "credentials" in ssh else {}
    user_data = build.get("user_data")
    if user_data and not user_data.startswith(("#cloud-config", "#!")):
        at.build.user_data.error(Rule.USER_DATA, "cloud-init would ignore this; start it with #cloud-config or #!")
    return Build(
        machine=machine,
        steps=resolve_steps(build.get("steps", []), machine.gpu, at.build.steps),
        user_data=user_data,
        ssh={
            "port": ssh_at.port.within(ssh.get("port", 22), 1, 65535),
            "timeout_seconds": ssh_at.timeout_seconds.within(ssh.get("timeout_seconds", 1200), 1, _DAY),
            **{key: value for key, value in login.items() if key in ("username", "password", "private_key")},
        },
        timeout_seconds=at.build.timeout_seconds.within(build.get("timeout_seconds", 7200), 1, _DAY),
        keep_source_image=build.get("keep_source_image", False),
    )
