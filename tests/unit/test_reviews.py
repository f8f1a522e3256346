"""A review can be trusted: `diff` shows every edit, by its stack key, and never passes what it could not compare."""

import json

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.recorder import record
from tests.repositories import Repository
from tests.samples import GCP, NUTANIX, changes_between, checked, config, edit, gcp_cluster, varied, write_stack
from tests.strategies import GCP_CLUSTERS, NUTANIX_CLUSTERS, either
from tests.strategies import record as some_of

A, B = "us-central1-a", "us-central1-b"
H100S = {"gpu": {"type": "h100", "count": 8}, "replicas": 4}
BASE = {GCP: {"c": gcp_cluster(pools={"gpu": H100S})}, "budget": {"monthlyUsd": 900_000, "gpus": 64}}
OPTIONS = some_of(
    deletionProtection=st.booleans(),
    retainOnDelete=st.booleans(),
    createTimeoutSeconds=either(900, 7200),
    deleteTimeoutSeconds=either(900, 7200),
    onDestroy=either({"volumes": "keep"}, {"volumes": "delete"}),
)


def cluster_with(**keys):
    return {GCP: {"c": keys}}


def pool_with(**keys):
    return cluster_with(pools={"gpu": keys})


@pytest.fixture
def diff(cli, tmp_path):
    def run(edit, *flags, before=None):
        old = varied(BASE, before or {})
        files = write_stack(tmp_path / "old.yaml", **old), write_stack(tmp_path / "new.yaml", **varied(old, edit))
        return cli("diff", *files, *flags)

    return run


def verdict(ran):
    return ran.out.split("\n\n")[1]


@pytest.mark.parametrize(
    ("edit", "key"),
    [
        (cluster_with(deletionProtection=False), "deletionProtection"),
        (cluster_with(retainOnDelete=True), "retainOnDelete"),
        (cluster_with(onDestroy={"volumes": "delete"}), "onDestroy.volumes"),
        (cluster_with(allow=["disruption"]), "allow"),
        ({"prices": {"hourly": {"a3-megagpu-8g": 1}}}, "prices.hourly.a3-megagpu-8g"),
        ({"budget": {"gpus": 128}}, "budget.gpus"),
        ({"budget": {"monthlyUsd": None}}, "budget.monthlyUsd"),
        ({"prices": {"hourly": {"a3-highgpu-8g": 1}}}, "prices.hourly.a3-highgpu-8g"),
    ],
)
def test_a_loosened_safeguard_gets_a_row_and_a_warning(diff, edit, key):
    (row,) = json.loads(diff(edit, "--json").out)["changes"]
    assert row["actions"] == ["loosen"] and row["reasons"][0].startswith(key)
    assert verdict(diff(edit, "--format", "markdown")).startswith(":warning: **This edit loosens a safeguard")
    assert (diff(edit).code, diff(edit, "--fail-on", "roll").code, diff(edit, "--fail-on", "loosen").code) == (0, 0, 1)


@pytest.mark.parametrize("edit", [{"budget": {"gpus": 32}}, {"prices": {"hourly": {"a3-highgpu-8g": 200}}}])
def test_a_tightened_one_is_no_warning(diff, edit):
    assert verdict(diff(edit, "--format", "markdown")).startswith(":white_check_mark:")


@pytest.mark.parametrize(
    ("edit", "headline"),
    [
        (pool_with(bootDisk={"sizeGib": 500}), "on up to 32 GPUs"),
        (cluster_with(allow=["disruption"], addons={"cni": False}), "on up to 32 GPUs"),
        (pool_with(replicas=3), "on up to 8 GPUs"),
        (cluster_with(driver={"version": "595.58.03"}), ":white_check_mark:"),
        (pool_with(replicas=5), ":white_check_mark:"),
    ],
)
def test_the_headline_counts_the_gpus_that_are_disturbed(diff, edit, headline):
    assert headline in verdict(diff(edit, "--format", "markdown"))


def test_each_reason_is_a_key_that_was_edited_and_that_bears_on_its_row(diff):
    before = cluster_with(pools={"cpu": {"zones": [A]}})
    edit = cluster_with(pools={"gpu": {"tags": ["a"]}, "cpu": {"replicas": 3}}, clusterLabels={"team": "ml"})
    reasons = {each["name"]: each["reasons"] for each in json.loads(diff(edit, "--json", before=before).out)["changes"]}
    assert reasons["c/gpu"] == ["pools.gpu.tags: none -> [a]"]
    assert reasons["c/cpu"] == ["pools.cpu.replicas: none -> 3"]


def test_a_manifests_changed_object_is_named(cli, tmp_path):
    binding = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: ml}, roleRef: %s}"
    for side, role in ("old", "view"), ("new", "cluster-admin"):
        (tmp_path / side).mkdir()
        (tmp_path / side / "rights.yaml").write_text(binding % f"{{name: {role}}}")
        write_stack(tmp_path / side / "s.yaml", gcpClusters={"c": gcp_cluster(addons={"manifests": ["rights.yaml"]})})
    assert "ClusterRoleBinding ml changes" in cli("diff", tmp_path / "old/s.yaml", tmp_path / "new/s.yaml").out


def test_fail_on_names_the_rows_and_refuses_a_misspelt_change(diff):
    ran = diff(pool_with(tags=["a"]), "--fail-on", "delete, roll")
    assert (ran.code, ran.err) == (1, "--fail-on: c/gpu: roll\n")
    ran = diff(pool_with(tags=["a"]), "--fail-on", "rol")
    assert ran.code == 2 and "did you mean roll" in ran.err


def test_a_zone_that_a_retained_cluster_leaves_is_said_to_go_on_billing(diff):
    ran = diff(pool_with(zones=[B]), "--json", before=cluster_with(retainOnDelete=True))
    (row,) = json.loads(ran.out)["changes"]
    assert "loosen" in row["actions"] and f"nodes in {A}, which keep running, and billing" in str(row["reasons"])


def test_a_renamed_entry_cannot_take_over_a_cluster(diff):
    entry = gcp_cluster(clusterName="c", deletionProtection=False)
    ran = diff({GCP: {"c": None, "d": entry}}, before=cluster_with(deletionProtection=False))
    assert ran.code == 1 and "belongs to the entry c" in ran.out


@pytest.mark.parametrize("adopt", [None, {"infrastructure": "other-name"}])
def test_a_range_that_would_stay_open_is_refused(adopt):
    before, after = ({"adopt": adopt, "network": {"sshFrom": ranges}} for ranges in (["10.1.0.0/16"], ["10.2.0.0/16"]))
    assert edit(GCP, before, after)[1] == {("network.sshFrom", "open-range")}


@pytest.mark.parametrize("key", ["gpufleet:include", "include"])
def test_the_base_is_read_through_a_submodule_and_under_either_key(cli, tmp_path, monkeypatch, key):
    for name in "shared", "infra":
        (tmp_path / name).mkdir()
    shared, infra = Repository(tmp_path / "shared"), Repository(tmp_path / "infra")
    shared.write("outer.yaml", {"gpufleet:include": ["inner.yaml"]})
    shared.write("inner.yaml", {f"gpufleet:{GCP}": {"c": gcp_cluster()}})
    shared.commit()
    infra.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", shared.folder, "shared")
    infra.write("Pulumi.yaml", "name: gpufleet\nruntime: python\n")
    stack = {"kubernetes:context": "management", key: ["shared/outer.yaml"]}
    infra.write("Pulumi.prod.yaml", stack)
    infra.commit()
    infra.write("Pulumi.prod.yaml", stack | {f"gpufleet:{GCP}": {"c": {"project": "other-one"}}})
    monkeypatch.chdir(infra.folder)
    ran = cli("diff", "--base", "main", "Pulumi.prod.yaml")
    assert ran.code == 1 and "immutable" in ran.out


@pytest.mark.parametrize(
    ("section", "clusters"), [(GCP, GCP_CLUSTERS), (NUTANIX, NUTANIX_CLUSTERS)], ids=[GCP, NUTANIX]
)
@settings(max_examples=25)
@given(data=st.data())
def test_every_edit_that_changes_what_is_declared_appears(section, clusters, data):
    old, other = (data.draw(clusters) | data.draw(OPTIONS) for _ in range(2))
    differing = sorted(key for key in old.keys() | other.keys() if old.get(key) != other.get(key))
    assume(differing)
    key = data.draw(st.sampled_from(differing))
    new = {name: value for name, value in (old | {key: other.get(key)}).items() if value is not None}
    (before, first), (after, second) = (checked(**{section: {"c": each}}) for each in (old, new))
    assume(not first.failed and not second.failed)
    if not changes_between(before, after):
        assert declared(section, old) == declared(section, new)


def declared(section, entry):
    """Each resource's inputs and options."""
    return record(config(**{section: {"c": entry}}), ".", ["gpufleet.fleet.check.Fleet.check_live"])


@pytest.mark.parametrize(("ciphertext", "is_named"), [("v1:old:old", False), ("v1:new:new", True)])
def test_a_secret_that_was_set_again_is_named_and_never_shown(diff, ciphertext, is_named):
    def login(encrypted):
        return {"credentials": {"hub": {"username": "ci", "password": {"secure": encrypted}}}}

    ran = diff(login(ciphertext), before=login("v1:old:old"))
    assert ran.code == 0 and "v1:" not in ran.out
    assert ("credentials.hub.password" in ran.out) == is_named
