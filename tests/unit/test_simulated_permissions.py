"""The simulator's refusals, without which CAPG's run under its role would prove nothing."""

import pytest

from gpufleet.checks.cloud_errors import CloudError
from gpufleet.gcp.compute_client import Compute
from sandbox.compute.permissions import needed_for

LINK = "https://www.googleapis.com/compute/v1/projects/p/"


@pytest.mark.parametrize(
    ("method", "path", "body", "needed"),
    [
        ("GET", "zones", {}, "zones.list"),
        ("GET", "regions/r", {}, "regions.get"),
        ("POST", "zones/z/operations/o/wait", {}, "zoneOperations.get"),
        ("POST", "regions/r/addresses", {"addressType": "INTERNAL"}, "addresses.createInternal"),
        ("DELETE", "global/firewalls/f", {}, "firewalls.delete networks.updatePolicy"),
        (
            "POST",
            "global/forwardingRules",
            {"target": f"{LINK}global/targetTcpProxies/t"},
            "globalForwardingRules.create targetTcpProxies.use",
        ),
        (
            "POST",
            "zones/z/instanceGroups/g/addInstances",
            {"instances": [{"instance": f"{LINK}zones/z/instances/i"}]},
            "instanceGroups.update instances.use",
        ),
    ],
)
def test_a_request_needs_its_method_and_the_use_of_what_it_names(method, path, body, needed):
    assert needed_for(method, path, body) == {f"compute.{name}" for name in needed.split()}


def test_a_request_is_refused_without_them(project):
    project.permissions = ["compute.zones.list"]
    assert Compute(None).zones("acme-ml", "us-central1")
    with pytest.raises(CloudError, match="403"):
        Compute(None).get("Networks", project="acme-ml", network="a")
    assert project.denied == ["compute.networks.get"]
