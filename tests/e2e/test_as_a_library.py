"""gpufleet as another team gets it: installed outside the checkout, and driven by a recent Pulumi."""

import json
import subprocess
import sys
import zipfile

from sandbox import tools
from sandbox.handle import CONTEXT
from tests.e2e.installs import new_environment
from tests.samples import IMAGE, ROOT

CONSUMER = (ROOT / "examples/consumer/__main__.py").read_text()
THROUGH_THE_HOST = """
import pulumi, pulumi_kubernetes
provider = pulumi_kubernetes.Provider("management", context="gpufleet-sandbox")
args = pulumi.Config().require_object("args")
args["machineDefaults"]["image"] = pulumi.Output.from_input(args["machineDefaults"]["image"])
if pulumi.Config().get_bool("outputForRecord"):
    args["machineDefaults"] = provider.id.apply(lambda _: {})
opts = pulumi.ResourceOptions(providers=[provider])
pulumi.ComponentResource("gpufleet:index:GcpCluster", "train", args, opts, remote=True)
"""


def test_the_wheel_holds_the_package_its_data_and_nothing_else(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {name.split("/")[0].split("-")[0] for name in names} == {"gpufleet"}
    for part in (
        "py.typed",
        "stack.schema.json",
        "gcp/data/prices.json",
        "image/scripts/clean_guest.sh",
        "licenses/LICENSE",
    ):
        assert any(name.endswith(part) for name in names), part


def test_it_installs_from_a_git_url_with_its_command(tmp_path):
    folder = new_environment(tmp_path / "venv", f"git+{ROOT.as_uri()}")
    assert "g2-standard-48" in subprocess.check_output(
        [folder / "bin/gpufleet", "gpus", "gcp", "l4", "-n", "4"], cwd=tmp_path, text=True
    )


def test_a_consumers_mypy_passes_the_example_and_catches_a_misspelt_key(installed, tmp_path):
    (tmp_path / "good.py").write_text(CONSUMER)
    (tmp_path / "bad.py").write_text('import gpufleet\ngpufleet.GcpInstanceTemplate("t", {"machine_typ": "x"})\n')
    (tmp_path / "mypy.ini").write_text("[mypy]\n[mypy-pulumi_kubernetes.*]\nfollow_imports = skip\n")
    command = [sys.executable, "-m", "mypy", f"--python-executable={installed}/bin/python", "good.py", "bad.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert 'Extra key "machine_typ"' in output and "good.py" not in output, output


def test_a_consumer_stack_uses_the_kubeconfig_on_a_recent_pulumi(new_stack, installed):
    program = f"import components\n{CONSUMER}\npulumi.export('from', [gpufleet.__file__, components.OWNER])\n"
    stack = new_stack(program=program, virtualenv=installed, pulumi=tools.RECENT_PULUMI.install() / "bin/pulumi")
    (stack.folder / "components").mkdir()
    (stack.folder / "components/__init__.py").write_text("OWNER = 'the consumer'\n")
    settings = {"managementContext": CONTEXT, "project": stack.id, "namespace": stack.id}
    stack.set(
        {f"gpufleet:{key}": value for key, value in settings.items()} | {"pulumi:disable-default-providers": ["*"]}
    )
    stack.set_secret("googleKey", stack.sandbox.google_key.read_text())
    stack.pulumi("up", "--yes")
    outputs = stack.outputs()
    assert outputs["from"][0].startswith(str(installed)) and outputs["from"][1] == "the consumer"
    assert "another stack" in stack.kubectl(outputs["kubeconfig"])("get", "configmap", "greeting", "-o", "yaml")
    vms = stack.vms()
    assert sorted(vm["acceleratorCount"] for vm in vms.values()) == [0, 0, 0, 1]
    assert stack.up("--refresh").steps == set()
    stack.destroy(ok=False)
    assert stack.vms() == vms
    stack.set({"gpufleet:protect": "false"})
    stack.up()
    stack.destroy()
    stack.assert_nothing_left()


def planned_objects(run):
    events = (json.loads(line).get("resourcePreEvent", {}).get("metadata") for line in run.events.splitlines())
    steps = [step for step in events if step and step["type"].startswith("kubernetes:")]
    # An owner's UID is new in each dry run.
    for step in steps:
        step["new"]["inputs"].get("metadata", {}).pop("ownerReferences", None)
    return {step["urn"]: step["new"]["inputs"] for step in steps}


def test_the_provider_host_declares_the_same_objects_and_drops_no_argument(new_stack):
    stack = new_stack()
    pool = {"replicas": 2, "sharing": {"timeSlices": 2}, "taints": [{"key": "a", "effect": "NoExecute"}]}
    patch = {"kind": "GCPMachineTemplate", "merge": {"spec": {"template": {"spec": {"rootDeviceSize": 77}}}}}
    stack.add_gcp_cluster(pools={"gpu": pool}, patches=[patch], machineDefaults={"image": IMAGE, "allow": ["patch"]})
    in_process = planned_objects(stack.preview())

    (plugin := stack.folder / "bin/pulumi-resource-gpufleet").parent.mkdir()
    plugin.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{ROOT}/provider" "$@"\n')
    plugin.chmod(0o755)
    stack.environment["PATH"] = f"{plugin.parent}:{stack.environment['PATH']}"
    (stack.folder / "__main__.py").write_text(THROUGH_THE_HOST)
    args = json.loads(json.loads(stack.pulumi("config", "--json").output)["gpufleet:gcpClusters"]["value"])["train"]
    stack.set({"gpufleet:gcpClusters": None, "gpufleet:args": args})
    assert len(in_process) > 10 and planned_objects(stack.preview()) == in_process

    stack.set({"gpufleet:args": {"pools": {"gpu": {"replica": 3}}}, "gpufleet:outputForRecord": "true"})
    # The calling program's SDK adds a traceback of its own to any error from a remote component.
    output = stack.pulumi("preview", ok=False, traceback_ok=True).output
    assert "did you mean replicas" in output and "this value is needed at preview" in output
