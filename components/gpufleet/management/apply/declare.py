"""Turns a cluster's manifests into Pulumi resources, in an order that is safe both ways."""

import base64
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Protocol

import pulumi

from gpufleet.capi.identity import check_identity
from gpufleet.capi.objects import FIELD_MANAGER, PAYLOAD_KEYS, WAIT_FOR, KubeObject, Manifests, SecretName
from gpufleet.checks.report import At
from gpufleet.machines.guard import declare_guard
from gpufleet.management.apply.resources import Applied
from gpufleet.management.preflight.found import ADOPTED, MADE_AT, Found, owner_mark, released_mark
from gpufleet.values.outputs import stack_name, when_known
from gpufleet.values.trees import Json, map_leaves, value_at, with_value


class LiveCluster(Protocol):
    """The cluster as the management cluster has it."""

    @property
    def manifests(self) -> Manifests:
        """What to declare in view of that, with held pools as they run."""

    @property
    def found(self) -> Found: ...

    @property
    def other_owner(self) -> str | None:
        """A refusal, if the live record names another stack or entry. It holds unless that record is in our state."""

    async def confirm(self, record: Json | None) -> bool:
        """Whether the provider, which returned this metadata of the identity record, speaks to the same server."""

    async def upgraded(self) -> None:
        """Returns once no upgrade of the control plane is under way."""

    async def filled(self, deployments: Sequence[str]) -> None:
        """Returns once these MachineDeployments are at their full size."""

    async def ready(self) -> Json | None:
        """Returns the Cluster object, once everything is ready."""


Connect = Callable[[pulumi.ComponentResource, Manifests], LiveCluster | None]


class DeclaredCluster:
    """Registers a cluster's resources in five steps.

    1. `connect` reads what is live, and refuses a cluster that is not ours, or an edit that would harm it.
    2. The identity record, against which the edit is checked even if nothing could be read. Every other resource
       depends on that check, so a refused edit changes nothing.
    3. The objects, each after those that it needs. What runs on the Cluster also waits for any upgrade to end.
    4. The deletion guard, which depends on them all.
    5. The wait. It comes last, so that a wait that fails leaves a state that is complete.
    """

    def __init__(self, component: pulumi.ComponentResource, manifests: Manifests, connect: Connect) -> None:
        live = connect(component, manifests)
        self._component = component
        self._manifests = manifests = live.manifests if live else manifests
        self._found = live.found if live else None
        self._settings = settings = manifests.settings
        self._is_protected = settings.protected or bool(self._found and self._found.adopting)
        self._timeouts = pulumi.CustomTimeouts(
            create=f"{settings.create_timeout_seconds}s",
            update=f"{settings.create_timeout_seconds}s",
            delete=f"{settings.delete_timeout_seconds}s",
        )
        self._resources: dict[KubeObject, list[Applied]] = {}
        self._identity = self._declare_identity(live.other_owner if live else None)

        async def confirmed(record: Json | None) -> LiveCluster | None:
            return live if live and await live.confirm(record) else None

        record: pulumi.Output[Json | None] = self._check_identity().apply(lambda _: self._identity.metadata)
        self._live: pulumi.Output[LiveCluster | None] = record.apply(confirmed)
        # An Output in `depends_on` holds an object back until it has a value. This one has it once the edit is checked.
        self._edit_checked = self._live.apply(lambda _: self._identity)
        # Every Output costs several futures, so all objects share the owner reference and each wait's annotation.
        self._owners = self._identity.metadata.apply(_owner_references)
        self._provider_waits: dict[str, pulumi.Output[str | None]] = {}
        self._gates: dict[KubeObject, pulumi.Output[Applied]] = {}
        self._shrinking = self._found.shrinking(manifests) if self._found else {}
        for item in sorted(manifests.objects, key=self._shrinking.__contains__):
            self._resources[item] = self._declare(item)
            if item is manifests.cluster:
                self._gates[item] = self._once(self._resources[item], lambda live: live.upgraded())
        # The guard depends on the objects that nothing else does, and through them on all the rest.
        needed = {earlier for item in manifests.objects for earlier in item.after} - {manifests.cluster}
        last = [declared[-1] for item, declared in self._resources.items() if item not in needed]
        guard = declare_guard(component, settings.entry, last, protected=self._is_protected)
        self._ready = self._once_ready(self._resources[manifests.cluster][0], guard)

    def endpoint(self) -> pulumi.Output[str | None]:
        """The address that the infrastructure provider reported."""

        def url(cluster: Json) -> str | None:
            address = value_at(cluster, "spec.controlPlaneEndpoint", {})
            return f"https://{address['host']}:{int(address['port'])}" if address.get("host") else None

        return self._ready.apply(url)

    def kubeconfig(self) -> pulumi.Output[str | None]:
        settings = self._settings
        if not settings.wait:
            return pulumi.Output.secret(None)

        def secret_id(cluster: Json) -> Any:
            initialized = value_at(cluster, "status.initialization.controlPlaneInitialized")
            if pulumi.runtime.is_dry_run() and not initialized:
                return pulumi.UNKNOWN
            return f"{settings.namespace}/{settings.name}-kubeconfig"

        def decoded(data: Json | None) -> str | None:
            return base64.b64decode(data["value"]).decode() if data else None

        options = pulumi.ResourceOptions(parent=self._component, id=self._ready.apply(secret_id))
        secret = Applied(
            f"{settings.entry}/kubeconfig", {"apiVersion": "v1", "kind": "Secret"}, options, outputs=["data"]
        )
        return pulumi.Output.secret(secret.data.apply(decoded))

    def _once(
        self, applied: Sequence[Applied], condition: Callable[[LiveCluster], Awaitable[None]]
    ) -> pulumi.Output[Applied]:
        """A dependency on the first of `applied`, which is met once they all are, and `condition` has then held.

        It holds pools back during an upgrade, since one that rolled early could lose nodes that it cannot replace.
        It also keeps a zone from shrinking until the pool's other zones are full.
        """

        async def wait(live: LiveCluster | None) -> Applied:
            if live:
                await condition(live)
            return applied[0]

        return pulumi.Output.all(*(each.urn for each in applied)).apply(lambda _: self._live.apply(wait))

    def _once_ready(self, cluster: Applied, guard: pulumi.Resource) -> pulumi.Output[Json]:
        """The Cluster object after the wait: read live, or else as the provider left it after its own."""

        async def wait(known: Json) -> Json:
            live: LiveCluster | None = known["live"]
            return (live and await live.ready()) or {"spec": known["spec"], "status": known["status"]}

        steps = {"guard": guard.urn, "upgrade": self._gates[self._manifests.cluster]}
        return pulumi.Output.all(live=self._live, spec=cluster.spec, status=cluster.status, **steps).apply(wait)

    def _declare_identity(self, other_owner: str | None) -> Applied:
        """Declares the record, which is immutable, and whose inputs Pulumi ignores once it is in the state.

        A program cannot read its state. So a record that names another owner is declared in a form that the API
        server refuses: that is ignored if this stack or entry was merely renamed, and otherwise stops the run before
        its first write. A preview's dry run gets past a mere difference, and `confirm` then refuses more clearly.
        """
        identity = self._manifests.identity
        data: Json = {**identity.body["data"], "stack": stack_name()}
        if other_owner and not pulumi.runtime.is_dry_run():
            data["refused"] = [other_owner]
        # An Output in `depends_on` adds the resources that it came from, even if its value is nothing.
        after: list[Any] = [
            pulumi.Output.from_input(each).apply(lambda _: None) for each in self._manifests.outlived_by
        ]
        return Applied(identity.logical_name, {**identity.body, "data": data}, self._options(identity, after))

    def _check_identity(self) -> pulumi.Output[pulumi.Resource]:
        """Compares the edit with the identity record, and refuses a change that a live cluster cannot take.

        The record ignores changes to its inputs, so its outputs are the settings that the cluster was created with.
        """

        def compare(data: Json, at: At) -> pulumi.Resource:
            check_identity(data["before"] or {}, data["after"], at)
            return self._identity

        both = pulumi.Output.all(before=self._identity.data, after=self._manifests.identity.body["data"])
        return self._settings.place.checked(both, compare)

    def _declare(self, item: KubeObject) -> list[Applied]:
        """Registers an object after those in `item.after`, and returns its resources, the last of which completes it.

        An edge is left out if another of the object's edges leads there, since the engine pays for each one and
        orders by the whole chain. An object that follows the Cluster depends on the gate that an upgrade holds shut.
        """
        implied = {indirect for earlier in item.after for indirect in earlier.after}
        after = [self._gates.get(each, self._resources[each][-1]) for each in item.after if each not in implied]
        if others := self._shrinking.get(item):
            names = [each.name for each in others]
            after.append(self._once([self._resources[each][-1] for each in others], lambda live: live.filled(names)))
        options = self._options(item, after or [self._edit_checked])
        body = self._with_templates_that_exist(item)
        annotations = dict(body["metadata"]["annotations"])
        if item.provider_waits_for and annotations.get(WAIT_FOR) == item.provider_waits_for:
            annotations[WAIT_FOR] = self._only_if_unread(item.provider_waits_for)
        marks = self._marks(item, body)
        options.retain_on_delete = self._settings.is_retained or None
        if ADOPTED in annotations:
            # kubectl keeps a copy of the whole object in an annotation, with any secret that is in it.
            options.additional_secret_outputs = ["metadata"]
        if item.kind in PAYLOAD_KEYS:
            return self._declare_with_payload(item, options, marks)
        body = with_value(body, "metadata.annotations", annotations | marks)
        if item.is_template:
            # After a failed rollout is reverted, Pulumi would delete the replaced template: the one that is
            # in use again. So old templates stay, and the garbage collector removes them with their owner.
            options.retain_on_delete = True
            # An adopted one has the Cluster as its first owner, which the provider would compare with ours for ever.
            if ADOPTED not in annotations:
                body = with_value(body, "metadata.ownerReferences", self._owners)
        self._protect(item, options)
        self._remake_if_gone(item, options)
        if item is self._manifests.cluster:
            return [Applied(item.logical_name, map_leaves(body, self._name_once_created), options, outputs=["status"])]
        return [Applied(item.logical_name, body, options)]

    def _marks(self, item: KubeObject, body: Json) -> Json:
        if not (found := self._found):
            return {}
        released = released_mark(found.record) if self._settings.is_retained else None
        return found.annotations(item, body, released or owner_mark(self._settings.entry))

    def _protect(self, item: KubeObject, options: pulumi.ResourceOptions) -> None:
        """Protects machines from the moment that they are declared, for a run that ends before its guard does.

        A pool cannot be protected itself, or it could never be removed. But Pulumi skips the deletion of one that is
        `deleted_with` a Cluster that the same run would delete, and then stops at that Cluster.

        A run that adopts can end with only some of the objects in its state, which no destroy could delete in order,
        so it always protects them. To give an adoption up, that protection is lifted by hand, and they then stay.
        """
        if item.kind in ("Cluster", "KubeadmControlPlane", self._settings.infrastructure.cluster_kind):
            options.protect = self._is_protected
            options.retain_on_delete = (self._settings.is_adopted and self._is_protected) or options.retain_on_delete
        elif item.kind == "MachineDeployment" and self._is_protected:
            options.deleted_with = self._resources[self._manifests.cluster][0]

    def _remake_if_gone(self, item: KubeObject, options: pulumi.ResourceOptions) -> None:
        """Makes again an object that is still in the state, such as a pool whose removal was interrupted."""
        if self._found and self._found.lacks(item):
            options.replace_on_changes = ["*"]
            # The replacement has the same name, so deleting the old one afterwards would delete the new one.
            options.delete_before_replace = not options.retain_on_delete

    def _with_templates_that_exist(self, item: KubeObject) -> Json:
        """The item's body, which keeps its live version and templates if `up --target` leaves out a new template."""
        found = self._found
        if not found or not (live := found.live(item)):
            return item.body
        if not (new := [each for each in item.after if each.is_template and not found.live(each)]):
            return item.body
        names = [[each.name, self._resources[each][0].metadata] for each in new]

        def choose(known: Json) -> Any:
            are_applied = all(name == value_at(metadata, "name") for name, metadata in known["names"])
            return known["new" if are_applied else "old"]

        body = item.body
        for path in item.rolling:
            choices = {"names": names, "old": value_at(live, path), "new": value_at(body, path)}
            body = with_value(body, path, when_known(choices, choose))
        return body

    def _only_if_unread(self, wait_for: str) -> pulumi.Output[str | None]:
        """An annotation for the provider's own wait, which is used only if gpufleet cannot read the cluster.

        The provider's wait comes before the deletion guard exists, and cannot say why it failed.
        """
        if wait_for not in self._provider_waits:
            self._provider_waits[wait_for] = self._live.apply(lambda live: None if live else wait_for)
        return self._provider_waits[wait_for]

    def _declare_with_payload(self, item: KubeObject, options: pulumi.ResourceOptions, marks: Json) -> list[Applied]:
        """Declares a Secret or a ConfigMap as an empty object, and a patch that holds its data.

        The provider replaces such an object when its data changes, and deleting a Secret that a controller holds
        a finalizer on would hang. A patch it updates in place.
        """
        shell = dict(item.body)
        key = PAYLOAD_KEYS[item.kind]
        payload = pulumi.Output.secret(shell.pop(key)) if item.kind == "Secret" else shell.pop(key)
        # Server-side apply drops the fields that a manager stops sending, so the two need different managers.
        annotations = dict(shell["metadata"]["annotations"])
        manager = {FIELD_MANAGER: annotations.pop(FIELD_MANAGER)}
        patch_options = pulumi.ResourceOptions(parent=self._component, retain_on_delete=True)
        self._remake_if_gone(item, options)
        self._remake_if_gone(item, patch_options)
        if self._found and (made := self._found.made_at(item)):
            annotations[MADE_AT] = made
        holder = Applied(item.logical_name, with_value(shell, "metadata.annotations", annotations), options)
        patch_options.depends_on = [holder]
        metadata = {"name": item.name, "namespace": self._settings.namespace, "annotations": manager | marks}
        patch = {"apiVersion": "v1", "kind": item.kind, "metadata": metadata, key: payload}
        return [holder, Applied(item.logical_name, patch, patch_options, patch=True)]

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
