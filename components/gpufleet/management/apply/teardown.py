"""The first step of a cluster's deletion. It is a resource, since a destroy runs no program.

The state names `TearDowner` by this module's path, so neither may be renamed, and the class may keep nothing on `self`.
"""

import json

import pulumi
from pulumi import dynamic

from gpufleet.capi.args import VolumesOnDestroy
from gpufleet.capi.objects import CORE, Manifests
from gpufleet.checks.cloud_errors import CloudError
from gpufleet.dynamic_steps import steps_provider
from gpufleet.management.apply.leftovers import SAY_WHAT_TO_DO, LeftoversError, remove_leftovers, would_remove_anything
from gpufleet.management.client.kubernetes_api import KubernetesApi
from gpufleet.management.client.snapshot import condition, is_deleted
from gpufleet.pulumi_internals import fail_dynamic_provider, is_partial_run
from gpufleet.values.trees import Json, value_at
from gpufleet.values.wording import printable

_REACH_IT = (
    "Run this where its API can be reached. Or remove those yourself, and skip this step with "
    "`pulumi state delete --target-dependents` and the step's URN"
)


class TearDowner(dynamic.ResourceProvider):
    """Does nothing until the step is deleted."""

    serialize_as_secret_always = False

    def create(self, props: Json) -> dynamic.CreateResult:
        return dynamic.CreateResult("teardown", _stored(props))

    def diff(self, _id: str, _olds: Json, _news: Json) -> dynamic.DiffResult:
        """No change replaces the step, since that would delete it."""
        return dynamic.DiffResult(changes=_stored(_olds) != _stored(_news))

    def update(self, _id: str, _olds: Json, _news: Json) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(_stored(_news))

    def delete(self, _id: str, _props: Json) -> None:
        cluster = json.loads(_props["cluster"])
        try:
            kept = tear_down(KubernetesApi(json.loads(_props["server"])), cluster, _props.get("record"))
        except (CloudError, LeftoversError) as error:
            fail_dynamic_provider(printable(f"{cluster['name']}: {error}"))
        for disk in kept:
            print(printable(f"{cluster['name']}: the disk {disk} is kept, and goes on billing"), flush=True)


class Teardown(dynamic.Resource, module="gpufleet", name="Teardown"):
    """`server` holds the settings of the management cluster, and `record` is the UID of the identity record."""

    def __init__(
        self, cluster: Manifests, server: Json, record: pulumi.Input[str | None], opts: pulumi.ResourceOptions
    ) -> None:
        settings = cluster.settings
        facts = {
            "namespace": settings.namespace,
            "name": settings.name,
            "volumes": settings.volumes_on_destroy,
            "hasDiskDriver": cluster.has_disk_driver,
            "seconds": settings.delete_timeout_seconds,
        }
        inputs = {"cluster": json.dumps(facts), "record": record, "server": pulumi.Output.secret(json.dumps(server))}
        opts.additional_secret_outputs = ["server"]
        opts.provider = steps_provider()
        super().__init__(TearDowner(), f"{settings.entry}/teardown", inputs, opts)


def tear_down(management: KubernetesApi, cluster: Json, record: str | None) -> list[str]:
    """Removes a cluster's load balancers, and does with its disks as the file said. Returns those that are kept."""
    namespace, name = cluster["namespace"], cluster["name"]
    # After a loss by hand, another stack may have taken the name.
    if value_at(management.config_map(namespace, f"{name}-identity"), "metadata.uid", record) != record:
        return []
    live = [each for each in management.objects(CORE, "Cluster", namespace) or [] if each["metadata"]["name"] == name]
    has_run = live and not is_deleted(live[0]) and condition(live[0], "ControlPlaneInitialized").get("status") == "True"
    if not has_run or not (workload := management.workload(namespace, name)):
        return []
    volumes = cluster["volumes"] and VolumesOnDestroy(cluster["volumes"])
    try:
        workload.volumes()
    except CloudError as error:
        if condition(live[0], "ControlPlaneAvailable").get("status") == "True":
            raise LeftoversError(f"it runs, and may have load balancers and disks, but {error}. {_REACH_IT}") from None
        if volumes is VolumesOnDestroy.DELETE:
            raise LeftoversError(f"its disks cannot be deleted, since {error}. To leave them, use `keep`") from None
        if cluster["hasDiskDriver"] and not volumes:
            raise LeftoversError(f"it may have disks, and {error}. To go on, {SAY_WHAT_TO_DO}") from None
        print(printable(f"{name}: any load balancer of its workloads is left behind, since {error}"), flush=True)
        return []
    # This step depends on every pool, so it also goes with a single one that is picked with its dependents.
    if would_remove_anything(workload, volumes) and is_partial_run():
        raise LeftoversError(
            "a run with --target or --exclude may leave the cluster running, so its load balancers and disks were not "
            "deleted. Take what should go out of the stack file, and run a plain `pulumi up`"
        )
    return remove_leftovers(workload, volumes, cluster["seconds"])


def _stored(props: Json) -> Json:
    return {key: props.get(key) for key in ("cluster", "record", "server")}
