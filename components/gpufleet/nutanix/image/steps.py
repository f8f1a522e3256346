"""The steps of a build, and the hashes of the files that they use."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.nutanix.args import KernelModules
from gpufleet.nutanix.image.args import BuildStepArgs
from gpufleet.nutanix.machine import BuiltInDriver, GpuRequest
from gpufleet.values.trees import Json
from gpufleet.values.wording import quoted

_ACTIONS = ("run", "script", "upload", "nvidia_driver")
_OLDEST_BRANCH, _NEWEST_BRANCH = 535, 999


def resolve_steps(steps: Sequence[BuildStepArgs], gpu: GpuRequest | None, at: At) -> list[Json]:
    return [_resolve_step(step, gpu, at[index]) for index, step in enumerate(steps)]


def content_of(step: Json) -> Json:
    """What a step does to the image. Moving a local file changes nothing."""
    return {key: value for key, value in step.items() if key != "path"}


def driver_of(step: Json, gpu: GpuRequest | None) -> BuiltInDriver:
    return BuiltInDriver(step["branch"], KernelModules(step.get("modules", _default_modules(gpu))))


def script_text(content: bytes) -> bytes:
    """A script as a shell can run it, whatever an editor on Windows did to it."""
    return content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")


def _resolve_step(step: BuildStepArgs, gpu: GpuRequest | None, at: At) -> Json:
    if sum(action in step for action in _ACTIONS) != 1:
        at.error(Rule.BUILD_STEP, "give exactly one of `run`, `script`, `upload` and `nvidiaDriver`")
        return {}
    if ("upload" in step) != ("to" in step) or not step.get("to", "/").startswith("/"):
        at.to.error(Rule.BUILD_STEP, "`upload` and `to` go together; give an absolute path in the guest")
    if "kernel_modules" in step and "nvidia_driver" not in step:
        at.kernel_modules.error(Rule.BUILD_STEP, "this is for `nvidiaDriver`; move it to that step")
    if "run" in step:
        return {"action": "run", "commands": script_text(step["run"].encode()).decode()}
    if "nvidia_driver" in step:
        return _driver_step(step, gpu, at)
    action = "script" if "script" in step else "upload"
    path = Path(step.get("script") or step["upload"])
    local = at.report.source.folder / path
    try:
        if not local.is_file():
            raise FileNotFoundError
        with local.open("rb") as file:
            sha256 = (
                hashlib.sha256(script_text(file.read())) if "script" in step else hashlib.file_digest(file, "sha256")
            )
    except (OSError, ValueError):
        getattr(at, action).error(
            Rule.FILE, f"{quoted(str(path))} is not a readable file; give its path from the project"
        )
        return {}
    target = {"to": step.get("to")} if "upload" in step else {}
    return {"action": action, "path": str(path), "sha256": sha256.hexdigest(), **target}


def _default_modules(gpu: GpuRequest | None) -> KernelModules:
    return KernelModules((gpu and gpu.cards.card.modules) or KernelModules.OPEN)


def _driver_step(args: BuildStepArgs, gpu: GpuRequest | None, at: At) -> Json:
    branch, modules = args["nvidia_driver"], args.get("kernel_modules", _default_modules(gpu))
    at.nvidia_driver.within(branch, _OLDEST_BRANCH, _NEWEST_BRANCH, Rule.DRIVER)
    if gpu is None:
        at.nvidia_driver.warn(
            Rule.DRIVER, "the builder has no GPU, so the driver is compiled but not tried; add `gpu` to try it"
        )
    elif fault := BuiltInDriver(branch, modules).why_it_cannot_run(gpu):
        if gpu.virtual:
            at.nvidia_driver.error(Rule.VGPU, fault)
        elif gpu.cards.card.supports(branch):
            at.kernel_modules.error(Rule.DRIVER, fault)
        else:
            at.nvidia_driver.error(Rule.DRIVER, fault)
    # The default is left out of the step, which is hashed, so that stating it builds nothing.
    stated = {} if modules is _default_modules(gpu) else {"modules": modules.value}
    return {"action": "nvidia-driver", "branch": branch, **stated}
