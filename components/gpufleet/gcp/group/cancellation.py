"""Cancels queued resize requests as a step of a Pulumi run, so that a preview and `--target` are honoured.

The state names `Canceller` by this module's path, so neither may be renamed, and the class may keep nothing on `self`.
"""

from collections.abc import Sequence

import pulumi
from pulumi import dynamic

from gpufleet.checks.cloud_errors import CloudError
from gpufleet.dynamic_steps import steps_provider
from gpufleet.gcp.compute_client import Compute
from gpufleet.gcp.group.batches import QUEUED, GroupLink
from gpufleet.pulumi_internals import fail_dynamic_provider
from gpufleet.values.trees import Json


class Canceller(dynamic.ResourceProvider):
    """Cancels the requests when the step is created. Removing the step does nothing."""

    serialize_as_secret_always = False

    def create(self, props: Json) -> dynamic.CreateResult:
        group = GroupLink(props["group"])
        collection = f"{group.collection}ResizeRequests"
        try:
            compute = Compute(props.get("credentials"))
            for name in props["requests"]:
                request = compute.get(collection, **group.names, resize_request=name)
                if request and request.state == "SUCCEEDED":
                    fail_dynamic_provider(f"{name} has just been fulfilled; run again, to order only what is lacking")
                if request and request.state in QUEUED:
                    compute.change(collection, "cancel", **group.names, resize_request=name)
        except CloudError as error:
            fail_dynamic_provider(f"a queued request could not be cancelled, so no other was placed: {error}")
        return dynamic.CreateResult("cancelled", {})

    def diff(self, _id: str, _olds: Json, _news: Json) -> dynamic.DiffResult:
        """Each batch has a step of its own, which never runs again."""
        return dynamic.DiffResult(changes=False)


class Cancellation(dynamic.Resource, module="gpufleet", name="Cancellation"):
    """`group` is the manager's self link."""

    def __init__(self, name: str, group: str, requests: Sequence[str], opts: pulumi.ResourceOptions) -> None:
        credentials = pulumi.Config("gcp").get_secret("credentials")
        opts.retain_on_delete = True
        opts.provider = steps_provider()
        super().__init__(
            Canceller(), name, {"group": group, "requests": list(requests), "credentials": credentials}, opts
        )
