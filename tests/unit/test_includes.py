"""Shared files beneath a stack, in the commands and under Pulumi."""

import json

import pytest
import yaml

import gpufleet
from gpufleet.config.stack_file import read_stack_file
from tests import mocks
from tests.samples import ENCRYPTED, gcp_cluster, nutanix_cluster

STACK = "Pulumi.dev.yaml"


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def written(name, *include, **sections):
        config = {f"gpufleet:{key}": value for key, value in sections.items()}
        config |= {"gpufleet:include": list(include)} if include else {}
        config |= {"kubernetes:context": "management"} if name.startswith("Pulumi.") else {}
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_text(yaml.safe_dump({"config": config}, sort_keys=False))
        return config

    return written


def train(**keys):
    return {"gcpClusters": {"train": keys}}


def merged_train(tmp_path):
    return read_stack_file(tmp_path / STACK).config.values["gpufleet:gcpClusters"]["train"]


def test_maps_merge_lists_replace_and_later_files_win(write, tmp_path):
    write("shared/first.yaml", "deep.yaml", **train(a={"x": 1, "y": 1}, b=[1, 2]))
    write("shared/deep.yaml", **train(a={"w": 0, "x": 0}, gone={"x": 0}))
    write("second.yaml", "shared/deep.yaml", **train(a={"y": 2}, b=[3]))
    write(STACK, "shared\\first.yaml", "./second.yaml", **train(a={"z": 3}, gone=None))
    assert merged_train(tmp_path) == {"a": {"w": 0, "x": 1, "y": 2, "z": 3}, "b": [3]}


def test_a_null_unsets_an_entry_a_pool_and_what_machine_defaults_would_then_give(write, cli, tmp_path):
    gpu = {"gpu": {"type": "l4"}, "zones": ["us-central1-a"]}
    base = gcp_cluster(machineDefaults=gpu) | {"pools": {"a": gpu, "b": gpu, "c": gpu}}
    write("base.yaml", gcpClusters={"train": base, "other": gcp_cluster()})
    write(STACK, "base.yaml", gcpClusters={"other": None, "train": {"pools": {"a": None, "b": {"gpu": None}}}})
    lines = json.loads(cli("cost", STACK, "--json").out)["lines"]
    assert {line["name"]: line["gpu"] for line in lines if line["kind"] == "machines"} == {
        "train/control-plane": None,
        "train/b": None,
        "train/c": "nvidia-l4",
    }


def test_every_way_in_gives_what_one_file_would(write, cli):
    cluster = nutanix_cluster(storageContainer="s")
    addons = {"username": "c", "password": ENCRYPTED}
    whole = write(
        "Pulumi.whole.yaml",
        nutanixClusters={"edge": cluster},
        credentials={"prism": {"username": "a", "password": ENCRYPTED}, "addons": addons},
    )
    write("base.yaml", nutanixClusters={"edge": nutanix_cluster()}, credentials={"prism": {"username": "a"}})
    split = write(
        STACK,
        "base.yaml",
        nutanixClusters={"edge": {"storageContainer": "s"}},
        credentials={"prism": {"password": ENCRYPTED}, "addons": addons},
    )
    # Pulumi hands its configuration on decrypted.
    whole, split = (json.loads(json.dumps(each).replace(json.dumps(ENCRYPTED), '"b"')) for each in (whole, split))
    piped = json.dumps(
        {
            key: {"value": json.dumps(value), "objectValue": value, "secret": key.endswith("credentials")}
            for key, value in split.items()
        }
    )
    expected = cli("render", "Pulumi.whole.yaml").out
    assert "storageContainer: s" in expected
    assert cli("render", STACK).out == cli("render", "-", stdin=piped.encode()).out == expected

    def declared(config):
        return sorted(
            (each.request.name, each.request.type, str(each.inputs)) for each in mocks.run_stack(config).resources
        )

    assert declared(split) == declared(whole)


def test_a_problem_points_at_the_file_and_line_that_caused_it(write, cli, tmp_path):
    write("base.yaml", gcpClusters={"train": gcp_cluster(podCidr="bad", serviceCidr="overridden")})
    config = write(STACK, "base.yaml", **train(serviceCidr="worse", pools={"gpu": {"zones": ["nowhere"]}}))
    found = {}
    for each in json.loads(cli("check", STACK, "--json").out)["problems"]:
        found[each["file"], each["path"]] = (tmp_path / each["file"]).read_text().splitlines()[each["line"] - 1].strip()
    assert found == {
        ("base.yaml", "gcpClusters.train.podCidr"): "podCidr: bad",
        (STACK, "gcpClusters.train.serviceCidr"): "serviceCidr: worse",
        (STACK, "gcpClusters.train.pools.gpu.zones[0]"): "- nowhere",
    }
    with pytest.raises(gpufleet.FleetError, match=r"podCidr: base.yaml:\d+:\d+: 'bad'") as raised:
        mocks.run_stack(config)
    assert str(raised.value).count("base.yaml") == 1


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (None, "'base.yaml' is not a file"),
        ("config:\n  gpufleet:include: [base.yaml]", "base.yaml:2:22: error: these files include each other"),
        ("config:\n  gpufleet:include: other.yaml", "is a list of paths"),
        ("config: [a", "invalid YAML"),
        ("gpufleet:gcpClusters: {}", "base.yaml:1:1: error: a shared file has only the key `config`"),
        ("config:\n  gcp:project: a", "base.yaml:2:3: error: Pulumi never reads this file"),
        ("config:\n  gpufleet:credentials: {a: {password: {secure: canary}}}", "cannot hold a secret"),
        ("config:\n  gpufleet:credentials: {a: {token: canary}}", "cannot hold a secret"),
        ("config:\n  gpufleet:gcpClusters: {a: {project: {secure: canary}}}", "cannot hold a secret"),
    ],
)
def test_a_bad_include_is_named_and_nothing_is_declared(write, cli, tmp_path, content, says):
    config, result = write(STACK, "base.yaml", gcpClusters={"train": gcp_cluster()}), mocks.Result()
    if content:
        (tmp_path / "base.yaml").write_text(content)
    ran = cli("check", STACK)
    assert ran.code == 2 and says in ran.err and "canary" not in ran.err
    with pytest.raises(gpufleet.FleetError, match=says.rpartition("error: ")[2]):
        mocks.run_stack(config, result=result)
    assert result.resources == []


def test_the_limits_hold_for_the_total(write, cli):
    for name in "ab":
        write(f"{name}.yaml", **train(text="x" * 5 * 2**20))
    write(STACK, "a.yaml", "b.yaml")
    assert "8 MiB in all" in cli("check", STACK).err


def test_a_file_that_many_include_is_read_once(write, cli):
    for level in range(40):
        write(f"{level}.yaml", *[f"{level + 1}.yaml"] * 2)
    write("40.yaml", gcpClusters={"train": gcp_cluster()})
    write(STACK, "0.yaml")
    assert cli("check", STACK).out == f"{STACK}: no problems\n"


def test_a_fleet_too_large_for_pulumis_config_fits_in_an_include(write, cli):
    large = {
        "gcpClusters": {
            f"c{n}": gcp_cluster(clusterLabels={f"key-{k}": "v" * 60 for k in range(99)}) for n in range(20)
        }
    }
    write(STACK, **large)
    assert "gpufleet:include" in cli("check", STACK).out
    write("base.yaml", **large)
    write(STACK, "base.yaml")
    assert cli("check", STACK).out == f"{STACK}: no problems\n"


def test_a_near_miss_of_the_key_is_an_error_since_its_entries_would_be_deleted(cli, tmp_path):
    (file := tmp_path / STACK).write_text("config:\n  gpuflet:include: [base.yaml]\n")
    assert "write gpufleet:include" in cli("check", file).out


@pytest.mark.parametrize(
    ("written", "is_refused"), [("pools:", True), ("pools:\n        gpu:", True), ("pools: null", False)]
)
def test_a_key_with_nothing_after_it_does_not_remove_what_a_shared_file_gives(write, tmp_path, written, is_refused):
    write("shared.yaml", **train(**gcp_cluster()))
    text = f"config:\n  gpufleet:include: [shared.yaml]\n  gpufleet:gcpClusters:\n    train:\n      {written}\n"
    (tmp_path / STACK).write_text(text)
    problems = read_stack_file(tmp_path / STACK).report.problems
    assert any("nothing is written here" in problem.message for problem in problems) == is_refused
