"""One sandbox for the whole run, started before the workers and shared between them."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from sandbox import handle
from tests.e2e.harness import Stack
from tests.e2e.installs import OUTSIDE, new_environment
from tests.samples import ROOT

FOLDER = "GPUFLEET_TEST_SANDBOX"


def pytest_configure(config):
    if FOLDER in os.environ:
        return
    started = handle.start(Path(tempfile.mkdtemp(prefix="gpufleet-")), outlive_caller=False)
    os.environ[FOLDER] = str(started.folder)
    config.add_cleanup(lambda: shutil.rmtree(started.folder))
    config.add_cleanup(started.stop)


@pytest.fixture(scope="session")
def sandbox():
    return handle.find(Path(os.environ[FOLDER]))


@pytest.fixture(scope="module")
def new_stack(sandbox, tmp_path_factory):
    return lambda **options: Stack(sandbox, tmp_path_factory.mktemp("stack"), **options)


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run(
        [sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True, capture_output=True, env=OUTSIDE
    )
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="session")
def installed(wheel, tmp_path_factory):
    return new_environment(tmp_path_factory.mktemp("venv"), wheel)
