"""Finds out which server a Kubernetes provider of Pulumi's speaks to."""

import pulumi

from gpufleet.pulumi_internals import value_of
from gpufleet.values.trees import Json


async def provider_config(provider: pulumi.ProviderResource | None) -> Json:
    """Where a Kubernetes provider, or else the default one, applies its objects. A value may be `pulumi.UNKNOWN`."""
    keys = ("context", "kubeconfig", "renderYamlToDirectory")
    if not provider:
        outputs = {key: pulumi.Config("kubernetes").get_secret(key) for key in keys}
    else:
        # A provider from another language arrives as a bare reference, so its settings are asked of the engine.
        urn = await value_of(provider.urn) or ""
        options = pulumi.ResourceOptions(urn=urn)
        state = pulumi.ProviderResource("kubernetes", urn.rpartition("::")[2], dict.fromkeys(keys), options)
        outputs = {key: getattr(state, key) for key in keys}
    return {key: await value_of(output) for key, output in outputs.items() if output is not None}
