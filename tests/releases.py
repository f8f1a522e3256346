"""What each released format declares, recorded by running that release's own code on mocks.

`python -m tests.releases` writes the records again. They can change only if a stack beside them is added.
"""

import copy
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

from gpufleet.checks.credentials import Encrypted
from gpufleet.config.stack_file import read_stack_file
from gpufleet.values.trees import map_leaves, merged
from tests.recorder import record
from tests.samples import ROOT

FORMAT_1 = "d11894d353e46edb5d86bbf77617d0cea35ae985"
FORMAT_2 = "f19901fa2a3ea9b31cc497a6b5b2901b7eff0cd6"
FORMAT_3 = "810d2f05b27c0f254d5a6cd4801c555ebfe76ec4"
RELEASED = ROOT / "tests/released"
FOLDER = RELEASED / "format-1"
STACKS = sorted(RELEASED.glob("format-*/*.yaml"))
_SECTIONS = ("gpufleet:gcp", "gpufleet:nutanix")
_ASKS_THE_CLOUDS = {
    FORMAT_1: ["gpufleet.fleet.Fleet.check_live", "gpufleet.stack.log_stuck_machines"],
    FORMAT_2: ["gpufleet.fleet.check.Fleet.check_live"],
    FORMAT_3: ["gpufleet.fleet.check.Fleet.check_live"],
}
# Edition 2 refused what these files only drew a warning for. Each is given the line that its refusal asks for.
_ALLOWED = {
    "format-1/gcp-clusters": {
        "gpufleet:gcpClusters": {"every-key": {"controlPlane": {"allow": ["local-ssd", "endpoint-access"]}}}
    },
    "format-1/example-staging": {"gpufleet:gcpClusters": {"train": {"controlPlane": {"allow": ["endpoint-access"]}}}},
    "format-1/derived": {
        "gpufleet:gcpTemplates": {f"k80-x{count}": {"allow": ["gpu-retired", "vm-driver"]} for count in (1, 2, 4, 8)}
    },
}


@dataclass(frozen=True)
class Record:
    """One stack file as one release declared it."""

    commit: str
    stack: Path
    edition: int | None = None

    @property
    def path(self):
        folder = RELEASED / ("format-1" if self.commit == FORMAT_1 else "format-2")
        older = "" if self.stack.parent == folder else f"{self.stack.parent.name}."
        edition = f".edition-{self.edition}" if self.edition else ""
        return folder / f"{older}{self.stack.stem}{edition}.json"

    @property
    def resources(self):
        """Each resource's inputs and options, by URN."""
        return json.loads(self.path.read_text())

    def __str__(self):
        return name_of(self.path)


def name_of(path):
    return f"{path.parent.name}/{path.stem}"


def _records():
    for stack in STACKS:
        if stack.parent == FOLDER:
            yield Record(FORMAT_1, stack)
        if not stack.stem.startswith("example-"):
            yield Record(FORMAT_2, stack)
            yield Record(FORMAT_2, stack, edition=2)


RECORDS = list(_records())


def check_out(commit, folder):
    """The folder to put first on Python's path, to import gpufleet as it was at that commit."""
    archive = subprocess.check_output(["git", "archive", commit, "components"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder / "components"


def declared(stack, edition=None):
    """What today's code declares for a new stack."""
    return record(upgraded(stack, config_of(stack, edition)), stack.parent, ["gpufleet.fleet.check.Fleet.check_live"])


def config_of(stack, edition=None):
    """A stack's config as the engine would give it, with `edition` in every entry if there is one."""
    values = map_leaves(
        dict(read_stack_file(stack).config.values), lambda leaf: '{"type" : 0}' if isinstance(leaf, Encrypted) else leaf
    )
    # The CSI login may hold no colon, and Google's key must be JSON.
    for credentials in values.get("gpufleet:credentials", {}).values():
        credentials.update({"password": "password"} if "password" in credentials else {})
    for key, entries in values.items():
        if edition and key.startswith(_SECTIONS):
            values[key] = {name: {**entry, "edition": edition} for name, entry in entries.items()}
    return values


def with_allow(stack, values):
    return merged(values, _ALLOWED.get(name_of(stack), {}))


def upgraded(stack, values):
    """The config after the upgrade steps that CHANGELOG.md asks for."""
    values = copy.deepcopy(with_allow(stack, values))
    for vm in values.get("gpufleet:nutanixVms", {}).values():
        vm["allow"] = [*vm.get("allow", []), "unverified-tls"]
    for cluster in values.get("gpufleet:nutanixClusters", {}).values():
        registries = cluster.get("registries", [])
        for registry in registries if any(each.get("mirror") for each in registries) else ():
            registry.update({"throughMirror": True} if "credentials" in registry and "mirror" not in registry else {})
    return values


def write_rows(path, rows):
    """Writes a JSON map with one line for each key, so that a change shows well in a diff."""
    lines = (f"{json.dumps(key)}: {json.dumps(value, sort_keys=True)}" for key, value in sorted(rows.items()))
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def declared_by(commit, code, values, folder=ROOT):
    """What a release declares for a stack's config. `code` is what `check_out` gave for that commit."""
    command = [sys.executable, "-m", "tests.recorder", folder, *_ASKS_THE_CLOUDS[commit]]
    environment = os.environ | {"PYTHONPATH": str(code)}
    # No release knows this key of the samples, so today's run also adds it to a cluster that runs.
    for name in values.get("gpufleet:nutanixClusters", {}):
        values = merged(values, {"gpufleet:nutanixClusters": {name: {"prism": {"addonCredentials": None}}}})
    return json.loads(subprocess.check_output(command, input=json.dumps(values), cwd=ROOT, env=environment, text=True))


def _write(each, code):
    values = config_of(each.stack, each.edition)
    values = with_allow(each.stack, values) if each.edition else values
    write_rows(each.path, declared_by(each.commit, code, values, each.stack.parent))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        releases = {commit: check_out(commit, Path(scratch, commit)) for commit in (FORMAT_1, FORMAT_2)}
        for each in RECORDS:
            _write(each, releases[each.commit])
