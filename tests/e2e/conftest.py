"""One sandbox for the whole run, started before the workers and shared between them."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from sandbox import handle
from tests.e2e.harness import Stack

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
