"""Installs the sandbox's programs into the user's cache, once: conda-forge packages and pinned Go modules."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sandbox.steps import SandboxError, run_step

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpufleet"
_GO_MODULES = Path(__file__).parent / "go"
_GO_VERSION = (1, 26)
# Unoptimised code with no debugging data builds in less than half the time.
_GO_FLAGS = ("-gcflags=all=-N -l -dwarf=false", "-ldflags=-s -w", "-buildvcs=false")
# The compiler and the linker are Go programs too. They collect their garbage only when near this limit.
_GO_VARIABLES = {"CGO_ENABLED": "0", "GOTOOLCHAIN": "auto", "GOGC": "off", "GOMEMLIMIT": "1GiB"}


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
            run_step(f"installing {self.name}", [*command, *self.packages])

        return once(self.name, " ".join(self.packages).encode(), create)


@dataclass(frozen=True)
class GoModule:
    name: str
    programs: Mapping[str, str]
    """The package of each program."""
    with_config: bool = False
    """Whether each program's CRDs and webhook registrations are kept beside it."""
    folders: Mapping[str, str] = field(default_factory=dict)
    """Folders to keep beside the programs, each by its path from the first program's package."""
    cgo: bool = False
    tags: Sequence[str] = ()

    @property
    def recipe(self) -> bytes:
        return b"".join(file.read_bytes() for file in sorted((_GO_MODULES / self.name).iterdir()))

    def install(self) -> Path:
        source = _GO_MODULES / self.name

        def build(target: Path) -> None:
            go = _go()
            compiler = {"CGO_ENABLED": "1", "CC": shutil.which("gcc") or _conda_gcc()} if self.cgo else {}

            def folder_of(package: str) -> Path:
                listing = [go, "list", "-f", "{{.Dir}}", package]
                return Path(subprocess.check_output(listing, cwd=source, text=True).strip())

            for program, package in self.programs.items():
                command = [
                    go,
                    "build",
                    *_GO_FLAGS,
                    f"-tags={','.join(self.tags)}",
                    "-o",
                    str(target / "bin" / program),
                    package,
                ]
                run_step(f"building {program}", command, source, _GO_VARIABLES | compiler)
            for program, package in self.programs.items() if self.with_config else ():
                config = folder_of(package) / "config"
                (kept := target / "config" / program).mkdir(parents=True)
                for manifest in [*config.glob("crd/bases/*.yaml"), config / "webhook/manifests.yaml"]:
                    shutil.copyfile(manifest, kept / manifest.name)
            for name, path in self.folders.items():
                _copy_writable(folder_of(next(iter(self.programs.values()))) / path, target / name)

        return once(self.name, self.recipe, build)


@dataclass(frozen=True)
class Plugin:
    """A Pulumi provider: the release where that can be downloaded, and otherwise a build of the same source."""

    name: str
    version: str
    source: GoModule

    def install(self) -> Path:
        if not _is_complete(_folder_for(self.source.name, self.source.recipe)):
            try:
                return once(f"{self.name}-plugin", self.version.encode(), self._download)
            except SandboxError:
                print("The download failed, so the plugin is built instead.", file=sys.stderr)
        return self.source.install()

    def _download(self, target: Path) -> None:
        mirror = [f"--server={url}"] if (url := os.environ.get("GPUFLEET_PLUGIN_SERVER")) else []
        command = [str(PULUMI.install() / "bin/pulumi"), "plugin", "install", "resource", self.name, self.version]
        variables = {"PULUMI_HOME": str(target), "PULUMI_SKIP_UPDATE_CHECK": "true"}
        run_step(f"downloading Pulumi's {self.name} plugin", [*command, *mirror], variables=variables)
        (target / "bin").symlink_to(f"plugins/resource-{self.name}-v{self.version}")


KUBERNETES = Conda("kubernetes", ["kubernetes-server=1.34", "kubernetes-client=1.34", "etcd"])
PULUMI = Conda("pulumi", ["pulumi-core=3.125", "pulumi-sdk-python=3.125"])
OPENTOFU = Conda("opentofu", ["opentofu=1.11", "terraform-provider-google=7.33"])
BUBBLEWRAP = Conda("bubblewrap", ["bubblewrap"])
WORKFLOW_TOOLS = Conda("workflow", ["actionlint=1.7", "shellcheck", "gh=2"])
_GCC = Conda("gcc", ["gcc"])
_GO = Conda("go", [f"go-nocgo={_GO_VERSION[0]}.{_GO_VERSION[1]}"])

_KUBEADM = {
    "kubeadm-bootstrap": "sigs.k8s.io/cluster-api/bootstrap/kubeadm",
    "kubeadm-control-plane": "sigs.k8s.io/cluster-api/controlplane/kubeadm",
}
_CLUSTER_APIS = {
    "v1.14": GoModule("cluster-api", {"capi": "sigs.k8s.io/cluster-api/core", **_KUBEADM}, with_config=True),
    # Nutanix needs this older one, so `make e2e-long` runs some tests on it.
    "v1.12": GoModule("cluster-api-v1.12", {"capi": "sigs.k8s.io/cluster-api", **_KUBEADM}, with_config=True),
}
CLUSTER_API = _CLUSTER_APIS[os.environ.get("GPUFLEET_CLUSTER_API", "v1.14")]
# These two are built against the same libraries, so one module compiles those once.
PROVIDERS = GoModule(
    "providers",
    {"capg": "sigs.k8s.io/cluster-api-provider-gcp", "caaph": "sigs.k8s.io/cluster-api-addon-provider-helm"},
    with_config=True,
)
KUBERNETES_PROVIDER = GoModule("kubernetes-provider", {"pulumi-resource-kubernetes": "."})
KUBERNETES_PLUGIN = Plugin("kubernetes", "4.25.0", KUBERNETES_PROVIDER)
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
# Only `make e2e-long` and `make node-test` need this. The tag leaves out Google's client for the metadata server.
PROBLEM_DETECTOR = GoModule(
    "problem-detector",
    {"node-problem-detector": "k8s.io/node-problem-detector/cmd/nodeproblemdetector"},
    tags=["disable_stackdriver_exporter"],
)

Tool = Conda | GoModule | Plugin
FOR_DEMO: Sequence[Tool] = (KUBERNETES, PULUMI, BUBBLEWRAP, KUBERNETES_PLUGIN, CLUSTER_API, PROVIDERS, GPU_OPERATOR)
# The provider is built first, so that the tests download none, and run the same one on every machine.
FOR_TESTS: Sequence[Tool] = (KUBERNETES_PROVIDER, *FOR_DEMO, OPENTOFU, CONTAINER_RUNTIME, RECENT_PULUMI, WORKFLOW_TOOLS)


def once(name: str, recipe: bytes, make: Callable[[Path], None]) -> Path:
    target = _folder_for(name, recipe)
    CACHE.mkdir(parents=True, exist_ok=True)
    with target.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _is_complete(target):
            shutil.rmtree(target, ignore_errors=True)
            make(target)
            (target / "complete").touch()
    return target


def _folder_for(name: str, recipe: bytes) -> Path:
    return CACHE / f"{name}-{hashlib.sha256(recipe).hexdigest()[:12]}"


def _is_complete(folder: Path) -> bool:
    return (folder / "complete").exists()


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
