"""Generated files are current, and imports point one way."""

import ast
import json
import os
import subprocess
import sys

import jsonschema
import yaml

from gpufleet.host import Host
from scripts.generate import generated_files
from tests.samples import ROOT

PACKAGE = ROOT / "components/gpufleet"
MAY_IMPORT = {
    "inputs": set(),
    "nvidia": {"inputs"},
    "capi": {"inputs", "nvidia"},
    "gcp": {"inputs", "nvidia", "capi"},
    "nutanix": {"inputs", "nvidia", "capi"},
}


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


def test_imports_point_one_way():
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0]
        modules = (node.module for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom))
        imported = {module.split(".")[1] for module in modules if module.startswith("gpufleet.")} - {layer}
        assert imported <= MAY_IMPORT.get(layer, imported), path
        assert "fleet" not in imported or layer in ("stack.py", "cli"), path


def test_googles_client_loads_inside_the_provider_host():
    program = "import gpufleet.host, gpufleet.gcp.compute_client as client; client.Compute(None)"
    environment = os.environ | {
        "GOOGLE_OAUTH_ACCESS_TOKEN": "fake",
        "GOOGLE_COMPUTE_CUSTOM_ENDPOINT": "https://127.0.0.1:1",
    }
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
