"""Upgrading the library replaces no worker, VM or image: today's code runs over what each release declared."""

import copy
import functools
import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from gpufleet import FleetError
from gpufleet.capi.objects import CLUSTER_LABEL
from gpufleet.management.client.annotations import OWNER
from gpufleet.values.trees import merged
from tests import releases, rolling
from tests.management import Management
from tests.recorder import rows_of, short_name
from tests.releases import FOLDER, FORMAT_1, FORMAT_2, RECORDS, Record, declared, name_of
from tests.samples import ROOT

STACKS = sorted(FOLDER.glob("*.yaml"))
# Whatever is not a cluster's object may differ from a record only so. Each is a pattern over `Kind name: path`.
IN_PLACE = [
    # These change only the state.
    r"\S+ \S+: options.(protect|ignoreChanges|retainOnDelete)",
    r"DeletionGuard \S+: added",
    r"Image \S+: options.(replaceOnChanges|customTimeouts)",
    # This keeps a flex-start batch from being ordered twice.
    r"ResourcePolicy \S+/order-of-[0-9]+: added",
    r"(Deletion|Teardown|pulumi-python) \S+: added",
    # Google marks the disks of running VMs as stateful, and recreates none for that.
    r"(Region)?InstanceGroupManager \S+: inputs.statefulDisks",
]
ROLLS_FOR_AN_URGENT_FIX = "rolls for an urgent fix"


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


def changes_since_release(released, declared):
    """The differences outside clusters' objects, apart from inputs that the run tells Pulumi to ignore."""
    current = with_indirect_dependencies(declared)
    found = [f"{short_name(urn)}: added" for urn in current.keys() - released.keys() if "$kubernetes:" not in urn]
    found += [f"{short_name(urn)}: removed" for urn in released.keys() - current.keys()]
    for urn in released.keys() & current.keys():
        ignored = tuple(
            f"inputs.{path}".replace("[0]", "") for path in current[urn]["options"].get("ignoreChanges", [])
        )
        paths = [each for each in differences(released[urn], current[urn]) if not each.startswith(ignored)]
        found += [f"{short_name(urn)}: {each}" for each in paths if "$kubernetes:" not in urn or " lost " in each]
    return sorted(change for change in found if not any(re.fullmatch(pattern, change) for pattern in IN_PLACE))


def upgraded(record):
    live = Management(record.resources, record.stack.parent)
    # Format 2 put its owner on each object, but only in a run that had a server.
    for item in live.items if record.commit == FORMAT_2 else ():
        if not item["kind"].endswith("Machine"):
            item["metadata"].setdefault("annotations", {})[OWNER] = "an earlier run"
    values = releases.upgraded(record.stack, releases.config_of(record.stack, record.edition))
    return live, values, live.up(values)


@pytest.mark.parametrize("record", RECORDS, ids=str)
def test_an_upgrade_replaces_no_worker_and_a_second_run_changes_nothing(record):
    live, values, first = upgraded(record)
    assert changes_since_release(record.resources, rows_of(first)) == []
    announced = [note for note in first.notes if ROLLS_FOR_AN_URGENT_FIX in note]
    assert all(name.endswith("control-plane") for name in first.rolled) and bool(first.rolled) == bool(announced)
    clusters = values.get("gpufleet:gcpClusters", {})
    ours = [entry.get("clusterName", name) for name, entry in clusters.items() if "adopt" not in entry]
    for template in live.of("GCPMachineTemplate"):
        if (
            template["metadata"]["labels"][CLUSTER_LABEL] in ours
            and "control-plane" not in template["metadata"]["name"]
        ):
            assert "serviceAccounts" in template["spec"]["template"]["spec"]
    stored, machines = copy.deepcopy(live.items), live.machines()
    live.up(values)
    assert live.machines() == machines
    assert [each for each in live.items if each not in stored] == []


@pytest.mark.parametrize("record", [each for each in RECORDS if not each.edition], ids=str)
def test_no_driver_restarts(record):
    """The chart hands running drivers over to the objects for each system, unless it upgrades drivers itself."""
    for urn, now in rows_of(upgraded(record)[2]).items():
        if re.fullmatch(r"HelmChartProxy \S+/gpu-operator", short_name(urn)):
            sides = record.resources[urn], now
            old, new = (yaml.safe_load(each["inputs"]["spec"]["valuesTemplate"]) for each in sides)
            changed = {change for change in differences(old, new) if change.startswith("driver.")}
            assert changed <= {"driver.nvidiaDriverCRD", "driver.upgradePolicy", "driver.env"}
            assert not changed or new["driver"]["upgradePolicy"]["autoUpgrade"] is False


@pytest.mark.parametrize("stack", releases.STACKS, ids=name_of)
def test_edition_means_nothing(stack):
    assert declared(stack) == declared(stack, edition=1) == declared(stack, edition=99)


def test_a_changed_default_with_no_migration_would_be_caught(monkeypatch):
    monkeypatch.setattr("gpufleet.gcp.hardware._DEFAULT_MACHINE_TYPE", "n2-standard-4")
    with pytest.raises(FleetError, match="differ from the file in instanceType"):
        upgraded(Record(FORMAT_1, FOLDER / "example-dev.yaml"))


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
        # An image's build, a template's VMs and our Pods use the others.
        if not {"image", "template", "start-gpu-health.sh", "metadata-guard.conf"} & set(script.parts):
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
