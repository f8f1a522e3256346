"""Places a flex-start group's order once.

A resize request is a poor record of itself. Google deletes it 14 days after it ends, so that after a refresh Pulumi
would place it again. And the provider cancels a request before it deletes it, which fails once it has been fulfilled.
So Pulumi never deletes the request, which goes with its group, and a free resource records the day of the order.
"""

from dataclasses import asdict, dataclass
from datetime import UTC, date, datetime, timedelta
from typing import cast

import pulumi

from gpufleet.checks.cloud_errors import CloudError
from gpufleet.checks.report import Place
from gpufleet.checks.rules import Rule
from gpufleet.gcp.compute_client import Compute
from gpufleet.gcp.group.batches import Batch, GroupLink, LiveGroup, next_batch
from gpufleet.gcp.group.render import Order
from gpufleet.gcp.resources import Declared
from gpufleet.pulumi_internals import stored_outputs, value_of
from gpufleet.values.outputs import as_output
from gpufleet.values.trees import Json, digest

STORED_ORDER = "lastOrder"
"""The output of a group's component that holds its last batch."""
# No request of a younger group can be gone yet. The limit is a day short of Google's, for the sake of clocks.
_REQUESTS_ARE_KEPT = timedelta(days=13)
# An order that a failed run did not place is tried again on the same day or the next.
_ORDER_STAYS_OPEN = timedelta(days=1)
_NOTE = "gpufleet ordered a batch of flex-start VMs on "


def declare_order(
    component: pulumi.ComponentResource, name: str, order: Order, manager: Declared, place: Place
) -> tuple[pulumi.Output[Declared], pulumi.Output[Json | None]]:
    """Returns the order's last resource, which depends on the others, and the value of `STORED_ORDER`.

    Depend on that one alone. Under `--target`, Pulumi fails if two paths lead to a resource that the program dropped.
    """
    stored = stored_outputs(component, [STORED_ORDER, "self_link"])
    ordering = _Ordering(component, name, order, manager, place, stored)
    placed = as_output(ordering.place_order())
    return placed.apply(lambda both: both[0]), placed.apply(lambda both: both[1])


@dataclass(frozen=True)
class _Ordering:
    component: pulumi.ComponentResource
    name: str
    order: Order
    manager: Declared
    place: Place
    stored: Json

    async def place_order(self) -> tuple[Declared, Json | None]:
        """Declares the record, and the request for as long as declaring it cannot order a second batch."""
        now, link = datetime.now(UTC), await value_of(self.manager.self_link)
        is_new_group = not isinstance(link, str) or link != self.stored.get("self_link")
        batch = Batch(self.order.size, self.order.batch, self.order.size) if is_new_group else self._batch(str(link))
        suffix = f"-{batch.serial}" if batch.serial else ""
        record = self.order.record.declare(
            f"{self.name}/order-of-{batch.size}{suffix}",
            pulumi.ResourceOptions(
                parent=self.component, ignore_changes=["description"], depends_on=self._cancel(batch, link)
            ),
            name=self.manager.self_link.apply(lambda known: f"gpufleet-order-of-{batch.size}-{digest(known)}{suffix}"),
            description=f"{_NOTE}{now.date()}",
        )
        # The record has no link if `--target` has left it out. The next run then decides afresh.
        is_recorded = isinstance(await value_of(record.self_link), str)
        stored = asdict(batch) if is_recorded else self.stored.get(STORED_ORDER)
        if not batch.amount or not await self._may_declare_request(batch, record, now):
            return record, stored
        options = pulumi.ResourceOptions(
            parent=self.component, retain_on_delete=True, depends_on=[cast(pulumi.Resource, record)]
        )
        request = self.order.request.declare(
            self.name + suffix, options, instance_group_manager=self.manager.name, resize_by=batch.amount
        )
        return request, stored

    def _batch(self, link: str) -> Batch:
        """Returns the batch of a group that exists. Google is asked only if the file has changed since the last."""
        last = _batch_in(self.stored.get(STORED_ORDER))
        if last and last.is_for(self.order.size, self.order.batch):
            return last
        at = self.place.in_new_report()
        try:
            live = LiveGroup.read(Compute(pulumi.Config("gcp").get("credentials")), GroupLink(link), self.name)
        except CloudError as error:
            at.error(Rule.LIVE_CHECK, f"nothing was ordered, since the VMs that run could not be counted: {error}")
            live = LiveGroup(0, {}, None)
        batch = next_batch(self.order.size, self.order.batch, last, live)
        if batch.cancels and self.place.source.is_other_language:
            command = "gcloud compute instance-groups managed resize-requests cancel"
            at.error(Rule.SCHEDULING, f"only a Python program can cancel {batch.cancels[0]}; first run `{command}`")
        for request in batch.cancels:
            at.warn(Rule.SCHEDULING, f"this cancels the queued request for {live.queued[request]} VMs")
        at.report.raise_or_warn()
        if batch.serial:
            pulumi.log.info(f"{live.running} of its VMs run, and this orders {batch.amount or 'none'}", self.component)
        return batch

    def _cancel(self, batch: Batch, link: object) -> list[pulumi.Resource]:
        """Declares the step that cancels the requests which would otherwise be fulfilled beside this batch."""
        if not batch.cancels:
            return []
        # Pulumi's dynamic resources are slow to import, and few runs cancel anything.
        from gpufleet.gcp.group.cancellation import Cancellation

        options = pulumi.ResourceOptions(parent=self.component)
        return [Cancellation(f"{self.name}/cancel-{batch.serial}", str(link), batch.cancels, options)]

    async def _may_declare_request(self, batch: Batch, record: Declared, now: datetime) -> bool:
        created, note = await value_of(self.manager.creation_timestamp), await value_of(record.description)
        group_age = now - datetime.fromisoformat(created) if isinstance(created, str) else timedelta()
        ordered_on = date.fromisoformat(note.removeprefix(_NOTE)) if isinstance(note, str) else now.date()
        if group_age <= _REQUESTS_ARE_KEPT:
            return True
        if now.date() - ordered_on > _ORDER_STAYS_OPEN:
            message = (
                f"the batch of {batch.amount} was asked for on {ordered_on}, and is not again, even if that failed"
            )
            pulumi.log.info(f"{message}; to order another, give `batch` a new text", self.component)
            return False
        if not batch.serial:
            # From here, a first order looks the same as one that is older than its record.
            pulumi.log.warn(
                f"this orders {batch.amount} VMs, unless Pulumi's state has that request. If you did not change "
                f"`replicas`, do not refresh before {ordered_on + 2 * _ORDER_STAYS_OPEN}, which could drop it",
                self.component,
            )
        return True


def _batch_in(stored: Json | None) -> Batch | None:
    """Pulumi stores every number as a float, and drops a null."""
    if not stored:
        return None
    size, amount, serial = (int(stored[key]) for key in ("size", "amount", "serial"))
    return Batch(size, stored.get("text"), amount, serial, list(stored.get("cancels", [])))
