"""A checked image, named by what goes into it."""

import re
from dataclasses import dataclass

from gpufleet.inputs.credentials import require
from gpufleet.inputs.fields import fields_of
from gpufleet.inputs.later import Text, when_known
from gpufleet.inputs.names import Version, check_name, parse_version
from gpufleet.inputs.problems import At
from gpufleet.inputs.trees import Json, digest
from gpufleet.nutanix.args import NutanixMachineArgs, OwnImage
from gpufleet.nutanix.demand import ONE, Demand
from gpufleet.nutanix.endpoint import PrismEndpoint, resolve_endpoint
from gpufleet.nutanix.image.args import BuildArgs, NutanixImageArgs
from gpufleet.nutanix.image.steps import content_of, resolve_steps
from gpufleet.nutanix.machine import Machine, resolve_machine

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
    prism: PrismEndpoint
    kubernetes_version: Version | None
    url: str | None
    checksum: str | None
    build: Build | None
    retain: bool
    live_checks: bool
    at: At

    def as_image(self) -> OwnImage:
        """With no Pulumi to supply the UUID, a stand-in that changes when the image would."""
        return OwnImage(self.name, f"00000000-0000-0000-0000-00{digest(str(self.name))}", self.kubernetes_version)

    def builder_name(self, stack: str) -> str:
        """The same for every build of one stack, so that each finds what a killed run left, and nothing else."""
        return f"{self.entry}-builder-{digest(stack)}"

    @property
    def demands(self) -> list[Demand]:
        if not self.build:
            return []
        builder = Demand(
            name=f"{self.entry}/builder",
            prism=self.prism,
            machine=self.build.machine,
            size=ONE,
            vm_names=rf"{self.entry}-builder-[0-9a-f]{{10}}",
            live_checks=self.live_checks,
            builds_image=self.name if isinstance(self.name, str) else None,
            at=self.at,
        )
        return [builder]


def prepare_image(entry: str, args: NutanixImageArgs, at: At) -> ImagePlan:
    check_name(entry, at, longest=40, why=", since a version and a hash are added")
    version = parse_version(args["kubernetes_version"], at.kubernetes_version) if "kubernetes_version" in args else None
    url, checksum = _source(args, at)
    content: Json = {"url": url, "checksum": checksum}
    build = _resolve_build(args, args["build"], at) if "build" in args else None
    if build:
        source = args.get("image_ref")
        content |= {
            "image": source.as_image().name if source else build.machine.image,
            "bootType": build.machine.boot_type,
            "diskGib": build.machine.disk_gib,
            "gpu": build.machine.gpu and build.machine.gpu.cards.name,
            "steps": [content_of(step) for step in build.steps],
            "userData": build.user_data,
        }
    else:
        for key in sorted(args.keys() & fields_of(NutanixMachineArgs).keys()):
            getattr(at, key).error("image", "this describes a builder VM; add `build`, or remove it")
    prefix = f"{entry}-kube-v{version.bare}" if version else entry
    return ImagePlan(
        entry=entry,
        name=when_known(content, lambda known: f"{prefix}-{digest(known)}"),
        prism=resolve_endpoint(args["prism"], at.prism),
        kubernetes_version=version,
        url=url,
        checksum=checksum,
        build=build,
        retain=args.get("retain", True),
        live_checks=args.get("live_checks", True),
        at=at,
    )


def _source(args: NutanixImageArgs, at: At) -> tuple[str | None, str | None]:
    url, checksum = args.get("url"), args.get("checksum")
    from_image = "image" in args or "image_ref" in args
    if url is None:
        if "build" not in args or not from_image:
            at.url.error("required", "an image needs a source; give a URL, or `image` with `build`")
        elif checksum:
            at.checksum.error("image", "this is for `url`; remove it")
        return None, None
    if not re.fullmatch(r"(https?|nfs)://[^\s@/]+/\S+", url):
        at.url.error("url", "expected an http, https or nfs URL of a disk image, with no login in it")
    if from_image and "build" in args:
        at.url.error("image", "a build has one source; remove this, or `image`")
    if checksum is None:
        report = at.checksum.warn if "build" in args else at.checksum.error
        report("checksum", "without it, a changed or broken download goes unnoticed; add the SHA-256")
        return url, None
    checksum = re.sub(r"^sha-?(1|256):", "", checksum.strip().lower())
    if not re.fullmatch(r"[0-9a-f]{64}|[0-9a-f]{40}", checksum):
        at.checksum.error("checksum", "expected a SHA-256 or SHA-1 in hex, as sha256sum prints it, with no file name")
    return url, checksum


def _resolve_build(args: NutanixImageArgs, build: BuildArgs, at: At) -> Build:
    machine = resolve_machine(args, at, needs_image=False)
    ssh, ssh_at = build.get("ssh", {}), at.build.ssh
    login = require(ssh["credentials"], ssh_at.credentials, "username") if "credentials" in ssh else {}
    user_data = build.get("user_data")
    if user_data and not user_data.startswith(("#cloud-config", "#!")):
        at.build.user_data.error("user-data", "cloud-init would ignore this; start it with #cloud-config or #!")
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
