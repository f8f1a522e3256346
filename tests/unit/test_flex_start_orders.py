"""What a flex-start group orders and cancels. Pulumi is on mocks, and the Compute API is simulated."""

from datetime import UTC, datetime, timedelta

import pytest

from gpufleet import FleetError
from gpufleet.gcp.group.cancellation import Canceller
from tests import mocks
from tests.samples import config

A, B = "us-central1-a", "us-central1-b"
PLACES = {"zones/us-central1-a": [A], "regions/us-central1": [A, B]}
TEMPLATE = {"gpu": {"type": "l4"}, "provisioning": "flex-start"}


def up(replicas, place, *, group_age=None, order_age=None, preview=False):
    """The ages are in days, and absent for what this run makes."""
    group, stored = {"templateRef": "t", "zones": PLACES[place], "replicas": replicas}, {}
    if group_age is not None:
        stored["g"] = {
            "creationTimestamp": (datetime.now(UTC) - timedelta(days=group_age)).isoformat(),
            "selfLink": f"https://www.googleapis.com/compute/v1/projects/acme-ml/{place}/instanceGroupManagers/g",
        }
    if order_age is not None:
        day = (datetime.now(UTC) - timedelta(days=order_age)).date()
        stored[f"g/order-of-{replicas}"] = {"description": f"gpufleet ordered a batch of flex-start VMs on {day}"}
    stack = config(gcpTemplates={"t": TEMPLATE}, gcpGroups={"g": {**group}})
    return mocks.run_stack(stack, stored=stored, preview=preview)


def requests_in(result):
    return [each for each in result.resources if each.kind.endswith("ResizeRequest")]


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("group_age", "order_age", "is_declared"),
    [
        (None, None, True),
        (12, 12, True),
        (14, 14, False),
        (400, None, True),
        (400, 1, True),
        (400, 2, False),
        (None, 30, True),
    ],
)
def test_the_request_is_declared_only_while_that_cannot_order_twice(project, place, group_age, order_age, is_declared):
    result = up(2, place, group_age=group_age, order_age=order_age)
    assert [each.request.retainOnDelete for each in requests_in(result)] == [True] * is_declared
    assert result.one("ResourcePolicy").request.ignoreChanges == ["description"]
    may_be_older_than_its_record = is_declared and (group_age or 0) > 13
    assert ["do not refresh before" in each for each in result.warnings] == [True] * may_be_older_than_its_record


def test_the_guard_covers_the_order():
    result = up(2, "zones/us-central1-a")
    assert {result.one("ResizeRequest").urn, result.one("ResourcePolicy").urn} <= result.needs(
        result.one("DeletionGuard")
    )


class Group:
    """A group whose first order, of four VMs, has been placed. Each run's outputs are stored for the next."""

    def __init__(self, project, place):
        self.project, self._place, self._path = project, place, f"{place}/instanceGroupManagers/g"
        link = f"https://www.googleapis.com/compute/v1/projects/acme-ml/{self._path}"
        self._manager = project.documents[self._path] = {"name": "g", "selfLink": link, "targetSize": 0}
        self._stored = {"selfLink": link, "creationTimestamp": datetime.now(UTC).isoformat()}
        self.requests = []
        assert self.up(4) == 4

    def run(self, replicas, *, preview=False, stored=None, **keys):
        group = {"templateRef": "t", "zones": PLACES[self._place], "replicas": replicas, "liveChecks": False, **keys}
        stack = config(gcpTemplates={"t": TEMPLATE}, gcpGroups={"g": group})
        return mocks.run_stack(stack, stored={"g": self._stored, **(stored or {})}, preview=preview)

    def up(self, replicas, **keys):
        """Carries out the steps that are new, as the engine would. Returns how many VMs that orders."""
        result, ordered = self.run(replicas, **keys), 0
        self._stored |= result.outputs["g"]
        for step in result.of("Cancellation"):
            Canceller().create(mocks.revealed(step.inputs))
        for request in requests_in(result):
            name, ordered = f"{request.request.name}-1a2b3c4", int(request.inputs["resizeBy"])
            if name in [each["name"] for each in self.requests]:
                return 0
            self.requests.append(self.queue(name, ordered))
        return ordered

    def queue(self, name, size):
        return self.project.insert(f"{self._path}/resizeRequests", {"name": name, "resizeBy": size})

    def fulfil(self, running):
        """Ends the newest request. Only `running` VMs still have time left."""
        self.requests[-1]["state"], self._manager["targetSize"] = "SUCCEEDED", running

    def forget_the_stored_order(self):
        del self._stored["lastOrder"]

    @property
    def queued(self):
        return [each["resizeBy"] for each in self.requests if each["state"] == "ACCEPTED"]


@pytest.fixture(params=PLACES)
def group(request, project, as_in_a_real_run):
    return Group(project, request.param)


@pytest.mark.parametrize(
    ("running", "replicas", "ordered"), [(4, 3, 0), (4, 0, 0), (1, 3, 0), (0, 3, 0), (4, 4, 0), (4, 6, 2), (1, 6, 5)]
)
@pytest.mark.parametrize("is_upgraded", [False, True])
def test_only_a_higher_count_orders_and_only_what_the_group_lacks(group, running, replicas, ordered, is_upgraded):
    group.fulfil(running)
    if is_upgraded:
        group.forget_the_stored_order()
    assert group.up(replicas) == ordered
    assert group.up(replicas) == 0


def test_each_new_text_of_batch_orders_what_the_group_lacks(group):
    group.fulfil(running=1)
    assert [group.up(4, batch="monday"), group.up(4, batch="monday"), group.up(4)] == [3, 0, 0]
    assert (group.up(4, batch="tuesday"), group.queued) == (0, [3])
    group.fulfil(running=0)
    assert group.up(4, batch="wednesday") == 4


@pytest.mark.parametrize(("replicas", "queued"), [(6, [6]), (8, [8]), (3, [3]), (0, []), (4, [4])])
def test_a_new_size_takes_the_place_of_our_own_queued_request(group, replicas, queued):
    group.up(replicas)
    assert group.queued == queued


def test_a_request_that_was_made_by_hand_stays_and_counts(group):
    by_hand = group.queue("g-by-hand", 2)
    assert (group.up(8), by_hand["state"]) == (6, "ACCEPTED")


@pytest.mark.parametrize("preview", [True, False])
def test_the_program_itself_cancels_nothing(group, preview):
    result = group.run(6, preview=preview)
    assert group.queued == [4]
    assert "this cancels the queued request for 4 VMs" in str(result.warnings)
    assert result.one("Cancellation").urn in result.needs(requests_in(result)[0])


def test_an_order_that_target_left_out_is_not_stored_as_placed(group):
    result = group.run(6, stored={"g/order-of-6-1": {"selfLink": None}})
    assert result.outputs["g"]["lastOrder"]["size"] == 4


def test_nothing_is_ordered_if_google_cannot_be_asked(group):
    group.project.forbidden.append("resizeRequests")
    with pytest.raises(FleetError, match="nothing was ordered"):
        group.run(6)
    assert group.up(4) == 0
