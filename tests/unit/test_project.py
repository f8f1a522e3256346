"""Generated files are current, and the code keeps to its structure. `lint-imports` holds the layers."""

import gc
import importlib.metadata
import json
import pkgutil
import re
import tomllib
from types import FunctionType, ModuleType

import jsonschema
import pytest
import yaml

from gpufleet.checks.report import At, Report
from gpufleet.checks.rules import Rule
from gpufleet.config.stack_file import read_stack_file
from gpufleet.fleet.check import check_fleet
from gpufleet.fleet.schema import stack_schema
from gpufleet.host import Host
from gpufleet.values.wording import snake_case
from scripts.generate import generated_files
from tests.releases import STACKS, name_of
from tests.samples import ROOT

PACKAGE = ROOT / "components/gpufleet"


def test_generated_files_are_current():
    stale = [path.name for path, content in generated_files().items() if path.read_text(encoding="utf-8") != content]
    assert stale == [], "run `make generate`"


def test_the_editor_schema_accepts_the_examples_and_refuses_a_misspelt_key():
    validator = jsonschema.Draft7Validator(json.loads((PACKAGE / "stack.schema.json").read_text()))
    for path in ROOT.glob("examples/Pulumi.*.yaml"):
        validator.validate(yaml.safe_load(path.read_text()))
    assert not validator.is_valid({"config": {"gpufleet:gcpTemplates": {"t": {"machinetype": "x"}}}})


def test_the_provider_schema_has_no_dangling_type():
    text = Host().schema
    types = json.loads(text)["types"]
    references = {part.partition('"')[0] for part in text.split('"#/types/')[1:]}
    assert references == types.keys()


def test_generic_code_names_no_cloud():
    cloud = re.compile(r"gcp|google|capg|nutanix|capx|caren|prism", re.IGNORECASE)
    files = [
        path for folder in ("capi", "management", "machines", "sections") for path in (PACKAGE / folder).rglob("*.py")
    ]
    assert len(files) > 30 and [path.name for path in files if cloud.search(path.read_text())] == []


def test_every_rule_is_reported_somewhere():
    used = {name for path in PACKAGE.rglob("*.py") for name in re.findall(r"\bRule\.([A-Z_]+)", path.read_text())}
    assert used == Rule.__members__.keys()


def test_no_key_is_hidden_by_a_member_of_the_cursor():
    records = stack_schema()["definitions"].values()
    keys = {snake_case(key) for record in records for key in record["properties"]}
    assert len(keys) > 100 and keys.isdisjoint(dir(At))


@pytest.mark.parametrize("path", STACKS, ids=name_of)
def test_no_plan_or_rendered_object_can_reach_a_report(path):
    stack = read_stack_file(path)
    unseen, seen = [[entry.plan, entry.rendered] for entry in check_fleet(stack.config, stack.report).entries], set()
    while unseen:
        item = unseen.pop()
        assert not isinstance(item, Report)
        if id(item) not in seen and not isinstance(item, type | ModuleType | FunctionType):
            seen.add(id(item))
            unseen += gc.get_referents(item)
    assert len(seen) > 50


def test_what_the_state_names_by_its_path_is_still_there():
    assert pkgutil.resolve_name("gpufleet.nutanix.image.resource:ImageBuilder")
    assert pkgutil.resolve_name("gpufleet.management.apply.deletion:Deleter")


def test_the_program_pins_what_the_tests_ran_on():
    pins = re.findall(r"^([\w-]+)==(\S+)$", (ROOT / "requirements.txt").read_text(), re.MULTILINE)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    needed = {re.match(r"[\w-]+", each)[0] for each in [*project["dependencies"], *extras["gcp"], *extras["nutanix"]]}
    assert dict(pins) == {name: importlib.metadata.version(name) for name in needed}
