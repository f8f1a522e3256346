import json
import re
import shlex
import shutil

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests.repositories import Repository
from tests.samples import ROOT, gcp_cluster, write_stack

STACK = "infra/Pulumi.prod.yaml"
MARKUP = st.lists(
    st.sampled_from([*"`|\\\n\r*$ ", "``", "<img src=x>", "@all", "[a](b)", "</details>"]), max_size=6
).map("".join)


def stack(count=1, **changes):
    pools = {"gpu": {"gpu": {"count": count}}}
    return {"gpufleet:gcpClusters": {"c": gcp_cluster(pools=pools, **changes)}}


@pytest.fixture
def repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)
    made = Repository(tmp_path)
    made.write("infra/Pulumi.yaml", {"kubernetes:context": "management"})
    made.write(STACK, stack())
    made.commit()
    return made


@pytest.fixture
def actions(cli):
    def run(file=STACK):
        report = json.loads(cli("diff", "--base", "main", file, "--json").out)
        return {change["name"]: change["actions"] for change in report["changes"]}

    return run


def test_the_old_side_comes_from_git_from_any_folder_and_nothing_is_touched(repository, actions, monkeypatch):
    assert actions() == {}
    repository.write(STACK, stack(2))
    monkeypatch.chdir("infra")
    assert actions("Pulumi.prod.yaml") == actions(repository.folder / STACK) == {"c/gpu": ["roll"]}
    assert repository.git("status", "--short") == f" M {STACK}\n"


@pytest.mark.parametrize("written", [list, json.dumps])
def test_includes_links_and_manifests_are_read_as_they_were(repository, cli, actions, written):
    manifest = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: b}, data: {a: %s}}"
    repository.write(STACK, {"gpufleet:include": written(["../link/outer.yaml"])})
    repository.write("shared/outer.yaml", {"gpufleet:include": ["inner.yaml"]})
    repository.write("shared/inner.yaml", stack(addons={"manifests": ["own.yaml"]}))
    repository.write("infra/own.yaml", manifest % "old")
    (repository.folder / "link").symlink_to("shared")
    repository.commit()
    repository.write("infra/own.yaml", manifest % "new")
    assert "replaced whole" in cli("diff", "--base", "main", STACK).out
    repository.write("shared/inner.yaml", stack(2))
    (repository.folder / "infra/own.yaml").unlink()
    assert actions()["c/gpu"] == ["roll"]


def test_a_new_file_creates_and_a_deleted_one_deletes(repository, cli, actions):
    repository.write("infra/Pulumi.new.yaml", stack())
    assert actions("infra/Pulumi.new.yaml")["c/gpu"] == ["create"]
    shutil.rmtree("infra")
    assert actions()["c/gpu"] == ["delete"]
    assert cli("diff", "--base", "main", STACK).code == 1


@pytest.mark.parametrize(
    ("ref", "file", "said"),
    [("mian", STACK, "no commit"), ("--output=x", STACK, "no commit"), ("main", "Pulumi.typo.yaml", "typo")],
)
def test_a_wrong_commit_or_name_is_never_taken_for_a_new_file(repository, cli, ref, file, said):
    code, out, err = cli("diff", f"--base={ref}", file)
    assert (code, out) == (2, "") and said in err


def test_a_comparison_that_could_not_be_made_is_no_pass_and_names_the_bases_error(repository, cli):
    repository.write(STACK, stack(3))
    assert "has errors" in (broken := cli("diff", "--base", "main", STACK, "--format", "markdown")).out
    repository.commit()
    repository.write(STACK, stack())
    mended = cli("diff", "--base", "main", STACK, "--format", "markdown")
    assert (broken.code, mended.code) == (1, 2)
    assert ":x:" in mended.out and "pools.gpu.gpu.count" in mended.out


def test_a_broken_base_hides_no_budget(repository, cli):
    repository.write(STACK, stack(3))
    repository.commit()
    repository.write(STACK, stack(2) | {"gpufleet:budget": {"gpus": 1}})
    code, out, _ = cli("diff", "--base", "main", STACK, "--format", "markdown")
    assert code == 1 and ":x:" in out and "takes 2 GPUs of 1 GPU" in out


def test_the_comment_leads_with_its_verdict(repository, cli):
    def comment(config):
        repository.write(STACK, config)
        return cli("diff", "--base", "main", STACK, "--format", "markdown").out.split("\n\n", 1)[1]

    assert comment(stack()).startswith(":white_check_mark:")
    assert comment(stack(project="other-project")).startswith(":x:")
    rolled = comment(stack(2))
    assert rolled.startswith(":warning:") and "2 spare GPUs" in rolled and "| `c/gpu` | **roll** |" in rolled
    assert re.search(r"Monthly cost:\*\* \\\$[\d,]+ -> \\\$[\d,]+ \(\+[\d,]+\)", rolled)


@given(text=MARKUP)
def test_a_users_text_is_only_ever_code_in_the_comment(cli, tmp_path, text):
    def side(name, value):
        patch = {"kind": "GCPMachineTemplate", "merge": {"spec": {"template": {"spec": {"subnet": value}}}}}
        return write_stack(tmp_path / name, gcpClusters={"c": gcp_cluster(patches=[patch])})

    def outside_code(value):
        comment = cli("diff", side("old.yaml", "a"), side("new.yaml", value), "--format", "markdown").out
        html = MarkdownIt("commonmark").enable("table").render(comment)
        assert ".subnet: a" in html
        return re.sub("<code>.*?</code>", "", html)

    assert outside_code(f"{text}canary{text}") == outside_code("canary")


def test_the_comment_on_a_large_fleet_fits_and_keeps_what_disturbs(cli, tmp_path):
    pools = {f"pool-with-a-long-name-{number}": {"zones": ["us-central1-a"]} for number in range(50)}
    added = {f"a{number}": gcp_cluster(pools=pools) for number in range(30)}
    old = write_stack(tmp_path / "old.yaml", gcpClusters={"z": gcp_cluster()})
    new = write_stack(
        tmp_path / "new.yaml", gcpClusters=added | {"z": gcp_cluster(pools={"gpu": {"gpu": {"count": 2}}})}
    )
    comment = cli("diff", old, new, "--format", "markdown").out
    assert len(comment.encode()) < 65_536 and "`z/gpu` | **roll**" in comment and re.search(r"And [\d,]+ more", comment)


def test_an_annotation_is_one_line_at_the_file_and_line_of_the_cause(repository, cli, monkeypatch):
    repository.write(STACK, {"gpufleet:include": ["a,b.yaml"]})
    repository.write("infra/a,b.yaml", stack(**{"50%0A\n::add-mask::x": 1}))
    monkeypatch.setenv("GITHUB_WORKSPACE", str(repository.folder))
    monkeypatch.chdir("infra")
    code, out, _ = cli("check", "--format", "github", "Pulumi.prod.yaml")
    line = 1 + next(
        n for n, text in enumerate((repository.folder / "infra/a,b.yaml").read_text().splitlines()) if "50%" in text
    )
    annotation, summary = out.splitlines()
    assert annotation.startswith(f"::error file=infra/a%2Cb.yaml,line={line},") and "50%250A" in annotation
    assert (code, summary) == (1, "gpufleet: 1 error, 0 warnings")


def test_the_hook_checks_every_tracked_stack(repository, cli):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    _, *arguments = shlex.split(hook["entry"])
    repository.write("other/Pulumi.dev.yaml", stack(3))
    assert cli(*arguments).code == 0
    repository.git("add", "other")
    code, out, _ = cli(*arguments)
    assert code == 1 and "other/Pulumi.dev.yaml:" in out and f"{STACK}: no problems" in out
    (repository.folder / "other/Pulumi.dev.yaml").write_text("config: [")
    code, out, err = cli(*arguments)
    assert code == 2 and "other/Pulumi.dev.yaml:" in err and f"{STACK}: no problems" in out
