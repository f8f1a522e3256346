"""`make demo` and `make demo-down`."""

import shutil
import subprocess
import sys

from gpufleet.cli.output import print_table
from sandbox import handle
from sandbox.tools import SandboxError

FOLDER = handle.ROOT / ".sandbox"
PROJECT = "gpufleet-sandbox"
_NEXT = """
Real Cluster API and CAPG controllers asked a simulated Compute Engine for these VMs.
CAREN cannot run here, so the API server accepted the Nutanix cluster and no machine follows.

To go on, edit Pulumi.dev.yaml and run:

  source .sandbox/env
  gpufleet check --stack dev
  pulumi up --stack dev
  gpufleet status --stack dev

`make demo-down` destroys the stack and stops the sandbox."""


def up() -> None:
    if not (sandbox := handle.find(FOLDER)):
        print("starting the sandbox ...", file=sys.stderr)
        sandbox = handle.start(FOLDER, outlive_caller=True)
    _pulumi(sandbox, "stack", "select", "--create", "dev")
    _pulumi(sandbox, "up", "--yes", "--skip-preview")
    print_vms(sandbox)
    print(_NEXT)


def down() -> None:
    if not (sandbox := handle.find(FOLDER)):
        print("The sandbox is not running.")
        return
    _pulumi(sandbox, "destroy", "--yes", "--skip-preview", "--stack", "dev")
    project = sandbox.project(PROJECT)
    print(f"VMs left: {len(project['vms'])}. Cloud resources of any kind left: {len(project['documents'])}.")
    sandbox.stop()
    shutil.rmtree(FOLDER)
    print("The sandbox has stopped.")


def print_vms(sandbox: handle.Sandbox, project: str = PROJECT) -> None:
    rows = [
        [
            vm["name"],
            vm["machineType"],
            (vm["acceleratorType"] or "-").rpartition("/")[2],
            vm["acceleratorCount"] or "-",
            vm["onHostMaintenance"] or "-",
            vm["provisioningModel"] or "STANDARD",
        ]
        for vm in sandbox.project(project)["vms"]
    ]
    print_table(["VM", "machine type", "accelerator", ">count", "maintenance", "provisioning"], sorted(rows))


def _pulumi(sandbox: handle.Sandbox, *arguments: str) -> None:
    command = [str(sandbox.folder / "bin/pulumi"), *arguments]
    if subprocess.run(command, cwd=handle.ROOT, env=sandbox.environment, check=False).returncode:
        raise SandboxError(f"`pulumi {arguments[0]}` failed. The sandbox still runs; `make sandbox-stop` ends it.")
