import contextlib
import io
import os
import sys
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from gpufleet.cli import main
from sandbox.compute.api import ComputeApi
from sandbox.compute.project import Project
from sandbox.pki import issue_certificates
from sandbox.prism.showroom import furnished_prism
from sandbox.processes import closed_network
from sandbox.web import Server
from tests.management import Api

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


@pytest.fixture
def as_in_a_real_run(monkeypatch):
    """Lets a program on mocks ask the simulated clouds. Its management cluster is empty."""
    monkeypatch.setattr("gpufleet.pulumi_internals.is_mocked", lambda: False)
    monkeypatch.setattr("gpufleet.management.preflight.management.KubernetesApi", lambda config: Api())


@pytest.fixture
def prism(tmp_path):
    """Three hosts, with 2, 2 and 0 cards."""
    with contextlib.closing(furnished_prism(tmp_path / "pki")) as central:
        yield central


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The project acme-ml of a simulated Compute API, which Google's client is pointed at."""
    api, certificates = ComputeApi(), issue_certificates(tmp_path)
    server = Server(api.answer, certificates)
    monkeypatch.setenv("GOOGLE_COMPUTE_CUSTOM_ENDPOINT", f"{server.url}/compute/v1/")
    for service in "RESOURCE_MANAGER", "SERVICE_USAGE", "ORG_POLICY":
        monkeypatch.setenv(f"GOOGLE_{service}_CUSTOM_ENDPOINT", f"{server.url}/manager/v1/")
    monkeypatch.setenv("GOOGLE_OAUTH_ACCESS_TOKEN", api.token)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificates.authority))
    api.projects["acme-ml"] = project = Project("acme-ml")
    yield project
    server.close()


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
