import base64
import pkgutil
from typing import Any

import pulumi

from gpufleet.checks.references import Reference
from gpufleet.gcp.access.args import AccessRef, GcpAccessArgs
from gpufleet.gcp.access.plan import AccessPlan, Holder
from gpufleet.gcp.access.render import KEY, AccessResource
from gpufleet.gcp.access.section import SECTION
from gpufleet.sections.component import Component
from gpufleet.sections.section import Entry
from gpufleet.values.outputs import Text


class GcpAccess(Component[AccessPlan, list[AccessResource]], AccessRef):
    """A project's APIs, and least-privilege accounts for CAPG, control planes and workers."""

    capg_account: pulumi.Output[str]
    """The email of CAPG's account."""
    control_plane_account: pulumi.Output[str]
    """The email of the control planes' account."""
    worker_account: pulumi.Output[str]
    """The email of the workers' account."""
    service_account_key: pulumi.Output[str | None]
    """With `capgKey`, the key's JSON text, as a secret, for the `credentials` of a cluster in another stack."""

    def __init__(self, name: str, args: GcpAccessArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__(SECTION, name, args, opts)

    def _declare(self, entry: Entry[AccessPlan, list[AccessResource]], rendered: list[AccessResource]) -> None:
        declared: dict[str, Any] = {}
        for each in rendered:
            options = pulumi.ResourceOptions(parent=self, depends_on=[declared[name] for name in each.after])
            kind = pkgutil.resolve_name(f"pulumi_gcp.{each.kind}")
            declared[each.name] = kind(f"{entry.name}/{each.name}", opts=options, **each.inputs)
        # Whatever takes an output then depends on every grant, and is deleted while they all still hold.
        granted = pulumi.Output.all(*(each.urn for each in declared.values()))
        self.capg_account = granted.apply(lambda _: entry.plan.email(Holder.CAPG))
        self.control_plane_account = granted.apply(lambda _: entry.plan.email(Holder.CONTROL_PLANE))
        self.worker_account = granted.apply(lambda _: entry.plan.email(Holder.WORKERS))
        key = declared[KEY].private_key.apply(_decoded) if KEY in declared else None
        self.service_account_key = pulumi.Output.secret(granted.apply(lambda _: key))

    def as_reference(self) -> tuple[Reference[object], Text]:
        assert self._entry.reference
        return self._entry.reference, self.service_account_key.apply(lambda key: key or "")


def _decoded(key: str) -> str:
    return base64.b64decode(key).decode()
