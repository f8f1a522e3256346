"""The checks that need Pulumi's state as well as what is live. Each comes before a cluster's first object."""

import asyncio
import shlex

import pulumi

from gpufleet.capi.identity import check_identity
from gpufleet.capi.objects import Manifests
from gpufleet.checks.cloud_errors import CloudError
from gpufleet.checks.rules import Rule
from gpufleet.management.preflight.live_state import LiveState
from gpufleet.management.preflight.ownership import other_owner
from gpufleet.pulumi_internals import block_on, stored_outputs, value_of
from gpufleet.values.trees import Json, value_at

STORED_IDENTITY = "identity"
"""The output of a cluster's component that holds its namespace and name. It is kept for `refuse_if_lost` alone."""


def stored_identity(cluster: Manifests) -> Json:
    """Returns the value of the output `STORED_IDENTITY`."""
    return {"namespace": cluster.settings.namespace, "clusterName": cluster.settings.name}


def refuse_if_lost(component: pulumi.ComponentResource, cluster: Manifests, live: LiveState) -> None:
    """Refuses to make a cluster again that the stack has made before, if the management cluster has no trace of it.

    The management cluster is then a new or a wrong one, and the machines probably still run. A second cluster of the
    same name would share their load balancer, and double the bill.
    """
    if live.exists or not (stored := stored_outputs(component, [STORED_IDENTITY, "endpoint"])):
        return
    settings, at = cluster.settings, cluster.settings.place.in_new_report()
    check_identity(stored.get(STORED_IDENTITY, {}), stored_identity(cluster), at)
    if not at.report.failed:
        urn = block_on(value_of(component.urn))
        at.error(
            Rule.LOST_CLUSTER,
            f"this stack has made this cluster before, and the management cluster has no {settings.namespace}/"
            f"{settings.name}. Its machines may still run, so no second one is built. Check kubernetes:context, "
            "`namespace` and `clusterName`, or restore the management cluster. If every machine and load balancer has "
            f"gone, start again with: pulumi state delete --force --target-dependents {shlex.quote(str(urn))}",
        )
    at.report.raise_or_warn()


async def confirm_same_server(cluster: Manifests, live: LiveState, metadata: Json | None) -> bool:
    """Checks that gpufleet and Pulumi's provider use one API server, by the UID that each sees on the identity record.

    `metadata` is the record's, as the provider returned it. Returns False if that has no UID, as when `--target` skips
    the record. The run then waits for nothing.
    """
    if not (uid := value_at(metadata, "uid")):
        return False
    at, name = cluster.settings.place.in_new_report(), cluster.identity.name
    if live.record and uid != live.record["metadata"]["uid"]:
        restored = f"the live ConfigMap {name} is not the one in this stack's state; run `pulumi up --refresh`"
        at.error(Rule.OWNERSHIP, other_owner(cluster, live.record) or restored)
    # A preview's UID may be that of a dry run.
    elif not live.record and not pulumi.runtime.is_dry_run():
        try:
            record = await asyncio.to_thread(live.api.config_map, cluster.settings.namespace, name)
        except CloudError as error:
            at.error(Rule.LIVE_CHECK, f"the management cluster could not be read: {error}")
        else:
            if value_at(record, "metadata.uid") != uid:
                at.error(
                    Rule.LOST_CLUSTER,
                    f"the management cluster lacks this stack's ConfigMap {name}. Check kubernetes:context; "
                    "if that is right and the ConfigMap was deleted, run `pulumi up --refresh`",
                )
    at.report.raise_or_warn()
    return True
