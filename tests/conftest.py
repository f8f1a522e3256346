import contextlib
import io
import os
import sys
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from gpufleet import stack
from gpufleet.cli import main
from sandbox.prism.showroom import furnished_prism
from sandbox.processes import closed_network

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Readline exports a width to pytest's workers, and tables would wrap to it.
os.environ.pop("COLUMNS", None)


@pytest.fixture(autouse=True)
def nothing_reaches_a_real_cloud(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GOOGLE_", "NUTANIX_"))]:
        monkeypatch.delenv(name)
    for name, value in closed_network().items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", os.devnull)
    monkeypatch.setenv("KUBECONFIG", os.devnull)
    monkeypatch.setattr(stack, "log_stuck_machines", lambda *_: None)


@pytest.fixture
def prism(tmp_path):
    """Three hosts, with 2, 2 and 0 cards."""
    with contextlib.closing(furnished_prism(tmp_path / "pki")) as central:
        yield central


class Ran(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch):
    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["gpufleet", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as exited:
            main()
        return Ran(exited.value.code, *capsys.readouterr())

    return run
