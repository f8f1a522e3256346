"""Upgrading the library replaces no resource and rolls no node.

Each snapshot is what an example registered in a release. Add to one with UPDATE_SNAPSHOTS=1, which changes
only what this test allows to change.
"""

import json
import os

import pytest

from gpufleet.inputs.credentials import Encrypted
from gpufleet.inputs.stack_file import read_stack_file
from gpufleet.inputs.trees import map_leaves
from gpufleet.nutanix.placement import Placement
from gpufleet.nutanix.vm import component as vm_component
from tests import mocks
from tests.samples import ROOT

EXAMPLES = [ROOT / "Pulumi.dev.yaml", *sorted(ROOT.glob("examples/Pulumi.*.yaml"))]
# These update in place, and no machine restarts for them.
HARMLESS_TO_UPDATE = ("ConfigMapPatch", "Deployment", "MachineHealthCheck", "Role")


def registered(path):
    values = map_leaves(
        dict(read_stack_file(path).config.values), lambda leaf: '{"type" : 0}' if isinstance(leaf, Encrypted) else leaf
    )
    # The CSI login may hold no colon, and Google's key must be JSON.
    for credentials in values.get("gpufleet:credentials", {}).values():
        credentials.update({"password": "password"} if "password" in credentials else {})
    return {each.urn: mocks.revealed(each.inputs) for each in mocks.run_stack(values).resources}


def disruptions(released, current):
    def essence(urn, inputs):
        metadata = inputs.get("metadata", {})
        if "apiVersion" not in inputs:
            return inputs
        identity = metadata["name"], metadata["namespace"]
        harmless = urn.split("::")[2].rpartition(":")[2] in HARMLESS_TO_UPDATE
        return identity if harmless else (identity, {**inputs, "metadata": None})

    return [urn for urn in released if urn not in current or essence(urn, released[urn]) != essence(urn, current[urn])]


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setattr("gpufleet.fleet.Fleet.check_live", lambda _: None)
    monkeypatch.setattr(vm_component, "find_placement", lambda *_, image, **__: Placement("pe", ["vlan"], image, []))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_new_code_over_released_state(path):
    snapshot, current = ROOT / "tests/snapshots" / f"{path.stem.partition('.')[2]}.json", registered(path)
    assert disruptions(json.loads(snapshot.read_text()) if snapshot.exists() else {}, current) == []
    if os.environ.get("UPDATE_SNAPSHOTS"):
        rows = (f"{json.dumps(urn)}: {json.dumps(inputs, sort_keys=True)}" for urn, inputs in sorted(current.items()))
        snapshot.write_text("{\n" + ",\n".join(rows) + "\n}\n")
    assert json.loads(snapshot.read_text()) == current


def test_a_changed_default_would_be_caught(monkeypatch):
    released = registered(EXAMPLES[0])
    monkeypatch.setattr("gpufleet.gcp.hardware._DEFAULT_MACHINE_TYPE", "n2-standard-4")
    assert {urn.rpartition("::")[2] for urn in disruptions(released, registered(EXAMPLES[0]))} == {
        "train/control-plane"
    }
