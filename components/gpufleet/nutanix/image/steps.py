"""The steps of a build, and the hashes of the files that they use."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from gpufleet.inputs.problems import At
from gpufleet.inputs.trees import Json
from gpufleet.inputs.wording import quoted
from gpufleet.nutanix.image.args import BuildStepArgs
from gpufleet.nutanix.machine import GpuRequest

_ACTIONS = ("run", "script", "upload", "nvidia_driver")
_OLDEST_BRANCH, _NEWEST_BRANCH = 535, 999


def resolve_steps(steps: Sequence[BuildStepArgs], gpu: GpuRequest | None, at: At) -> list[Json]:
    return [_resolve_step(step, gpu, at[index]) for index, step in enumerate(steps)]


def content_of(step: Json) -> Json:
    """What a step does to the image. Moving a local file changes nothing."""
    return {key: value for key, value in step.items() if key != "path"}


def script_text(content: bytes) -> bytes:
    """A script as a shell can run it, whatever an editor on Windows did to it."""
    return content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")


def _resolve_step(step: BuildStepArgs, gpu: GpuRequest | None, at: At) -> Json:
    if sum(action in step for action in _ACTIONS) != 1:
        at.error("build-step", "give exactly one of `run`, `script`, `upload` and `nvidiaDriver`")
        return {}
    if ("upload" in step) != ("to" in step) or not step.get("to", "/").startswith("/"):
        at.to.error("build-step", "`upload` and `to` go together; give an absolute path in the guest")
    if "run" in step:
        return {"action": "run", "commands": script_text(step["run"].encode()).decode()}
    if "nvidia_driver" in step:
        return {"action": "nvidia-driver", "branch": _driver_branch(step["nvidia_driver"], gpu, at.nvidia_driver)}
    action = "script" if "script" in step else "upload"
    path = Path(step.get("script") or step["upload"])
    try:
        if not path.is_file():
            raise FileNotFoundError
        with path.open("rb") as file:
            sha256 = (
                hashlib.sha256(script_text(file.read())) if "script" in step else hashlib.file_digest(file, "sha256")
            )
    except (OSError, ValueError):
        getattr(at, action).error("file", f"{quoted(str(path))} is not a readable file; give its path from the project")
        return {}
    target = {"to": step.get("to")} if "upload" in step else {}
    return {"action": action, "path": str(path), "sha256": sha256.hexdigest(), **target}


def _driver_branch(branch: int, gpu: GpuRequest | None, at: At) -> int:
    at.within(branch, _OLDEST_BRANCH, _NEWEST_BRANCH, "driver")
    if gpu is None:
        at.warn("driver", "the builder has no GPU, so the driver is installed but not tried; add `gpu` to try it")
    elif gpu.virtual:
        at.error("vgpu", "NVIDIA's public driver cannot run a vGPU; install your guest driver with `upload` and `run`")
    elif not gpu.cards.card.supports(branch):
        at.error("driver", f"{branch} cannot run {gpu.name}; use {gpu.cards.card.branches}")
    return branch
