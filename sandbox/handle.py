"""Starts, finds and stops a sandbox, from any process."""

import contextlib
import dataclasses
import json
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from sandbox import tools
from sandbox.apiserver import Api
from sandbox.processes import closed_network, wait_for
from sandbox.steps import SandboxError, step

CONTEXT = "gpufleet-sandbox"
ROOT = Path(__file__).parent.parent
# Pulumi.dev.yaml is encrypted with this, and guards nothing.
PASSPHRASE = "sandbox"
_STATE = "sandbox.json"
_MARKER = "server.log"


@dataclass(frozen=True)
class Sandbox:
    folder: Path
    pid: int
    started: float
    management: Api
    compute: Api

    @property
    def kubeconfig(self) -> Path:
        return self.folder / "kubeconfig"

    @property
    def google_key(self) -> Path:
        return self.folder / "google-key.json"

    @property
    def shell_environment(self) -> dict[str, str]:
        """What a shell needs to run `pulumi`, `kubectl` and `gpufleet` here."""
        return {
            "PATH": os.pathsep.join([str(self.folder / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]),
            "KUBECONFIG": str(self.kubeconfig),
            "PULUMI_BACKEND_URL": (self.folder / "state").as_uri(),
            "PULUMI_HOME": str(self.folder / "pulumi"),
            "PULUMI_CONFIG_PASSPHRASE": PASSPHRASE,
            "PULUMI_SKIP_UPDATE_CHECK": "true",
            "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
            "PULUMI_IGNORE_AMBIENT_PLUGINS": "false",
            "GOOGLE_COMPUTE_CUSTOM_ENDPOINT": f"{self.compute.url}/compute/v1/",
            "GOOGLE_RESOURCE_MANAGER_CUSTOM_ENDPOINT": f"{self.compute.url}/manager/v1/",
            "GOOGLE_SERVICE_USAGE_CUSTOM_ENDPOINT": f"{self.compute.url}/manager/v1/",
            "GOOGLE_ORG_POLICY_CUSTOM_ENDPOINT": f"{self.compute.url}/manager/v1/",
            "GOOGLE_OAUTH_ACCESS_TOKEN": self.compute.token,
            "REQUESTS_CA_BUNDLE": self.compute.authority,
        }

    @property
    def environment(self) -> dict[str, str]:
        """The same for a child process, which is also cut off from every other host."""
        return {**os.environ, **self.shell_environment, **closed_network()}

    def project(self, name: str, **switches: Any) -> Any:
        """A simulated Google project's documents, requests and VMs, after setting any `stock` or `quota`."""
        return self.compute.patch(f"/simulator/projects/{name}", switches)

    def save(self) -> None:
        (self.folder / "env").write_text(
            "".join(f"export {name}={shlex.quote(value)}\n" for name, value in self.shell_environment.items())
        )
        draft = self.folder / f"{_STATE}.new"
        draft.write_text(json.dumps(dataclasses.asdict(self), default=str))
        draft.rename(self.folder / _STATE)

    def stop(self) -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            psutil.Process(self.pid).terminate()
        wait_for("the sandbox to stop", lambda: not find(self.folder))


def find(folder: Path) -> Sandbox | None:
    try:
        state = json.loads((folder / _STATE).read_text())
        process = psutil.Process(state["pid"])
        # The id may have passed to another process since.
        if abs(process.create_time() - state["started"]) > 2 or process.status() == psutil.STATUS_ZOMBIE:
            return None
    except (FileNotFoundError, psutil.NoSuchProcess):
        return None
    return Sandbox(folder, state["pid"], state["started"], Api(**state["management"]), Api(**state["compute"]))


def start(folder: Path, *, outlive_caller: bool) -> Sandbox:
    """A new sandbox is empty, and so is its Pulumi state."""
    for tool in tools.FOR_DEMO:
        tool.install()
    with step("starting the sandbox"):
        return _start(folder, outlive_caller=outlive_caller)


def _start(folder: Path, *, outlive_caller: bool) -> Sandbox:
    if (folder / _MARKER).exists():
        shutil.rmtree(folder)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / "state").mkdir()
    _link_programs(folder / "bin")
    owner = [] if outlive_caller else [f"--owner={os.getpid()}"]
    with (folder / _MARKER).open("wb") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", "sandbox", "serve", str(folder), *owner],
            cwd=ROOT,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )

    def running() -> Sandbox | None:
        if server.poll() is not None:
            raise SandboxError(f"the sandbox did not start:\n{(folder / _MARKER).read_text()[-2000:]}")
        return find(folder)

    try:
        return wait_for("the sandbox", running, seconds=300)
    except BaseException:
        server.terminate()
        raise


def _link_programs(folder: Path) -> None:
    """Only these, since a conda environment's `bin` also has a Python of its own."""
    folder.mkdir()
    programs = [
        *(tools.PULUMI.install() / "bin").glob("pulumi*"),
        tools.KUBERNETES_PLUGIN.install() / "bin/pulumi-resource-kubernetes",
        tools.KUBERNETES.install() / "bin/kubectl",
    ]
    for program in programs:
        (folder / program.name).symlink_to(program)
