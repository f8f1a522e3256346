import importlib.metadata
import itertools
import json
import re
from types import SimpleNamespace

import jsonschema
import pytest
import yaml

from gpufleet.cli.gpus_gcp import short_names, wanted_gpus
from gpufleet.gcp.offers import offers_of
from gpufleet.starter.errors import StarterError
from gpufleet.starter.gcp import GcpAnswers
from gpufleet.starter.origin import requirement
from gpufleet.starter.project import Choices
from tests import mocks

GCP = ("--project", "acme-ml", "--region", "us-central1", "--gpu", "l4", "--yes")
NUTANIX = {
    "--url": "prism.invalid",
    "--prism-element": "pe-1",
    "--subnet": "vlan-10",
    "--image": "ubuntu-2404-kube-v1.36.8",
    "--gpu": "Ampere 40",
    "--endpoint": "10.0.0.50",
}


def stack_in(folder):
    return yaml.safe_load((folder / "Pulumi.dev.yaml").read_text())


def with_password(folder):
    file = folder / "Pulumi.dev.yaml"
    file.write_text(re.sub(r"( +)username: .*\n", r"\g<0>\1password: {secure: v1:a:b}\n", file.read_text()))
    return file


@pytest.mark.parametrize(("flags", "accounts"), [((), 3), (("--no-access",), 0)])
def test_a_gcp_project_passes_a_strict_check_and_its_own_schema_and_runs(cli, tmp_path, flags, accounts):
    ran = cli("init", "gcp", folder := tmp_path / "my project", *GCP, *flags)
    assert ran.code == 0 and "placeholder" in ran.out and "g2-standard-4" in ran.out and "$" in ran.out
    assert cli("check", "--strict", folder / "Pulumi.dev.yaml").code == 0
    jsonschema.validate(stack_in(folder), json.loads((folder / "stack.schema.json").read_text()))
    assert yaml.safe_load((folder / "Pulumi.yaml").read_text())["name"] == "my-project"
    assert (folder / "requirements.txt").read_text().startswith("gpufleet[gcp] @ file:///")
    result = mocks.run(
        lambda: exec((folder / "__main__.py").read_text().replace("main()", "declare()")),
        config=stack_in(folder)["config"],
    )
    assert (len(result.of("MachineDeployment")), len(result.of("Account"))) == (1, accounts)


@pytest.mark.parametrize("gpu", ["l4", "v100", "a100", "a100-80gb", "h100"])
def test_it_is_clean_wherever_the_gpu_is_sold(gpu):
    assert gpu in short_names()
    offers = list(offers_of(*wanted_gpus(gpu, None)[0]))
    for region in {offer.region for offer in offers}:
        starter = GcpAnswers("acme-ml", Choices(None, "gpu-a1b2", False), True).starter(
            [each for each in offers if each.region == region]
        )
        assert list(map(str, starter.checked()[1].problems)) == [], region


def test_prompts_offer_the_catalog(cli, tmp_path, monkeypatch):
    ran = cli("init", "gcp", tmp_path, "--context", "no", stdin=b"acme-ml\nT4\neurope-west4\n")
    assert ran.code == 0 and "v100" in ran.out and "asia-east1" in ran.out and "placeholder" not in ran.out
    config = stack_in(tmp_path)["config"]
    assert config["kubernetes:context"] == "no"
    assert config["gpufleet:gcpClusters"]["gpu"]["pools"]["main"]["zones"] == ["europe-west4-a"]


def test_a_typo_at_a_prompt_is_asked_again(cli, tmp_path):
    ran = cli("init", "gcp", tmp_path, stdin=b"acme-ml\nv1000\nv100\neurope-wset4\nEurope-West4\n")
    assert ran.code == 0 and "did you mean" in ran.out + ran.err, ran.err
    assert stack_in(tmp_path)["config"]["gpufleet:gcpClusters"]["gpu"]["region"] == "europe-west4"


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        (("--yes",), "--project is needed"),
        ((*GCP, "--project", "a: b\n# c"), "is not a project id"),
        ((*GCP, "--region", "us-central1-a"), "us-east1"),
        ((*GCP, "--stack", "../x"), "--stack"),
        ((*GCP, "--source", "git+https://canary@git.invalid/a"), "password"),
        ((*GCP, "--source", "~nobody-at-all/a"), "neither a path"),
        ((*GCP, "--source", "file://[a/b"), "neither a path"),
        ((*GCP, "--source", "gpufleet"), "does not exist"),
        ((*GCP, "--source", "git+https://me:canary@git.invalid/a"), "password"),
    ],
)
def test_bad_input_writes_nothing(cli, tmp_path, monkeypatch, flags, says):
    monkeypatch.chdir(tmp_path)
    ran = cli("init", "gcp", "new", *flags)
    assert ran.code == 2 and says in ran.err and "canary" not in ran.err and not list(tmp_path.iterdir())


def test_it_overwrites_nothing(cli, tmp_path):
    (tmp_path / "requirements.txt").write_text("mine")
    assert "already has requirements.txt" in cli("init", "gcp", tmp_path, *GCP).err
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("requirements.txt", "mine")]


@pytest.mark.parametrize(
    ("record", "source"),
    [
        ({"url": "https://a.invalid/g.whl", "archive_info": {}}, "https://a.invalid/g.whl"),
        (
            {"url": "ssh://git@a.invalid/g", "vcs_info": {"vcs": "git", "commit_id": "abc"}, "subdirectory": "d"},
            "git+ssh://git@a.invalid/g@abc#subdirectory=d",
        ),
    ],
)
def test_requirements_name_where_this_copy_came_from(monkeypatch, record, source):
    monkeypatch.setattr(
        importlib.metadata, "distribution", lambda _: SimpleNamespace(read_text=lambda _: json.dumps(record))
    )
    assert requirement("gcp", None) == f"gpufleet[gcp] @ {source}"


def test_a_copy_of_unknown_origin_asks_for_one(monkeypatch):
    monkeypatch.setattr(importlib.metadata, "distribution", lambda _: SimpleNamespace(read_text=lambda _: None))
    with pytest.raises(StarterError, match="--source"):
        requirement("gcp", None)


def test_a_nutanix_project_passes_once_its_password_is_set(cli, tmp_path):
    flags = NUTANIX | {"--subnet": "a: b, #c", "--username": "007"}
    ran = cli("init", "nutanix", tmp_path, "--yes", *(word for pair in flags.items() for word in pair))
    assert ran.code == 0 and "gpufleet:credentials.prism.password" in ran.out, ran.err
    assert stack_in(tmp_path)["config"]["gpufleet:nutanixClusters"]["gpu"]["machineDefaults"]["subnets"] == ["a: b, #c"]
    assert "need `password`" in cli("check", tmp_path / "Pulumi.dev.yaml").out
    assert cli("check", "--strict", with_password(tmp_path)).code == 0


def test_prism_supplies_what_no_flag_gives(cli, prism, tmp_path, monkeypatch):
    monkeypatch.setenv("NUTANIX_PASSWORD", prism.password)
    (bundle := tmp_path / "ca.pem").write_text(prism.ca_bundle)
    flags = "--url", prism.url, "--username", prism.username, "--ca-bundle", bundle, "--endpoint", "10.0.0.50"
    ran = cli("init", "nutanix", folder := tmp_path / "new", *flags, stdin=b"\nno such subnet\n\n\n\n")
    assert ran.code == 0 and "(Ampere 40)" in ran.out, ran.err
    assert prism.password not in "".join(each.read_text() for each in folder.iterdir())
    assert cli("check", "--strict", "--live", with_password(folder)).code == 0


def first_cluster(folder):
    (entries,) = (each for key, each in stack_in(folder)["config"].items() if key.endswith("Clusters"))
    return entries["gpu"]


@pytest.mark.parametrize("flags", [("gcp", *GCP), ("nutanix", *itertools.chain(*NUTANIX.items()), "--yes")])
def test_a_first_cluster_is_protected_and_has_its_own_name_unless_it_is_a_trial(cli, tmp_path, flags):
    cloud, *flags = flags
    folders = [tmp_path / each / "2 Vision_Research team" for each in "abc"]
    for folder, more in zip(folders, [(), (), ("--trial", "--name", "mine")], strict=True):
        assert cli("init", cloud, folder, *flags, *more).code == 0
    one, other, trial = map(first_cluster, folders)
    assert re.fullmatch("vision-rese-[0-9a-f]{4}", one["clusterName"]) and one["clusterName"] != other["clusterName"]
    assert not one.keys() & {"deletionProtection", "controlPlane", "edition"}
    assert (trial["clusterName"], trial["deletionProtection"], trial["controlPlane"]) == (
        "mine",
        False,
        {"replicas": 1},
    )
    assert "This is a trial" in (folders[2] / "Pulumi.dev.yaml").read_text()


@pytest.mark.parametrize("name", ["My Cluster", "", "a" * 17, "a" * 72])
def test_a_name_that_cannot_be_one_writes_nothing(cli, tmp_path, name):
    ran = cli("init", "gcp", tmp_path / "new", *GCP, "--name", name)
    assert ran.code == 2 and "--name takes at most 16" in ran.err and not (tmp_path / "new").exists()


def test_the_key_is_announced(cli, tmp_path):
    assert "forbid" in cli("init", "gcp", tmp_path / "a", *GCP).out
    assert "forbid" not in cli("init", "gcp", tmp_path / "b", *GCP, "--no-access").out


def test_a_certificate_that_does_not_pass_names_the_flags_and_insecure_is_written(cli, prism, tmp_path, monkeypatch):
    monkeypatch.setenv("NUTANIX_PASSWORD", prism.password)
    flags = "--url", prism.url, "--username", prism.username, "--endpoint", "10.0.0.50", "--yes"
    ran = cli("init", "nutanix", folder := tmp_path / "new", *flags)
    assert ran.code == 2 and "--ca-bundle" in ran.err and "--insecure" in ran.err and "caBundle" not in ran.err
    assert cli("init", "nutanix", folder, *flags, "--insecure").code == 0
    assert first_cluster(folder)["prism"]["insecure"] is True
