"""Registers a cluster's objects with Pulumi, in an order that is safe both ways."""

import base64
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import pulumi

from gpufleet.capi.identity import check_identity
from gpufleet.capi.objects import Deletion, KubeObject, Manifests, SecretName
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.machines.guard import declare_guard
from gpufleet.management.apply.declarations import Declaration, Fallback, declarations, is_ahead, is_protected
from gpufleet.management.apply.letting_go import let_go_of_foreign_objects
from gpufleet.management.apply.resources import Applied
from gpufleet.management.apply.safeguards import confirm_same_server, refuse_if_lost
from gpufleet.management.apply.wait import Wait
from gpufleet.management.client.annotations import DELETED_FIRST, owner_mark
from gpufleet.management.preflight import narration
from gpufleet.management.preflight.live_state import LiveState
from gpufleet.management.preflight.ownership import other_owner
from gpufleet.pulumi_internals import may_read_what_is_live
from gpufleet.values.outputs import stack_name, when_known
from gpufleet.values.trees import Json, map_leaves, value_at, with_value
from gpufleet.values.wording import printable


class DeclaredCluster:
    """Registers a cluster's resources in four steps.

    1. The identity record. Every other resource depends on its checks, so a refused edit changes nothing.
    2. The objects, each after those that it needs. What runs on the Cluster also waits for any upgrade to end.
    3. The teardown and the deletion guard, which depend on them all, and so are deleted first.
    4. The wait. It comes last, so that a wait that fails leaves a state that is complete.

    `cluster` is the effective one. `live` is None in a run that writes to no server, which then waits for nothing.
    """

    def __init__(self, component: pulumi.ComponentResource, cluster: Manifests, live: LiveState | None) -> None:
        self._component, self._cluster, self._live = component, cluster, live
        self._settings = settings = cluster.settings
        self._timeouts = pulumi.CustomTimeouts(
            create=f"{settings.create_timeout_seconds}s",
            update=f"{settings.create_timeout_seconds}s",
            delete=f"{settings.delete_timeout_seconds}s",
        )
        if live:
            refuse_if_lost(component, cluster, live)
            let_go_of_foreign_objects(component, cluster, live)

        self._identity = self._declare_identity()
        record: pulumi.Output[Json | None] = self._check_identity().apply(lambda _: self._identity.metadata)
        self._wait: pulumi.Output[Wait | None] = record.apply(self._begin)
        # An Output in `depends_on` holds an object back until it has a value. This one has it once the edit is checked.
        self._edit_checked = self._wait.apply(lambda _: self._identity)
        # Every Output costs several futures, so all templates share this one.
        self._owners = self._identity.metadata.apply(_owner_references)

        self._resources: dict[KubeObject, list[Applied]] = {}
        self._gates: dict[KubeObject, pulumi.Output[Applied]] = {}
        for declaration in declarations(cluster, live, owner=owner_mark(settings.entry), now=int(time.time())):
            item = declaration.item
            self._resources[item] = self._register(declaration)
            if item is cluster.cluster:
                self._is_upgraded = self._once_upgraded()
                self._gates[item] = self._is_upgraded.apply(lambda _: self._resources[cluster.cluster][0])

        # The guard depends on the objects that nothing else does, and through them on all the rest.
        needed = {earlier for item in cluster.objects for earlier in item.after} - {cluster.cluster}
        last: list[pulumi.Resource] = [each[-1] for item, each in self._resources.items() if item not in needed]
        self._teardown = self._declare_teardown(last)
        last = [*last, self._teardown] if self._teardown else last
        guard = declare_guard(component, settings.entry, last, protected=is_protected(cluster, live))
        self._ready = self._once_ready(self._resources[cluster.cluster][0], guard)

    def endpoint(self) -> pulumi.Output[str | None]:
        """The address that the infrastructure provider reported."""

        def url(cluster: Json) -> str | None:
            address = value_at(cluster, "spec.controlPlaneEndpoint", {})
            return f"https://{address['host']}:{int(address['port'])}" if address.get("host") else None

        return self._ready.apply(url)

    def kubeconfig(self) -> pulumi.Output[str | None]:
        """The administrator's kubeconfig. It is None only if Cluster API has yet to write it, and we do not wait."""
        settings = self._settings
        name = f"{settings.name}-kubeconfig"
        if (
            not settings.wait
            and may_read_what_is_live()
            and not (self._live and self._live.has_kubeconfig(self._cluster))
        ):
            # Whatever is declared with this still depends on the cluster, and so is deleted before it.
            return pulumi.Output.secret(self._ready.apply(lambda _: None))

        def secret_id(cluster: Json) -> Any:
            initialized = value_at(cluster, "status.initialization.controlPlaneInitialized")
            if pulumi.runtime.is_dry_run() and settings.wait and not initialized:
                return pulumi.UNKNOWN
            return f"{settings.namespace}/{name}"

        def decoded(data: Json | None) -> str | None:
            return base64.b64decode(data["value"]).decode() if data else None

        options = pulumi.ResourceOptions(parent=self._component, id=self._ready.apply(secret_id))
        secret = Applied(
            f"{settings.entry}/kubeconfig", {"apiVersion": "v1", "kind": "Secret"}, options, outputs=["data"]
        )
        # Pulumi keeps no dependency of a read's id, so the one on the cluster is added here.
        data: pulumi.Output[Json | None] = self._ready.apply(lambda _: secret.data)
        return pulumi.Output.secret(data.apply(decoded))

    async def _begin(self, record: Json | None) -> Wait | None:
        """Makes the last check, and says what the run will do. Returns what waits for the cluster, if anything can."""
        live = self._live
        if not live or not await confirm_same_server(self._cluster, live, record):
            return None
        if live.objects:
            when_known(self._cluster.bodies, lambda bodies: self._narrate(live, bodies))
        wait = Wait(live, self._cluster, self._component)
        await wait.begin()
        return wait

    def _narrate(self, live: LiveState, bodies: Sequence[Json]) -> None:
        cluster = self._cluster
        sentences = [*narration.adoptions(live), *narration.changes_to(live, cluster, bodies)]
        for sentence in *sentences, *narration.fields_added_by_hand(live, bodies), *cluster.notices:
            pulumi.log.info(printable(sentence), self._component)
        for change in cluster.kept_back:
            log = pulumi.log.warn if change.exposed_nodes else pulumi.log.info
            log(printable(f"{change} [{Rule.KEPT_BACK}]"), self._component)
        for warning in narration.edits_by_hand(live, bodies):
            pulumi.log.warn(printable(f"{warning} [{Rule.DRIFT}]"), self._component)

    def _once(self, applied: Sequence[Applied], condition: Callable[[Wait], Awaitable[None]]) -> pulumi.Output[Applied]:
        """A dependency on the first of `applied`, which is met once they all are, and `condition` has then held.

        It keeps a zone from shrinking until the pool's other zones are full.
        """

        async def held(wait: Wait | None) -> Applied:
            if wait:
                await condition(wait)
            return applied[0]

        return pulumi.Output.all(*(each.urn for each in applied)).apply(lambda _: self._wait.apply(held))

    def _once_upgraded(self) -> pulumi.Output[bool]:
        """Whether the pools may take the file's version, known once the control plane has done what this run asked.

        A pool that rolled ahead of its control plane would lose nodes that it cannot replace. With `wait: false`, or
        if `--target` leaves the control plane out, the pools therefore keep their version until a later run.
        """
        cluster, live = self._cluster, self._live
        applied = self._resources[cluster.cluster][0].urn
        if not live or not any(is_ahead(item, live) for item in cluster.objects):
            return applied.apply(lambda _: True)
        plane = next(resources[0] for item, resources in self._resources.items() if item.kind == "KubeadmControlPlane")
        version = str(self._settings.version)

        async def is_upgraded(known: Json) -> bool:
            if pulumi.runtime.is_dry_run():
                is_done = self._settings.wait and value_at(known["spec"], "version") == version
            else:
                is_done = bool(known["wait"] and await known["wait"].until_upgraded())
            if not is_done:
                message = (
                    f"the pools do not move to {version} in this run; run `pulumi up` again once the control plane has"
                )
                pulumi.log.warn(f"{message} [{Rule.VERSION}]", self._component)
            return is_done

        return pulumi.Output.all(applied=applied, spec=plane.spec, wait=self._wait).apply(is_upgraded)

    def _once_ready(self, cluster: Applied, guard: pulumi.Resource) -> pulumi.Output[Json]:
        """The Cluster object after the wait. With no wait, it is as the run found it, or as the provider left it."""

        async def ready(known: Json) -> Json:
            as_applied = {"spec": known["spec"], "status": known["status"]}
            if not (self._live and known["wait"]):
                return as_applied
            found: Json | None = await known["wait"].until_ready() or self._live.of(self._cluster.cluster)
            # Any earlier, the command in this notice would delete a zone before the one that replaces it is up.
            for notice in () if pulumi.runtime.is_dry_run() else narration.leftovers(self._live, self._cluster):
                pulumi.log.info(printable(f"{notice} [{Rule.DRIFT}]"), self._component)
            return found or as_applied

        steps = {"guard": guard.urn, "upgrade": self._gates[self._cluster.cluster]}
        # Whatever is declared with the kubeconfig depends on these, and so is deleted before the teardown.
        steps |= {"teardown": self._teardown.urn} if self._teardown else {}
        return pulumi.Output.all(wait=self._wait, spec=cluster.spec, status=cluster.status, **steps).apply(ready)

    def _declare_identity(self) -> Applied:
        """Declares the record, which is immutable, and whose inputs Pulumi ignores once it is in the state.

        A record that names another owner is declared in a form that the API server refuses. That is ignored if this
        stack or entry was merely renamed, and otherwise stops the run before its first write. A preview's dry run gets
        past a mere difference, and `confirm_same_server` then refuses more clearly.
        """
        identity = self._cluster.identity
        data: Json = {**identity.body["data"], "stack": stack_name()}
        refusal = other_owner(self._cluster, self._live.record) if self._live else None
        if refusal and not pulumi.runtime.is_dry_run():
            data["refused"] = [refusal]
        # An Output in `depends_on` adds the resources that it came from, even if its value is nothing.
        after: list[Any] = [pulumi.Output.from_input(each).apply(lambda _: None) for each in self._cluster.outlived_by]
        return Applied(identity.logical_name, {**identity.body, "data": data}, self._options(identity, after))

    def _declare_teardown(self, after: Sequence[pulumi.Resource]) -> pulumi.CustomResource | None:
        """Declares the step that removes what workloads made in the cloud. Only a Python program can have one."""
        settings, live = self._settings, self._live
        if not live or settings.place.source.is_other_language:
            return None
        # Pulumi's dynamic resources are slow to import, and a run on mocks has none.
        from gpufleet.management.apply.teardown import Teardown

        protected = is_protected(self._cluster, live)
        options = pulumi.ResourceOptions(
            parent=self._component,
            depends_on=after,
            protect=protected,
            retain_on_delete=settings.is_retained or (settings.is_adopted and protected),
        )
        record = self._identity.metadata.apply(lambda metadata: value_at(metadata, "uid"))
        return Teardown(self._cluster, live.api.config, record, options)

    def _check_identity(self) -> pulumi.Output[pulumi.Resource]:
        """Compares the edit with the identity record, and refuses a change that a live cluster cannot take.

        The record ignores changes to its inputs, so its outputs are the settings that the cluster was created with.
        """

        def compare(data: Json, at: At) -> pulumi.Resource:
            check_identity(data["before"] or {}, data["after"], at)
            return self._identity

        both = pulumi.Output.all(before=self._identity.data, after=self._cluster.identity.body["data"])
        return self._settings.place.checked(both, compare)

    def _register(self, declaration: Declaration) -> list[Applied]:
        """Registers one object, and returns its resources, the last of which completes it."""
        item, body = declaration.item, declaration.body
        after = self._dependencies(declaration)
        if declaration.deletes_first:
            step = self._delete_first(item, declaration.deletes_first, after)
            body = _unknown_until(step, body, f"metadata.annotations.{DELETED_FIRST}")
            after = [*after, step]
        if declaration.fallback:
            body = self._with_fallback(body, declaration.fallback)
        if declaration.is_owned_by_record:
            body = with_value(body, "metadata.ownerReferences", self._owners)

        options = self._options(item, after)
        options.protect = declaration.is_protected
        options.retain_on_delete = declaration.is_retained or None
        if declaration.has_secret_metadata:
            options.additional_secret_outputs = ["metadata"]
        if declaration.is_deleted_with_cluster:
            options.deleted_with = self._resources[self._cluster.cluster][0]
        if declaration.is_remade:
            _remake(options)

        if item is self._cluster.cluster:
            return [Applied(item.logical_name, map_leaves(body, self._name_once_created), options, outputs=["status"])]
        resource = Applied(item.logical_name, body, options)
        if not (payload := declaration.payload):
            return [resource]
        if item.kind == "Secret":
            payload = {**payload, "stringData": pulumi.Output.secret(payload["stringData"])}
        patch_options = pulumi.ResourceOptions(parent=self._component, retain_on_delete=True, depends_on=[resource])
        if declaration.is_remade:
            _remake(patch_options)
        return [resource, Applied(item.logical_name, payload, patch_options, patch=True)]

    def _dependencies(self, declaration: Declaration) -> list[pulumi.Input[pulumi.Resource]]:
        """An object that follows the Cluster depends on the gate that an upgrade holds shut."""
        after: list[pulumi.Input[pulumi.Resource]] = [
            self._gates.get(earlier, self._resources[earlier][-1]) for earlier in declaration.after
        ]
        if zones := declaration.after_filled:
            names = [zone.name for zone in zones]
            applied = [self._resources[zone][-1] for zone in zones]
            after.append(self._once(applied, lambda wait: wait.until_filled(names)))
        return after or [self._edit_checked]

    def _delete_first(
        self, item: KubeObject, deletion: Deletion, after: Sequence[pulumi.Input[pulumi.Resource]]
    ) -> pulumi.CustomResource:
        # Pulumi's dynamic resources are slow to import, and few runs delete anything this way.
        from gpufleet.management.apply.deletion import DeletionStep

        assert self._live
        options = pulumi.ResourceOptions(parent=self._component, depends_on=after)
        return DeletionStep(f"{item.logical_name}/old-{deletion.kind}", deletion, self._live.api.config, options)

    def _with_fallback(self, body: Json, fallback: Fallback) -> Json:
        """Returns a body that takes the fallback's values, unless all that its new machines need is in place."""
        names = [[template.name, self._resources[template][0].metadata] for template in fallback.templates]

        def choose(known: Json) -> Any:
            are_applied = all(name == value_at(metadata, "name") for name, metadata in known["names"])
            return known["new" if are_applied and known["is_upgraded"] else "old"]

        needs = {"names": names, "is_upgraded": self._is_upgraded if fallback.needs_upgrade else True}
        for path, old in fallback.values.items():
            body = with_value(body, path, when_known({**needs, "old": old, "new": value_at(body, path)}, choose))
        return body

    def _name_once_created(self, leaf: Any) -> Any:
        """A Secret's name, as an Output that is unknown until the Secret exists.

        A preview then skips the dry run of the Cluster, which a webhook that reads the Secret would refuse.
        """
        if not isinstance(leaf, SecretName):
            return leaf
        secret = next(item for item in self._resources if item.kind == "Secret" and item.name == leaf)
        return self._resources[secret][-1].id.apply(lambda _: str(leaf))

    def _options(self, item: KubeObject, after: Sequence[pulumi.Input[pulumi.Resource]]) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(
            parent=self._component, depends_on=after, ignore_changes=list(item.frozen), custom_timeouts=self._timeouts
        )


def _owner_references(metadata: Json | None) -> list[Json] | None:
    if not metadata or "uid" not in metadata:
        return None
    return [{"apiVersion": "v1", "kind": "ConfigMap", "name": metadata["name"], "uid": metadata["uid"]}]


def _remake(options: pulumi.ResourceOptions) -> None:
    """Has Pulumi create an object again that its state still holds, such as a pool whose removal was interrupted."""
    options.replace_on_changes = ["*"]
    # The replacement has the same name, so deleting the old one afterwards would delete the new one.
    options.delete_before_replace = not options.retain_on_delete


def _unknown_until(step: pulumi.CustomResource, body: Json, path: str) -> Json:
    """Makes one value unknown until a step has run. A preview then skips a dry run that only works after that step."""
    value = value_at(body, path)
    return with_value(body, path, step.id.apply(lambda _: value))
