import importlib.metadata
import json
import re
import shlex
from types import SimpleNamespace

import pytest
import typer
import yaml

from gpufleet.cli import build_app
from gpufleet.cli.render import render
from tests.samples import IMAGE, NUTANIX_MACHINE, NUTANIX_VM, PRISM, gcp_cluster, nutanix_cluster, write_stack

A, B = "us-central1-a", "us-central1-b"


@pytest.fixture
def stack(tmp_path):
    return lambda name="stack", **sections: write_stack(tmp_path / f"{name}.yaml", **sections)


@pytest.fixture
def diff(cli, stack):
    def run(old, new):
        files = stack("old", **old), stack("new", **new)
        report = json.loads(cli("diff", *files, "--json").out)
        text = cli("diff", *files)
        assert text.code == bool(report["refused"]) and all(change["name"] in text.out for change in report["changes"])
        return report

    return run


def train(**changes):
    return {"gcpClusters": {"train": gcp_cluster(**changes)}}


@pytest.mark.parametrize("arguments", [["check"], ["check", "missing.yaml"], ["cost", "."], ["gpus", "gcp", "l5"]])
def test_a_wrong_call_exits_with_2(cli, arguments):
    assert cli(*arguments).code == 2


def test_render_redacts_every_secret_and_keeps_problems_off_stdout(cli, stack):
    addons = {"gpuOperator": {"values": {"apiToken": "in-the-file"}}}
    entry = nutanix_cluster(storageContainer="s", addons=addons)
    code, out, err = cli("render", stack(nutanixClusters={"edge": entry}))
    secrets = [body["stringData"] for body in yaml.safe_load_all(out) if body["kind"] == "Secret"]
    assert (code, secrets) == (0, [{key: "[secret]"} for key in ("credentials", "credentials", "key", "manifest.yaml")])
    assert "plain-secret" in err and "canary" not in out + err


def test_cost_adds_machine_and_attached_gpus_and_never_calls_the_unknown_zero(cli, stack):
    pools = {
        "gpu": {"gpu": {"type": "t4", "count": 2}, "zones": [A, B], "autoscaling": {"min": 0, "max": 3}},
        "big": {"gpu": {"type": "b200"}, "zones": [B], "provisioning": "spot"},
    }
    file = stack(**train(pools=pools))
    report = json.loads(cli("cost", file, "--json").out)
    lines = {line["name"]: line for line in report["lines"]}
    # n1-standard-8 at $0.38, and two T4s at $0.35.
    assert lines["train/gpu"]["hourly"] == {"min": 0, "max": pytest.approx(3 * 1.08, abs=0.001)}
    assert lines["train/big"]["monthly"] == {"min": None, "max": None}
    assert report["totals"]["gpus"] == {"min": 8, "max": 14}
    assert report["totals"]["unpriced"] == ["train/big", "train/big (disks)"]
    assert all(
        text in cli("cost", file).out
        for text in ("total, at least", "2026-03", "Not included: whatever is billed by traffic")
    )


def test_where_four_l4s_can_be_had(cli):
    offers = json.loads(cli("gpus", "gcp", "L4", "--count", "4", "--json").out)["offers"]
    assert {offer["machineType"] for offer in offers} == {"g2-standard-48"}
    prices = [offer["hourly"] for offer in offers]
    assert len(prices) > 10 and prices == sorted(prices)
    table = cli("gpus", "gcp", "l4", "-n", "4", "-r", "europe-west1").out
    assert "europe-west1 " in table and "europe-west4" not in table


def test_diff_says_which_pool_rolls_why_and_how_many_gpus_it_needs_spare(diff):
    pools = {"gpu": {"zones": [A, B], "replicas": 4}, "other": {"zones": [A]}}
    report = diff(train(pools=pools), train(pools=pools | {"gpu": pools["gpu"] | {"gpu": {"count": 2}}}))
    (change,) = report["changes"]
    assert (change["name"], change["actions"], change["spareGpus"]) == ("train/gpu", ["roll"], 4)
    assert change["reasons"] == ["pools.gpu.gpu.count: none -> 2"]
    assert report["cost"]["after"]["hourly"]["max"] > report["cost"]["before"]["hourly"]["max"]


@pytest.mark.parametrize(
    ("edit", "actions"),
    [
        ({"pools": {"gpu": {"machineType": "g2-standard-4", "rollout": {"maxSurge": 0}}}}, {}),
        ({"pools": {"gpu": {"replicas": 3}}}, {"train/gpu": ["grow"]}),
        ({"pools": {"gpu": {"zones": [B]}}}, {"train/gpu": ["move"]}),
        (
            {"pools": {"gpu": None, "new": {"zones": [A]}}},
            {
                "train/gpu": ["delete"],
                "train/gpu-health (add-on)": ["delete"],
                "train/gpu-operator (add-on)": ["delete"],
                "train/new": ["create"],
            },
        ),
        ({"driver": {"version": "595.91.07"}}, {"train/gpu-operator (add-on)": ["update"]}),
        ({"addons": {"cni": {"repoUrl": "oci://mirror.invalid"}}}, {"train/cni (add-on)": ["replace"]}),
        ({"pools": {"gpu": {"zones": [A, B], "zoneSizes": {A: 0, B: 2}}}}, {"train/gpu": ["grow", "move"]}),
        (
            {
                "kubernetesVersion": "v1.37.0",
                "machineDefaults": {"image": "capi-v1-37-0"},
                "pools": {"gpu": {"holdUpgrade": True}},
            },
            {"train/control-plane": ["roll"], "train/gpu": ["held"]},
        ),
    ],
)
def test_diff_actions(diff, edit, actions):
    assert {change["name"]: change["actions"] for change in diff(train(), train(**edit))["changes"]} == actions


@pytest.mark.parametrize(
    ("new", "rule"),
    [
        (train(project="other-project", machineDefaults={"image": IMAGE}), "immutable"),
        (train(kubernetesVersion="v1.38.0", machineDefaults={"image": "capi"}), "version"),
        ({"gcpClusters": {"renamed": gcp_cluster()}}, "protected"),
    ],
)
def test_diff_reports_what_up_would_refuse(diff, new, rule):
    assert [problem["rule"] for problem in diff(train(), new)["refused"]] == [rule]


def test_diff_covers_nutanix_templates_and_groups(diff):
    def fleet(count):
        return {
            "nutanixClusters": {"edge": nutanix_cluster(pools={"gpu": {"gpu": {"count": count}}, "cpu": {}})},
            "gcpTemplates": {"t": {"gpu": {"type": "l4", "count": count}}},
            "gcpGroups": {"g": {"templateRef": "t", "zones": [A], "rollout": {"maxSurge": 1}}},
        }

    changes = {
        change["name"]: (change["actions"], change["spareGpus"]) for change in diff(fleet(1), fleet(2))["changes"]
    }
    assert changes == {"t (template)": (["replace"], 0), "g": (["roll"], 2), "edge/gpu": (["roll"], 0)}


def test_diff_says_that_moving_a_group_replaces_it(diff):
    def fleet(zone):
        return {"gcpGroups": {"g": {"template": "theirs", "zones": [zone], "rollout": {"automatic": False}}}}

    report = diff(fleet(A), fleet(B))
    assert [change["actions"] for change in report["changes"]] == [["replace"]]
    assert report["cost"]["after"]["unpriced"] == ["g"] and report["cost"]["after"]["hourly"]["min"] is None


def test_on_nutanix_a_hold_keeps_a_pool_through_an_upgrade_and_a_new_image(diff):
    def fleet(version, build=""):
        changes = {"kubernetesVersion": version, "machineDefaults": {"image": version + build}}
        return {"nutanixClusters": {"edge": nutanix_cluster(**changes, pools={"gpu": {"holdUpgrade": True}})}}

    for new in fleet("v1.37.0"), fleet("v1.36.8", "-b"):
        assert diff(fleet("v1.36.8"), new)["changes"][-1]["actions"] == ["held"]


def test_spot_has_its_own_price(cli, stack):
    templates = {
        model: {"gpu": {"type": "l4"}, "region": "us-central1", "provisioning": model} for model in ("spot", "standard")
    }
    spot, standard = json.loads(cli("cost", stack(gcpTemplates=templates), "--json").out)["lines"]
    assert 0 < spot["hourlyEach"] < standard["hourlyEach"] == pytest.approx(0.71, abs=0.01)


def test_diff_says_what_happens_to_a_vm_and_to_each_kind_of_image(diff):
    def fleet(count):
        imported = {"prism": PRISM, "url": f"https://images.invalid/{count}.img", "checksum": str(count) * 64}
        built = {"prism": PRISM, **NUTANIX_MACHINE, "build": {"steps": [{"run": f"echo {count}"}]}}
        vms = {"desk": {**NUTANIX_VM, "gpu": {"name": "Ampere 40", "count": count}}}
        vms["plain"] = NUTANIX_VM
        return {"nutanixImages": {"a": imported, "b": built}, "nutanixVms": vms}

    changes = {change["name"]: change for change in diff(fleet(1), fleet(2))["changes"]}
    actions = {name: change["actions"] for name, change in changes.items()}
    assert actions == {"a (image)": ["import"], "b (image)": ["build"], "desk": ["update"]}
    assert changes["desk"]["reasons"] == [
        "gpu.count: 1 -> 2",
        "gpu.count: needs the VM off, and `pulumi up` refuses to cut its power, so shut its guest down first",
    ]


def test_a_group_that_does_not_update_itself_rolls_nothing(diff):
    def fleet(template):
        return {"gcpGroups": {"g": {"template": template, "zones": [A], "rollout": {"automatic": False}}}}

    assert diff(fleet("a"), fleet("b"))["changes"][0]["actions"] == ["new VMs only"]


@pytest.mark.parametrize(
    ("size", "shown"), [({"replicas": 3}, "1 -> 3"), ({"autoscaling": {"min": 0, "max": 3}}, "1 -> 0 to 3")]
)
def test_diff_shows_a_size_as_a_count_or_a_range(cli, stack, size, shown):
    assert re.search(
        f"{shown}(?! to)", cli("diff", stack("old", **train()), stack("new", **train(pools={"gpu": size}))).out
    )


def test_strict_fails_on_a_warning_alone(cli, tmp_path):
    for gpu, code in ("t4", 1), ("l4", 0):
        cluster = gcp_cluster(pools={"gpu": {"gpu": {"type": gpu}}})
        file = write_stack(tmp_path / "Pulumi.a.yaml", gcpClusters={"c": cluster}, credentials={})
        assert (cli("check", file).code, cli("check", "--strict", file).code) == (0, code)


def test_the_version_is_the_installed_one(cli):
    assert cli("--version") == (0, f"gpufleet {importlib.metadata.version('gpufleet')}\n", "")


def test_every_commands_help_has_an_example_of_it_that_parses():
    def commands(group, *names):
        for name, each in group.commands.items():
            yield from commands(each, *names, name) if hasattr(each, "commands") else [([*names, name], each)]

    for names, command in commands(typer.main.get_command(build_app())):
        words = shlex.split(command.epilog.removeprefix("Example: gpufleet ").partition(" > ")[0])
        assert words[: len(names)] == names
        command.make_context(names[-1], words[len(names) :])


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_render_never_holds_its_whole_output(stack, monkeypatch, flags):
    pools = {f"p{number}": {"zones": [A]} for number in range(20)}
    file = stack(**train(pools=pools, machineDefaults={"metadata": {"note": "x" * 100_000}}))
    sizes = []
    monkeypatch.setattr("sys.stdout", SimpleNamespace(write=lambda text: sizes.append(len(text))))
    render(file, as_json=bool(flags))
    assert sum(sizes) > 2_000_000 and max(sizes) < 200_000
