"""Installs the sandbox's programs into the user's cache, once: conda-forge packages and pinned Go modules."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpufleet"
_GO_MODULES = Path(__file__).parent / "go"
_GO_VERSION = (1, 26)
_PROGRESS_SECONDS = 15


class SandboxError(Exception):
    """Something that the user can act on."""


@dataclass(frozen=True)
class Conda:
    name: str
    packages: Sequence[str]

    def install(self) -> Path:
        def create(prefix: Path) -> None:
            conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
            if not conda:
                raise SandboxError("the sandbox needs micromamba or conda on PATH; see https://mamba.readthedocs.io")
            command = [conda, "create", "-y", "-p", str(prefix), "--override-channels", "-c", "conda-forge"]
            run_with_progress(f"installing {self.name}", [*command, *self.packages])

        return once(self.name, " ".join(self.packages).encode(), create)


@dataclass(frozen=True)
class GoModule:
    name: str
    programs: Mapping[str, str]
    """The package of each program."""
    with_config: Sequence[str] = field(default=())
    """The programs whose CRDs and webhook registrations are kept beside them."""
    folders: Mapping[str, str] = field(default_factory=dict)
    """Folders to keep beside the programs, each by its path from the first program's package."""
    cgo: bool = False

    def install(self) -> Path:
        source = _GO_MODULES / self.name

        def build(target: Path) -> None:
            go = _go()
            compiler = {"CGO_ENABLED": "1", "CC": shutil.which("gcc") or _conda_gcc()} if self.cgo else {}

            def folder_of(package: str) -> Path:
                listing = [go, "list", "-f", "{{.Dir}}", package]
                return Path(subprocess.check_output(listing, cwd=source, text=True).strip())

            for program, package in self.programs.items():
                # Unoptimised code builds in about half the time.
                flags = ["-gcflags=all=-N -l", "-ldflags=-s -w", "-buildvcs=false"]
                command = [go, "build", *flags, "-o", str(target / "bin" / program), package]
                doing = f"building {program}, which can take minutes the first time"
                run_with_progress(doing, command, source, compiler)
            for program in self.with_config:
                config = folder_of(self.programs[program]) / "config"
                (kept := target / "config" / program).mkdir(parents=True)
                for manifest in [*config.glob("crd/bases/*.yaml"), config / "webhook/manifests.yaml"]:
                    shutil.copyfile(manifest, kept / manifest.name)
            for name, path in self.folders.items():
                _copy_writable(folder_of(next(iter(self.programs.values()))) / path, target / name)

        return once(self.name, b"".join(file.read_bytes() for file in sorted(source.iterdir())), build)


KUBERNETES = Conda("kubernetes", ["kubernetes-server=1.34", "kubernetes-client=1.34", "etcd"])
PULUMI = Conda("pulumi", ["pulumi-core=3.125", "pulumi-sdk-python=3.125"])
OPENTOFU = Conda("opentofu", ["opentofu=1.11", "terraform-provider-google=7.33"])
BUBBLEWRAP = Conda("bubblewrap", ["bubblewrap"])
_GCC = Conda("gcc", ["gcc"])
_GO = Conda("go", [f"go-nocgo={_GO_VERSION[0]}.{_GO_VERSION[1]}"])

_CONTROLLERS = {
    "capi": "sigs.k8s.io/cluster-api",
    "kubeadm-bootstrap": "sigs.k8s.io/cluster-api/bootstrap/kubeadm",
    "kubeadm-control-plane": "sigs.k8s.io/cluster-api/controlplane/kubeadm",
    "capg": "sigs.k8s.io/cluster-api-provider-gcp",
}
CLUSTER_API = GoModule("cluster-api", _CONTROLLERS, list(_CONTROLLERS))
HELM_ADDON = GoModule("helm-addon", {"caaph": "sigs.k8s.io/cluster-api-addon-provider-helm"}, ["caaph"])
KUBERNETES_PROVIDER = GoModule("kubernetes-provider", {"pulumi-resource-kubernetes": "."})
RECENT_PULUMI = GoModule("pulumi", {"pulumi": "github.com/pulumi/pulumi/pkg/v3/cmd/pulumi"})
GPU_OPERATOR = GoModule(
    "gpu-operator",
    {"gpu-operator": "github.com/NVIDIA/gpu-operator/cmd/gpu-operator"},
    folders={"chart": "../../deployments/gpu-operator", "opt": "../../assets", "opt/manifests": "../../manifests"},
)
CONTAINER_RUNTIME = GoModule(
    "container-runtime",
    {
        "containerd": "github.com/containerd/containerd/v2/cmd/containerd",
        "nvidia-ctk-installer": "github.com/NVIDIA/nvidia-container-toolkit/cmd/nvidia-ctk-installer",
    },
    cgo=True,
)

FOR_DEMO: Sequence[Conda | GoModule] = (
    KUBERNETES,
    PULUMI,
    BUBBLEWRAP,
    CLUSTER_API,
    HELM_ADDON,
    KUBERNETES_PROVIDER,
    GPU_OPERATOR,
)
FOR_TESTS: Sequence[Conda | GoModule] = (*FOR_DEMO, OPENTOFU, CONTAINER_RUNTIME, RECENT_PULUMI)


def once(name: str, recipe: bytes, make: Callable[[Path], None]) -> Path:
    target = CACHE / f"{name}-{hashlib.sha256(recipe).hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with target.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (target / "complete").exists():
            shutil.rmtree(target, ignore_errors=True)
            make(target)
            (target / "complete").touch()
    return target


def _go() -> str:
    if go := shutil.which("go"):
        found = re.search(r"go(\d+)\.(\d+)", subprocess.check_output([go, "version"], text=True))
        if found and tuple(map(int, found.groups())) >= _GO_VERSION:
            return go
    return str(_GO.install() / "bin/go")


def _conda_gcc() -> str:
    return str(_GCC.install() / "bin/gcc")


def _copy_writable(source: Path, target: Path) -> None:
    """Go's module cache is read-only, and a copy that kept its modes could not be added to or removed."""
    for file in filter(Path.is_file, source.rglob("*")):
        (copy := target / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def run_with_progress(
    doing: str, command: Sequence[str], cwd: Path | None = None, variables: Mapping[str, str] | None = None
) -> None:
    print(f"{doing} ...", file=sys.stderr, flush=True)
    started = time.monotonic()
    environment = {**os.environ, "CGO_ENABLED": "0", "GOTOOLCHAIN": "auto", **(variables or {})}
    with subprocess.Popen(
        command, cwd=cwd, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        while True:
            try:
                output, _ = process.communicate(timeout=_PROGRESS_SECONDS)
                break
            except subprocess.TimeoutExpired:
                print(f"  {time.monotonic() - started:.0f} s", file=sys.stderr, flush=True)
    if process.returncode:
        raise SandboxError(f"failed while {doing}:\n{output[-3000:]}")
