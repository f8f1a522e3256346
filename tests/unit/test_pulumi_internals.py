"""Each use of Pulumi beyond its public API still works. If one fails, see its reason in `pulumi_internals.py`."""

import itertools
import re
import subprocess
import sys

import pulumi
import pytest

import gpufleet
from gpufleet import pulumi_internals
from gpufleet.gcp.resources import compute_sdk
from tests import mocks
from tests.samples import ROOT


def test_every_key_of_the_config_can_be_listed():
    seen = {}
    mocks.run(lambda: seen.update(pulumi_internals.all_config()), config={"any:key": "value"})
    assert seen == {"any:key": "value"}


def test_a_value_can_be_awaited_though_it_is_unknown():
    seen = []

    async def read():
        outputs = map(pulumi.Output.from_input, ["known", pulumi.UNKNOWN])
        seen.extend([await pulumi_internals.value_of(output) for output in outputs])

    mocks.run(lambda: pulumi.export("done", pulumi.Output.from_input(read())), preview=True)
    assert seen == ["known", pulumi.UNKNOWN]


def test_a_constructor_can_wait_for_an_output_and_can_tell_that_it_runs_on_mocks():
    seen = []

    def program():
        seen.append(pulumi_internals.block_on(pulumi_internals.value_of(pulumi.Output.from_input("known"))))
        seen.append(pulumi_internals.is_mocked())

    mocks.run(program)
    assert seen == ["known", True]


def test_a_schema_can_be_inferred_from_a_component():
    schema = pulumi_internals.component_schema([gpufleet.GcpInstanceTemplate])
    assert list(schema["resources"]["gpufleet:index:GcpInstanceTemplate"]["properties"]) == ["selfLink"]


def test_a_generated_sdk_says_which_inputs_are_blocks():
    inputs = pulumi_internals.inputs_of(compute_sdk().InstanceTemplateArgs)
    assert (inputs["disks"], inputs["scheduling"]) == ("InstanceTemplateDisk", "InstanceTemplateScheduling")
    assert inputs["description"] is None


@pytest.mark.parametrize(
    "steps",
    itertools.permutations(["import gpufleet.host", "from gpufleet.gcp.compute_client import *; Compute(None)"]),
)
def test_googles_client_and_the_provider_host_load_in_either_order(steps, monkeypatch):
    monkeypatch.setenv("GOOGLE_OAUTH_ACCESS_TOKEN", "fake")
    monkeypatch.setenv("GOOGLE_COMPUTE_CUSTOM_ENDPOINT", "https://127.0.0.1:1")
    done = subprocess.run([sys.executable, "-c", "\n".join(steps)], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def test_no_other_module_goes_past_the_public_api():
    private = re.compile(
        r"from pulumi\.runtime|pulumi\.runtime\.(config|proto|rpc|settings)|experimental|\.future\("
        r"|tracebacklimit|getpgrp"
    )
    files = (ROOT / "components").rglob("*.py")
    assert [path.name for path in files if private.search(path.read_text())] == ["pulumi_internals.py"]
