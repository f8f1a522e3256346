"""Places a flex-start group's order once.

A resize request is a poor record of itself. Google deletes it 14 days after it ends, so that after a refresh Pulumi
would place it again. And the provider cancels a request before it deletes it, which fails once it has been fulfilled.
So Pulumi never deletes the request, which goes with its group, and a free resource records the day of the order.
"""

import re
from datetime import UTC, date, datetime, timedelta

import pulumi

from gpufleet.checks.cloud_errors import CloudError
from gpufleet.gcp.compute_client import Compute
from gpufleet.gcp.group.render import Order
from gpufleet.gcp.links import project_in
from gpufleet.gcp.resources import Declared
from gpufleet.pulumi_internals import value_of
from gpufleet.values.trees import digest

# No request of a younger group can be gone yet. The limit is a day short of Google's, for the sake of clocks.
_REQUESTS_ARE_KEPT = timedelta(days=13)
# An order that a failed run did not place is tried again on the same day or the next.
_ORDER_STAYS_OPEN = timedelta(days=1)
_NOTE = "gpufleet ordered a batch of flex-start VMs on "
_QUEUED = ("CREATING", "ACCEPTED")


def declare_order(
    component: pulumi.ComponentResource, name: str, order: Order, manager: Declared
) -> pulumi.Output[list[Declared]]:
    """The record, and the request for as long as declaring it cannot order a second batch."""
    now = datetime.now(UTC)
    record = order.record.declare(
        f"{name}/order-of-{order.size}",
        pulumi.ResourceOptions(parent=component, ignore_changes=["description"]),
        name=manager.self_link.apply(lambda link: f"gpufleet-order-of-{order.size}-{digest(link)}"),
        description=f"{_NOTE}{now.date()}",
    )

    async def declare() -> list[Declared]:
        created = await value_of(manager.creation_timestamp)
        group_age = now - datetime.fromisoformat(created) if isinstance(created, str) else timedelta()
        note = await value_of(record.description)
        ordered_on = date.fromisoformat(note.removeprefix(_NOTE)) if isinstance(note, str) else now.date()
        is_open = now.date() - ordered_on <= _ORDER_STAYS_OPEN
        if is_open and group_age > timedelta() and isinstance(link := await value_of(manager.self_link), str):
            _cancel_earlier_orders(component, name, order.size, link)
        if not order.size:
            return [record]
        if not is_open and group_age > _REQUESTS_ARE_KEPT:
            message = f"the batch of {order.size} was asked for on {ordered_on}, and is not again, even if that failed"
            pulumi.log.info(f"{message}; to order another, change `replicas`", component)
            return [record]
        if group_age > _REQUESTS_ARE_KEPT:
            # From here, a new size looks the same as a group whose order is older than its record.
            pulumi.log.warn(
                f"this orders {order.size} VMs, unless Pulumi's state has that request. If you did not change "
                f"`replicas`, do not refresh before {ordered_on + 2 * _ORDER_STAYS_OPEN}, which could drop it",
                component,
            )
        options = pulumi.ResourceOptions(parent=component, retain_on_delete=True)
        return [record, order.request.declare(name, options, instance_group_manager=manager.name)]

    return pulumi.Output.from_input(declare())


def _cancel_earlier_orders(component: pulumi.ComponentResource, name: str, size: int, link: str) -> None:
    """Cancels our queued requests of any other size, which would otherwise be fulfilled beside the new one."""
    *_, scope, place, _, group = link.split("/")
    scope = scope.removesuffix("s")
    collection = f"{'Region' if scope == 'region' else ''}InstanceGroupManagerResizeRequests"
    names = {"project": str(project_in(link)), scope: place, "instance_group_manager": group}
    try:
        compute = Compute(pulumi.Config("gcp").get("credentials"))
        for request in compute.listing(collection, **names):
            is_ours = re.fullmatch(rf"{name}-[0-9a-f]{{7}}", request.name)
            if is_ours and request.state in _QUEUED and request.resize_by != size:
                pulumi.log.warn(f"this cancels the queued request for {request.resize_by} VMs", component)
                if not pulumi.runtime.is_dry_run():
                    compute.change(collection, "cancel", **names, resize_request=request.name)
    except CloudError as error:
        command = "gcloud compute instance-groups managed resize-requests"
        pulumi.log.warn(
            f"an earlier batch may still be queued, and would start beside this one: {error}. "
            f"Look with `{command} list {group} --{scope} {place}`, and end it with `{command} cancel`",
            component,
        )
