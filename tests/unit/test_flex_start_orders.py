"""The record of a flex-start order, on mocks, and the cancelling of an earlier one, on the simulated Compute API."""

from datetime import UTC, datetime, timedelta

import pytest

from tests import mocks
from tests.samples import config

A, B = "us-central1-a", "us-central1-b"
PLACES = {"zones/us-central1-a": [A], "regions/us-central1": [A, B]}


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
    template = {"gpu": {"type": "l4"}, "provisioning": "flex-start"}
    stack = config(gcpTemplates={"t": template}, gcpGroups={"g": {**group}})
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


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("replicas", "preview", "state"),
    [(4, False, "CANCELLED"), (0, False, "CANCELLED"), (4, True, "ACCEPTED"), (2, False, "ACCEPTED")],
)
def test_a_new_size_cancels_only_our_own_queued_request(project, place, replicas, preview, state):
    collection = f"{place}/instanceGroupManagers/g/resizeRequests"
    ours, by_hand = (project.insert(collection, {"name": name, "resizeBy": 2}) for name in ("g-1a2b3c4", "g-by-hand"))
    result = up(replicas, place, group_age=3, preview=preview)
    assert (ours["state"], by_hand["state"]) == (state, "ACCEPTED")
    assert result.warnings == ["this cancels the queued request for 2 VMs"] * (replicas != 2)


def test_if_google_cannot_be_asked_the_warning_has_the_command(project):
    project.forbidden.append("resizeRequests")
    (warning,) = up(4, "regions/us-central1", group_age=3).warnings
    assert "resize-requests list g --region us-central1" in warning
