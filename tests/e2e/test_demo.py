"""The README's commands and the runbook's, as a new user types them, in a copy of the checkout."""

import os
import re
import shutil
import subprocess
import sys

import psutil

from tests.docs import snippets
from tests.e2e.harness import ABOUT_THE_PROVIDER
from tests.samples import ROOT


def shell(folder, script):
    # Without `env`, the child would get the terminal width that readline exports behind Python's back.
    done = subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=os.environ, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def rows(table):
    """Without the random ends of the VMs' names."""
    return [
        re.sub(r"(-\w{5})+ ", " ", line, count=1).split() for line in table.splitlines() if line.startswith("train-")
    ]


def test_the_demo_and_the_runbook(tmp_path):
    folder = shutil.copytree(ROOT, tmp_path / "checkout", ignore=shutil.ignore_patterns(".*"))
    (folder / ".venv").symlink_to(sys.prefix)
    scripts = dict.fromkeys(("README.md", "operations.md"), "")
    for page, text in snippets("sh"):
        scripts[page] += text
    # `make test` is this suite's sibling.
    start, stop, _ = scripts["README.md"].splitlines()
    try:
        ((_, table),) = snippets("text")
        printed = shell(folder, start)
        assert rows(printed)[-len(rows(table)) :] == rows(table)
        assert re.search(r"gpu-smoke was scheduled onto train-(l4|v100)-", printed)
        assert "The container itself was simulated" in printed
        assert [
            line for line in printed.splitlines() if "warning:" in line and not re.search(ABOUT_THE_PROVIDER, line)
        ] == []
        assert (folder / "Pulumi.dev.yaml").read_text() == (ROOT / "Pulumi.dev.yaml").read_text()
        printed = shell(folder, f"source .sandbox/env\n{scripts['operations.md']}")
        assert "pools.v100.gpu.count: 1 -> 2" in printed and '"machines": [' in printed
        assert "VMs left: 0. Cloud resources of any kind left: 0." in shell(folder, stop)
    finally:
        shell(folder, "make sandbox-stop")
    assert [
        each.info for each in psutil.process_iter(["cmdline"]) if str(folder) in " ".join(each.info["cmdline"] or [])
    ] == []
