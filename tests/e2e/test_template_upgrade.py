"""An instance template that format 2 made, under the real engine, with a stand-in for the gcp provider."""

import json

import pytest

from sandbox import tools
from tests.e2e.harness import with_echo_provider
from tests.releases import FORMAT_2

REPLACED = {"replace InstanceTemplate t"}


def script_of(stack):
    resources = json.loads(stack.saved_state())["deployment"]["resources"]
    (template,) = (each for each in resources if each["type"].endswith("instanceTemplate:InstanceTemplate"))
    return template["outputs"]["metadata"]["startup-script"]


@pytest.mark.parametrize("pulumi", [tools.PULUMI, tools.RECENT_PULUMI], ids=["oldest", "recent"])
def test_a_new_installer_replaces_no_template_and_every_edit_does(new_stack, pulumi):
    stack = new_stack(pulumi=pulumi.install() / "bin/pulumi")
    with_echo_provider(stack)

    def edit(**keys):
        stack.set({"gpufleet:gcpTemplates": {"t": keys}})

    edit(gpu={"type": "v100"}, publicIp=True, startupScript="echo a")
    with stack.on_release(FORMAT_2):
        stack.up()
    old = script_of(stack)
    edit(startupScript="echo b")
    assert "run once without that edit" in stack.preview(ok=False).output
    edit(startupScript="echo a")
    assert stack.up().steps == stack.up().steps == set() and script_of(stack) == old
    edit(machineType="n1-standard-8")
    assert stack.up().steps == REPLACED and "installer/latest" in old and "installer/latest" not in script_of(stack)
    edit(startupScript="echo b")
    assert stack.up().steps == REPLACED and stack.up().steps == set()
