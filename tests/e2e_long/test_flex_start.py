"""A zonal flex-start order through Google's own provider, in each state that the simulator gives its request.

Terraform plays Pulumi's engine: it never refreshes unless told to, and forgets a request that Pulumi would retain.
The record of the order is on mocks, and this file carries out the step that cancels a request.
"""

import secrets
from datetime import UTC, datetime, timedelta

import pytest

from gpufleet.gcp.group.cancellation import Canceller
from tests import mocks
from tests.e2e.terraform import Terraform
from tests.samples import config

ZONE = "us-central1-a"
GROUP = f"zones/{ZONE}/instanceGroupManagers/batch"
TEMPLATE = {"gpu": {"type": "h100", "count": 8}, "provisioning": "flex-start"}
REQUEST = "google_compute_resize_request.batch"


class Stack:
    def __init__(self, sandbox, folder):
        self._sandbox, self._project = sandbox, f"t{secrets.token_hex(4)}"
        self._terraform = Terraform(sandbox, folder, self._project)
        self._stored, self._request = {}, None

    def up(self, replicas):
        group = {"templateRef": "h100", "zones": [ZONE], "replicas": replicas, "liveChecks": False}
        stack = config(gcpTemplates={"h100": TEMPLATE}, gcpGroups={"batch": group})
        result = mocks.run_stack(stack, stored=self._stored)
        request = next(iter(result.of("ResizeRequest")), None)
        if not request or not self._request or request.inputs["resizeBy"] != self._request.inputs["resizeBy"]:
            self._forget_a_retained_request()
        self._stored["batch"] = self._stored.get("batch", {}) | result.outputs["batch"]
        for step in result.of("Cancellation"):
            Canceller().create(mocks.revealed(step.inputs))
        self._request, self._record = request, result.one("ResourcePolicy")
        declared = [each for each in result.resources if each.request.type.startswith("gcp:") and each != self._record]
        self._terraform.declare(declared, names={"ResizeRequest": f"batch-{replicas:07x}"})
        self._apply("apply")
        self._stored["batch"] |= dict.fromkeys(("selfLink", "self_link"), self.documents[GROUP]["selfLink"])
        self._stored["batch"].setdefault("creationTimestamp", self.documents[GROUP]["creationTimestamp"])

    def refresh(self):
        self._terraform.run("apply", "-refresh-only", "-auto-approve")

    def destroy(self):
        self._forget_a_retained_request()
        self._apply("destroy")

    def move_request_to(self, state):
        path = f"/projects/{self._project}/{GROUP}/resizeRequests/batch-0000002"
        if state == "CANCELLED":
            self._sandbox.compute.create(f"/compute/v1{path}/cancel", {})
        elif state != "ACCEPTED":
            self._sandbox.compute.create(f"/simulator{path}/{'SUCCEEDED' if state == 'gone' else state}", {})
        if state == "gone":
            self._sandbox.project(self._project, days_ahead=15)
            then = datetime.now(UTC) - timedelta(days=15)
            note = self._record.inputs["description"].rpartition(" ")[0]
            self._stored["batch"]["creationTimestamp"] = then.isoformat()
            self._stored[self._record.request.name] = {"description": f"{note} {then.date()}"}

    @property
    def documents(self):
        return self._sandbox.project(self._project)["documents"]

    @property
    def orders(self):
        sent = self._sandbox.project(self._project)["requests"]
        return [each["body"]["resizeBy"] for each in sent if each["path"].endswith("/resizeRequests")]

    @property
    def requests(self):
        return {each["resizeBy"]: each["state"] for path, each in self.documents.items() if "/resizeRequests/" in path}

    def _apply(self, command):
        self._terraform.run(command, "-auto-approve", "-refresh=false")

    def _forget_a_retained_request(self):
        is_retained = self._request and self._request.request.retainOnDelete
        if is_retained and REQUEST in self._terraform.run("state", "list").stdout:
            self._terraform.run("state", "rm", REQUEST)


@pytest.fixture(params=["ACCEPTED", "SUCCEEDED", "FAILED", "CANCELLED", "gone"])
def state(request):
    return request.param


@pytest.fixture
def stack(sandbox, tmp_path, monkeypatch, state, as_in_a_real_run):
    monkeypatch.setenv("GOOGLE_COMPUTE_CUSTOM_ENDPOINT", f"{sandbox.compute.url}/compute/v1/")
    monkeypatch.setenv("GOOGLE_OAUTH_ACCESS_TOKEN", sandbox.compute.token)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", sandbox.compute.authority)
    stack = Stack(sandbox, tmp_path)
    stack.up(replicas=2)
    stack.move_request_to(state)
    assert stack.requests == ({} if state == "gone" else {2: state})
    return stack


def test_a_refresh_orders_nothing(stack, state):
    stack.refresh()
    stack.up(replicas=2)
    assert stack.orders == [2]
    assert stack.documents[GROUP].get("targetSize", 0) == (0 if state in ("FAILED", "CANCELLED") else 2)


def test_a_resize_leaves_only_its_own_batch_queued_which_is_what_the_group_lacks(stack, state):
    lacking = 3 if state in ("SUCCEEDED", "gone") else 5
    stack.up(replicas=5)
    assert stack.orders == [2, lacking]
    assert [size for size, now in stack.requests.items() if now == "ACCEPTED"] == [lacking]


def test_a_destroy_leaves_nothing(stack):
    stack.destroy()
    assert stack.documents == {}
