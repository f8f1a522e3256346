"""Turns a cluster's manifests into Pulumi resources, in an order that is safe both ways."""

import base64
from typing import Any

import pulumi

from gpufleet.capi.identity import check_identity
from gpufleet.capi.objects import FIELD_MANAGER, PAYLOAD_KEYS, KubeObject, Manifests, SecretName
from gpufleet.capi.resources import Applied
from gpufleet.inputs.accept import stack_name
from gpufleet.inputs.problems import At
from gpufleet.inputs.trees import Json, map_leaves

# Pulumi's refusal quotes the resource's name, so the name says what to do.
_GUARD = "to-delete-set-deletionProtection-false-and-run-up-first"


class DeclaredCluster:
    def __init__(self, component: pulumi.ComponentResource, manifests: Manifests[Any]) -> None:
        self._component = component
        self._manifests = manifests
        self._settings = settings = manifests.settings
        self._timeouts = pulumi.CustomTimeouts(
            create=f"{settings.create_timeout_seconds}s",
            update=f"{settings.create_timeout_seconds}s",
            delete=f"{settings.delete_timeout_seconds}s",
        )
        self._resources: dict[KubeObject, list[Applied]] = {}
        identity = manifests.identity
        # The record is immutable, so a copy of this stack cannot apply its own and take the cluster over.
        record = {**identity.body, "data": {**identity.body["data"], "stack": stack_name()}}
        self._identity = Applied(identity.logical_name, record, self._options(identity, []))
        self._identity_checked = self._check_identity()
        for item in manifests.objects:
            self._resources[item] = self._declare(item)
        self._cluster = self._resources[manifests.cluster][0]
        # Protecting the Cluster alone would let `destroy --skip-preview` delete its pools before it failed.
        pulumi.ComponentResource(
            "gpufleet:index:DeletionGuard",
            f"{settings.entry}/{_GUARD}",
            opts=pulumi.ResourceOptions(
                parent=component,
                protect=settings.protected,
                depends_on=[resource for declared in self._resources.values() for resource in declared],
            ),
        ).register_outputs({})

    def endpoint(self) -> pulumi.Output[str | None]:
        """The address that the infrastructure provider reported."""

        def url(spec: Json | None) -> str | None:
            address = (spec or {}).get("controlPlaneEndpoint", {})
            return f"https://{address['host']}:{int(address['port'])}" if address.get("host") else None

        return self._cluster.spec.apply(url)

    def kubeconfig(self) -> pulumi.Output[str | None]:
        settings = self._settings
        if not settings.wait:
            return pulumi.Output.secret(None)

        def secret_id(status: Json | None) -> Any:
            initialized = (status or {}).get("initialization", {}).get("controlPlaneInitialized")
            if pulumi.runtime.is_dry_run() and not initialized:
                return pulumi.UNKNOWN
            return f"{settings.namespace}/{settings.name}-kubeconfig"

        def decoded(data: Json | None) -> str | None:
            return base64.b64decode(data["value"]).decode() if data else None

        options = pulumi.ResourceOptions(parent=self._component, id=self._cluster.status.apply(secret_id))
        secret = Applied(
            f"{settings.entry}/kubeconfig", {"apiVersion": "v1", "kind": "Secret"}, options, outputs=["data"]
        )
        return pulumi.Output.secret(secret.data.apply(decoded))

    def _check_identity(self) -> pulumi.Output[pulumi.Resource]:
        """The record ignores changes, so its outputs are what the cluster was created with."""

        def compare(data: Json, at: At) -> pulumi.Resource:
            check_identity(data["before"] or {}, data["after"], at)
            return self._identity

        both = pulumi.Output.all(before=self._identity.data, after=self._manifests.identity.body["data"])
        checked = self._settings.at.checked(both, compare)
        assert isinstance(checked, pulumi.Output)
        return checked

    def _declare(self, item: KubeObject) -> list[Applied]:
        after = [resource for earlier in item.after for resource in self._resources[earlier]]
        options = self._options(item, after or [self._identity_checked])
        body = item.body
        if item.kind in PAYLOAD_KEYS:
            return self._declare_with_payload(item, options)
        if item is self._manifests.cluster:
            options.protect = self._settings.protected
            body = map_leaves(body, self._name_once_created)
            return [Applied(item.logical_name, body, options, outputs=["status"])]
        if item.is_template:
            # After a failed rollout is reverted, Pulumi would delete the replaced template: the one that is
            # in use again. So old templates stay, and the garbage collector removes them with their owner.
            options.retain_on_delete = True
            owners = self._identity.metadata.apply(_owner_references)
            body = {**body, "metadata": {**body["metadata"], "ownerReferences": owners}}
        return [Applied(item.logical_name, body, options)]

    def _declare_with_payload(self, item: KubeObject, options: pulumi.ResourceOptions) -> list[Applied]:
        """The provider deletes a Secret or ConfigMap whose data changes, but updates a patch in place."""
        shell = dict(item.body)
        key = PAYLOAD_KEYS[item.kind]
        payload = pulumi.Output.secret(shell.pop(key)) if item.kind == "Secret" else shell.pop(key)
        # The patch keeps our field manager. Under the same one, each would remove the other's fields.
        annotations = dict(shell["metadata"]["annotations"])
        manager = {FIELD_MANAGER: annotations.pop(FIELD_MANAGER)}
        shell["metadata"] = {**shell["metadata"], "annotations": annotations}
        holder = Applied(item.logical_name, shell, options)
        metadata = {
            "name": item.name,
            "namespace": self._settings.namespace,
            "annotations": manager,
        }
        patch = {"apiVersion": "v1", "kind": item.kind, "metadata": metadata, key: payload}
        patch_options = pulumi.ResourceOptions(parent=self._component, depends_on=[holder], retain_on_delete=True)
        return [holder, Applied(item.logical_name, patch, patch_options, patch=True)]

    def _name_once_created(self, leaf: Any) -> Any:
        """Unknown until the Secret exists. CAREN's webhook would refuse an earlier dry run of the Cluster."""
        if not isinstance(leaf, SecretName):
            return leaf
        secret = next(item for item in self._resources if item.kind == "Secret" and item.name == leaf)
        return self._resources[secret][-1].id.apply(lambda _: str(leaf))

    def _options(self, item: KubeObject, after: list[Any]) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(
            parent=self._component, depends_on=after, ignore_changes=list(item.frozen), custom_timeouts=self._timeouts
        )


def _owner_references(metadata: Json | None) -> list[Json] | None:
    if not metadata or "uid" not in metadata:
        return None
    return [{"apiVersion": "v1", "kind": "ConfigMap", "name": metadata["name"], "uid": metadata["uid"]}]
