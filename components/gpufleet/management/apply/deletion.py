"""Deletes one live object as a step of a Pulumi run, so that a preview and `--target` are honoured.

Pulumi's Kubernetes provider deletes only what its state holds and does not retain. The state names `Deleter` by this
module's path, so neither may be renamed, and the class may keep nothing on `self`.
"""

import dataclasses
import json

import pulumi
from pulumi import dynamic

from gpufleet.capi.objects import Deletion
from gpufleet.checks.cloud_errors import CloudError
from gpufleet.management.client.kubernetes_api import KubernetesApi
from gpufleet.pulumi_internals import fail_dynamic_provider
from gpufleet.values.trees import Json


class Deleter(dynamic.ResourceProvider):
    """Deletes the object when the step is created. Removing the step does nothing."""

    serialize_as_secret_always = False

    def create(self, props: Json) -> dynamic.CreateResult:
        deletion = Deletion(**json.loads(props["object"]))
        try:
            KubernetesApi(json.loads(props["server"])).delete(**dataclasses.asdict(deletion))
        except CloudError as error:
            fail_dynamic_provider(f"{error}. To do this step by hand: {deletion.command}")
        return dynamic.CreateResult(deletion.uid, {"object": props["object"]})

    def diff(self, _id: str, _olds: Json, _news: Json) -> dynamic.DiffResult:
        """Only another object makes the step run again. A new kubeconfig does not."""
        is_other = _olds["object"] != _news["object"]
        return dynamic.DiffResult(changes=is_other, replaces=["object"] if is_other else [])


class DeletionStep(dynamic.Resource, module="gpufleet", name="Deletion"):
    """`server` holds the context and the kubeconfig of the management cluster."""

    def __init__(self, name: str, deletion: Deletion, server: Json, opts: pulumi.ResourceOptions) -> None:
        inputs = {
            "object": json.dumps(dataclasses.asdict(deletion)),
            "server": pulumi.Output.secret(json.dumps(server)),
        }
        opts.retain_on_delete = True
        super().__init__(Deleter(), name, inputs, opts)
