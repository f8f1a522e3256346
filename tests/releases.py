"""What a released format declares, recorded by running that release's own code on mocks.

`python -m tests.releases` writes the records again. They can change only if a stack beside them is added.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from gpufleet.checks.credentials import Encrypted
from gpufleet.config.stack_file import read_stack_file
from gpufleet.values.trees import map_leaves
from tests.recorder import record
from tests.samples import ROOT

FORMAT_1 = "d11894d353e46edb5d86bbf77617d0cea35ae985"
FOLDER = ROOT / "tests/released/format-1"
STACKS = sorted(FOLDER.glob("*.yaml"))


def check_out(commit, folder):
    """The folder to put first on Python's path, to import gpufleet as it was at that commit."""
    archive = subprocess.check_output(["git", "archive", commit, "components"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder / "components"


def declared(path):
    """What today's code declares."""
    return record(_config(path), path.parent, ["gpufleet.fleet.check.Fleet.check_live"])


def _config(path):
    values = map_leaves(
        dict(read_stack_file(path).config.values), lambda leaf: '{"type" : 0}' if isinstance(leaf, Encrypted) else leaf
    )
    # The CSI login may hold no colon, and Google's key must be JSON.
    for credentials in values.get("gpufleet:credentials", {}).values():
        credentials.update({"password": "password"} if "password" in credentials else {})
    return values


def write_records(code):
    silenced = ["gpufleet.fleet.Fleet.check_live", "gpufleet.stack.log_stuck_machines"]
    command, environment = (
        [sys.executable, "-m", "tests.recorder", FOLDER, *silenced],
        os.environ | {"PYTHONPATH": str(code)},
    )
    for path in STACKS:
        printed = subprocess.check_output(
            command, input=json.dumps(_config(path)), cwd=ROOT, env=environment, text=True
        )
        rows = (
            f"{json.dumps(urn)}: {json.dumps(each, sort_keys=True)}"
            for urn, each in sorted(json.loads(printed).items())
        )
        path.with_suffix(".json").write_text("{\n" + ",\n".join(rows) + "\n}\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_records(check_out(FORMAT_1, Path(scratch)))
