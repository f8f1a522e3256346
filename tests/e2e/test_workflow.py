"""The example workflow's own commands, on a scratch repository, with the real `gh` and a stand-in for GitHub."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import yaml

from sandbox.tools import WORKFLOW_TOOLS
from sandbox.web import Response, Server
from tests.repositories import Repository
from tests.samples import ROOT, config, gcp_cluster

WORKFLOW = ROOT / "examples/github/gpufleet.yml"
STACK = "Pulumi.prod.yaml"


class Comments:
    """Of pull request 7, as GitHub's REST documentation describes them, with one on each page."""

    def __init__(self, *bodies):
        self.all = [{"id": 100 + n, "user": {"login": "someone"}, "body": body} for n, body in enumerate(bodies)]

    def answer(self, request):
        match request.method, request.path.removeprefix("/repos/acme/ml/issues/").split("/"):
            case "GET", ["7", "comments"]:
                page = int(request.query.get("page", 1))
                link = f'<http://{request.headers["Host"]}{request.path}?page={page + 1}>; rel="next"'
                return Response(self.all[page - 1 : page], headers={"Link": link} if page < len(self.all) else {})
            case "POST", ["7", "comments"]:
                self.all.append({"id": 100 + len(self.all), "user": {"login": "github-actions[bot]"}, **request.body})
                return Response(self.all[-1], 201)
            case "PATCH", ["comments", number]:
                self.all[int(number) - 100] |= request.body
                return Response(self.all[int(number) - 100])
        return Response({"message": "Not Found"}, 404)


def search_path():
    return os.pathsep.join(
        [str(Path(sys.executable).parent), str(WORKFLOW_TOOLS.install() / "bin"), os.environ["PATH"]]
    )


def run_job(repository, github, scratch):
    """The result of each step. They are run in the shells that GitHub's documentation gives."""
    environment = os.environ | {
        "PATH": search_path(),
        "HOME": str(scratch),
        "STACK": STACK,
        "NUMBER": "7",
        "GH_TOKEN": "fake",
        "GH_NO_UPDATE_NOTIFIER": "1",
        "DO_NOT_TRACK": "1",
        "GITHUB_API_URL": github.url,
        "GITHUB_REPOSITORY": "acme/ml",
        "GITHUB_WORKSPACE": str(repository.folder),
        "GITHUB_STEP_SUMMARY": str(scratch / "summary.md"),
        "RUNNER_TEMP": str(scratch),
    }
    steps = yaml.safe_load(WORKFLOW.read_text())["jobs"]["review"]["steps"]
    return {
        step["name"]: subprocess.run(
            ["bash", "-e", *(["-o", "pipefail"] if "shell" in step else []), "-c", step["run"]],
            cwd=repository.folder,
            env=environment,
            capture_output=True,
            text=True,
            check=False,
        )
        for step in steps
        if "run" in step and step["name"] != "Install"
    }


def test_actionlint_finds_nothing():
    subprocess.run(["actionlint", WORKFLOW], env={"PATH": search_path()}, check=True)


def test_each_push_updates_one_comment_and_a_bad_edit_fails_the_job(tmp_path, tmp_path_factory):
    repository, comments = Repository(tmp_path), Comments("Why?", f"<!-- gpufleet {STACK} --> I quote the bot")

    def push(count):
        if count:
            cluster = gcp_cluster(pools={"gpu": {"gpu": {"count": count}}})
            repository.write(STACK, config(gcpClusters={"c": cluster}, credentials=None))
        else:
            (tmp_path / STACK).unlink()
        repository.commit()
        steps = run_job(repository, github, tmp_path_factory.mktemp("runner"))
        assert len(comments.all) == 3 and "I quote" in comments.all[1]["body"], steps
        return [name for name, step in steps.items() if step.returncode], steps["Check"].stdout, comments.all[2]["body"]

    repository.commit()
    with contextlib.closing(Server(comments.answer, None)) as github:
        failed, _, comment = push(1)
        assert not failed and "**create**" in comment
        failed, _, comment = push(2)
        assert not failed and "**roll**" in comment and "**create**" not in comment
        failed, annotations, comment = push(3)
        assert (
            failed == ["Check", "Compare"] and f"::error file={STACK},line=" in annotations and "has errors" in comment
        )
        push(1)
        failed, _, comment = push(None)
        assert failed == ["Compare"] and "would refuse" in comment and "**delete**" in comment
