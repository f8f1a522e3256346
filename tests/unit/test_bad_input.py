"""Input that is huge once expanded, malformed around a secret, or a near miss."""

import json
import resource
import subprocess
import sys

import pytest

from tests.samples import bodies, checked, gcp_cluster, nutanix_cluster, valid

A = "us-central1-a"
TOP = "config:\n  gpufleet:gcpTemplates:\n"
LONG = "x" * 50_000


def repeated(text, times):
    return ", ".join(text.format(n=n) for n in range(times))


LARGE = {
    "aliases that nest": "".join(f"a{n + 1}: &a{n + 1} {'[' * 60}{f'*a{n}' if n else 0}{']' * 60}\n" for n in range(17))
    + "config: {gpufleet:gcpTemplates: *a17}",
    "merges that nest": "a0: &a0 {}\n"
    + "".join(f"a{n + 1}: &a{n + 1} {{<<: {'{k: ' * 50}*a{n}{'}' * 50}}}\n" for n in range(30))
    + "config: {gpufleet:gcpTemplates: *a30}",
    "an aliased text": f"a: &a {LONG}\nb: &b [{repeated('*a', 300)}]\nconfig: {{gpufleet:x: [{repeated('*b', 300)}]}}",
    "an aliased key": f"a: &a {{? {LONG} : 1}}\nb: &b [{repeated('*a', 300)}]\nconfig: {{x: [{repeated('*b', 300)}]}}",
    "many merges": f"{TOP}    t: {{<<: [{repeated('{{k{n}: 1}}', 20_000)}]}}",
    "missing references": f"{TOP}    {{{repeated('template-{n}: {{}}', 1000)}}}\n"
    f"  gpufleet:gcpGroups: {{{repeated('g{n}: {{templateRef: missing}}', 1000)}}}",
    "errors under a long name": f"{TOP}    ? {LONG}\n    : {{{repeated('k{n}: 1', 5000)}}}",
    "patches over many pools": "config:\n  gpufleet:gcpClusters:\n    c:\n"
    f"      pools: {{{repeated('p{n}: {{zones: [us-central1-a]}}', 300)}}}\n"
    f"      patches: [{{kind: MachineDeployment, merge: {{spec: {{a: [{repeated('{{k: {n}}}', 3000)}]}}}}}}, "
    f"{repeated('{{kind: MachineDeployment, json: [{{op: add, path: /spec/b, value: {n}}}]}}', 99)}]",
    "unknown sections": f"config: {{{repeated('gpufleet:k{n}: 1', 50_000)}}}",
}


@pytest.mark.parametrize("flags", [[], ["--json"]], ids=["text", "json"])
@pytest.mark.parametrize("name", LARGE)
def test_a_small_file_cannot_cause_much_work_or_output(name, flags, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
        # Only a runaway reaches this. It is no measure of speed.
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    (file := tmp_path / "stack.yaml").write_text(LARGE[name])
    command = [sys.executable, "-m", "gpufleet.cli", "check", file, *flags]
    done = subprocess.run(command, capture_output=True, preexec_fn=limit, check=False)
    assert done.returncode in (1, 2) and b"Traceback" not in done.stderr
    assert len(done.stdout + done.stderr) < 200_000


@pytest.mark.parametrize(
    "setting",
    [
        'gpufleet:nutanixVms: {v: {prism: "https://admin:hunter2@prism.invalid"}}',
        'gpufleet:nutanixVms: {v: {prism: "admin:a/b hunter2@prism.invalid"}}',
        f'gpufleet:nutanixVms: {{v: {{prism: "https://admin:hunter2{"x" * 99}@prism.invalid"}}}}',
        "gpufleet:nutanixVms: {v: {prism: {url: a, password:hunter2}}}",
        'gpufleet:nutanixVms: {v: {prism: {"https://admin:hunter2@prism.invalid"}}}',
        "gpufleet:credentials: {p: {password:hunter2}}",
        "gpufleet:credentials: {p: {password: a,hunter2,hunter2}}",
        "gpufleet:credentials: {p: {password: a,passwordhunter2}}",
    ],
)
def test_a_misplaced_password_is_not_printed(setting, cli, tmp_path):
    (file := tmp_path / "stack.yaml").write_text(f"config:\n  {setting}")
    for ran in cli("check", file), cli("check", file, "--json"):
        assert ran.code and "hunter2" not in ran.out + ran.err


@pytest.mark.parametrize(
    ("url", "is_refused"),
    [("https://a:b/c@host", True), ("https://a:1/c@host", True), ("oci://a@h", True), ("https://h:8443/x", False)],
)
def test_a_chart_repository_holds_no_login(url, is_refused):
    assert checked(gcpClusters={"c": gcp_cluster(addons={"cni": {"repoUrl": url}})})[1].failed == is_refused


@pytest.mark.parametrize("template", [{"startupScript": "\ud83d"}, {"metadata": {"\ud83d": "a"}}, {"\ud83d": 1}])
def test_half_a_character_is_an_error(template, cli, tmp_path):
    config = {"gpufleet:gcpTemplates": json.dumps({"t": template, "\ud83d": {}})}
    (file := tmp_path / "stack.yaml").write_text(json.dumps({"config": config}))
    assert cli("check", file).code == cli("check", file, "--json").code == 1


@pytest.mark.parametrize(
    ("key", "code"),
    [
        ("gpuflet:gcpClusters", 1),
        ("GPUFleet:gcpGroups", 1),
        ("gpu-fleet:nutanixVm", 1),
        ("app:gpufleet.gcpClusters", 1),
        ("gpu:gcpClusters", 1),
        ("app:gcpClusters", 0),
        ("gpufleet-prod:clusters", 0),
    ],
)
def test_a_section_under_a_near_miss_of_our_namespace_is_an_error(key, code, cli, tmp_path):
    (file := tmp_path / "stack.yaml").write_text(json.dumps({"config": {key: {"a": {}}}}))
    assert cli("check", file).code == code


def with_nulls(**pool):
    defaults = {"gpu": {"type": "a100", "count": 8}, "zones": [A], "bootDisk": {"sizeGib": 77, "type": "pd-ssd"}}
    return {"c": gcp_cluster(machineDefaults=defaults) | {"pools": {"p": pool}}}


def test_null_unsets_a_default():
    def machine(**pool):
        return bodies(valid(gcpClusters=with_nulls(**pool)), "GCPMachineTemplate")[-1]["spec"]["template"]["spec"]

    assert machine(gpu=None)["instanceType"] == "e2-standard-4"
    disk = machine(bootDisk={"sizeGib": None})
    assert (disk["rootDeviceSize"], disk["rootDeviceType"]) == (100, "pd-ssd")
    assert machine(replicas=None, rollout={"maxSurge": None}, taints=[{"key": "a", "value": None}]) == machine()


def test_a_pools_device_id_overrides_a_default_name():
    cluster = nutanix_cluster(machineDefaults={"gpu": {"name": "Ampere 40"}}) | {
        "pools": {"p": {"gpu": {"deviceId": 7}}}
    }
    topology = json.dumps(bodies(valid(nutanixClusters={"c": cluster}), "Cluster"))
    assert '"deviceID": 7' in topology and "Ampere" not in topology
