"""Upgrading the library replaces no resource and rolls no node: today's code declares what format 1 did."""

import functools
import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from gpufleet.values.trees import merged
from tests import releases, rolling
from tests.recorder import short_name
from tests.releases import FOLDER, FORMAT_1, FORMAT_2, declared, name_of
from tests.samples import ROOT

STACKS = sorted(FOLDER.glob("*.yaml"))
# Every difference from format 1, as a pattern over `Kind name: path`. Each is applied in place.
MENDED = [
    # The provider's own wait, which now counts the whole control plane and every pool.
    r"Cluster \S+: inputs.metadata.annotations.pulumi.com/waitFor",
    # These change only the state. They protect machines that a failed run has not put behind the guard.
    r"(KubeadmControlPlane|GCPCluster) \S+: options.protect",
    r"DeletionGuard \S+: added",
    # These keep a flex-start batch from being ordered twice, and a fulfilled one from failing a destroy.
    r"ResourcePolicy \S+/order-of-[0-9]+: added",
    r"(Region)?ResizeRequest \S+: options.retainOnDelete",
    r"(Secret|SecretPatch|ClusterResourceSet) \S+/prism-login: added",
    r"VirtualMachineV2 \S+: options.ignoreChanges",
    r"Deployment \S+/autoscaler: inputs.spec.template.spec.containers",
    r"GCPCluster \S+: inputs.spec.network.minPortsPerVm",
    r"HelmChartProxy \S+/gpu-operator: inputs.spec.valuesTemplate",
    r"KubeadmControlPlane \S+: inputs.spec.machineTemplate.spec.deletion",
    r"MachineDeployment \S+: inputs.metadata.annotations.capacity.cluster-autoscaler.kubernetes.io/labels",
    r"MachineDrainRule \S+/cni: added",
    r"MachineHealthCheck \S+: inputs.spec.checks.unhealthyNodeConditions",
]


def differences(old, new, path=""):
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            yield from differences(old.get(key), new.get(key), f"{path}.{key}".lstrip("."))
    elif path == "options.dependencies":
        yield from (f"{path} lost {name}" for name in old or [] if name not in (new or []))
    elif old != new:
        yield path


def with_indirect_dependencies(resources):
    """The order of a run follows from these, whichever of them are declared."""
    # Entries of two sections may have one name, and so may their guards.
    direct = {}
    for urn, record in resources.items():
        direct.setdefault(short_name(urn), []).extend(record["options"].get("dependencies", []))

    @functools.cache
    def needs(name):
        return frozenset(direct[name]).union(*map(needs, direct[name]))

    return {urn: merged(each, {"options": {"dependencies": needs(short_name(urn))}}) for urn, each in resources.items()}


def changes_since_release(path):
    released, current = json.loads(path.with_suffix(".json").read_text()), with_indirect_dependencies(declared(path))
    found = [f"{short_name(urn)}: added" for urn in current.keys() - released.keys()]
    found += [f"{short_name(urn)}: removed" for urn in released.keys() - current.keys()]
    for urn in released.keys() & current.keys():
        found += [f"{short_name(urn)}: {each}" for each in differences(released[urn], current[urn])]
    return sorted(change for change in found if not any(re.fullmatch(mended, change) for mended in MENDED))


@pytest.mark.parametrize("path", STACKS, ids=lambda path: path.stem)
def test_todays_code_declares_what_format_1_did(path):
    assert changes_since_release(path) == []


@pytest.mark.parametrize("path", STACKS, ids=lambda path: path.stem)
def test_the_operators_values_change_in_nothing_that_restarts_a_driver(path):
    released = json.loads(path.with_suffix(".json").read_text())
    for urn, record in declared(path).items():
        if re.fullmatch(r"HelmChartProxy \S+/gpu-operator", short_name(urn)):
            old, new = (yaml.safe_load(each["inputs"]["spec"]["valuesTemplate"]) for each in (released[urn], record))
            changed = {change.partition(".")[0] for change in differences(old, new)}
            assert "toolkit" in changed and changed <= {"toolkit", "node-feature-discovery"}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("example-*.yaml")), ids=lambda path: path.stem)
def test_every_example_of_format_1_still_renders(path, cli):
    assert cli("render", path).code == 0


def test_a_changed_default_would_be_caught(monkeypatch):
    monkeypatch.setattr("gpufleet.gcp.hardware._DEFAULT_MACHINE_TYPE", "n2-standard-4")
    changes = changes_since_release(FOLDER / "example-dev.yaml")
    assert "GCPMachineTemplate train/control-plane: inputs.metadata.name" in changes


@pytest.mark.parametrize("stack", releases.STACKS, ids=name_of)
def test_nothing_that_replaces_a_machine_changes_until_it_is_recorded(stack):
    recorded = {
        key.partition(" ")[2]: each
        for key, each in json.loads(rolling.SNAPSHOT.read_text()).items()
        if key.startswith(f"{name_of(stack)} ")
    }
    assert rolling.digests(stack) == recorded, "see 'Changing what a node is made from' in docs/contributing.md"


def test_a_comment_in_a_nodes_script_would_be_caught(monkeypatch):
    stack, read = releases.RELEASED / "format-2/gcp-clusters.yaml", Path.read_text
    before = rolling.digests(stack)
    for script in (ROOT / "components").glob("gpufleet/*/**/scripts/*"):
        if "image" not in script.parts and "template" not in script.parts:
            edited = lambda path, script=script, **options: read(path, **options) + "# a" * (path == script)  # noqa: E731
            monkeypatch.setattr(Path, "read_text", edited)
            assert rolling.digests(stack) != before, script


@pytest.mark.parametrize(("commit", "stacks"), [(FORMAT_1, STACKS), (FORMAT_2, releases.STACKS)], ids=["1", "2"])
def test_the_recorded_stacks_set_every_key_of_their_format(commit, stacks):
    command = ["git", "show", f"{commit}:components/gpufleet/stack.schema.json"]
    schema = json.loads(subprocess.check_output(command, cwd=ROOT))
    records = schema["definitions"]

    def keys_set(value, shape):
        if "$ref" in shape:
            name = shape["$ref"].rpartition("/")[2]
            for key, child in value.items() if isinstance(value, dict) else ():
                yield f"{name}.{key}"
                yield from keys_set(child, records[name]["properties"][key])
        elif inner := shape.get("items") or shape.get("additionalProperties"):
            for child in value.values() if isinstance(value, dict) else value:
                yield from keys_set(child, inner)

    sections = schema["properties"]["config"]["properties"]
    found = {
        key
        for path in stacks
        for section, entries in releases.config_of(path, 2 if commit == FORMAT_2 else None).items()
        for key in keys_set(entries, sections.get(section, {}))
    }
    every_key = {f"{name}.{key}" for name, record in records.items() for key in record["properties"]}
    # A control plane refuses a GPU.
    assert every_key - found == {"GcpControlPlaneArgs.gpu", "NutanixControlPlaneArgs.gpu"}
