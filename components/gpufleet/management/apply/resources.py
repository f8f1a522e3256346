"""Registers Kubernetes resources with Pulumi from plain manifests.

This goes through the engine's generic resource types, with the installed SDK's plugin version: the SDK's
own CustomResource has no `status`, and its typed classes cost half a second to import.
"""

import importlib.metadata
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import pulumi

from gpufleet.values.trees import Json


class Applied(pulumi.CustomResource):
    """One Kubernetes object. With `patch`, only the given fields of it; with `opts.id`, a read of it."""

    metadata: pulumi.Output[Json | None]
    spec: pulumi.Output[Json | None]
    status: pulumi.Output[Json | None]
    data: pulumi.Output[Json | None]

    def __init__(
        self, name: str, body: Json, opts: pulumi.ResourceOptions, *, patch: bool = False, outputs: Sequence[str] = ()
    ) -> None:
        """The body's keys are outputs. Name any other in `outputs`, since each costs several futures."""
        api_version = body["apiVersion"] if "/" in body["apiVersion"] else f"core/{body['apiVersion']}"
        opts.version = _plugin_version()
        if body["kind"] == "Secret":
            # kubectl keeps a copy of the whole Secret in an annotation.
            opts.additional_secret_outputs = ["data", "stringData", "metadata"]
        token = f"kubernetes:{api_version}:{body['kind']}{'Patch' if patch else ''}"
        # A read must send no inputs, or the provider ignores the namespace in its id.
        inputs = body if opts.id is None else {}
        super().__init__(token, name, dict.fromkeys(outputs) | inputs, opts)


def management_provider(config: Mapping[str, Any]) -> pulumi.ProviderResource:
    """A provider for the stack's `kubernetes:` keys."""
    settings = {
        # With a fixed identity, a new kubeconfig never looks like a new cluster.
        "clusterIdentifier": "management",
        # From 4.29 on, a run that was killed, or a rollback to a kept template, fails without this.
        "upsertExistingObjects": "true",
        **config,
    }
    if "kubeconfig" in settings:
        settings["kubeconfig"] = pulumi.Output.secret(settings["kubeconfig"])
    opts = pulumi.ResourceOptions(version=_plugin_version())
    return pulumi.ProviderResource("kubernetes", "management", settings, opts)


@cache
def _plugin_version() -> str:
    return importlib.metadata.version("pulumi-kubernetes")
