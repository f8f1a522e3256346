"""The pulumi-nutanix provider for a component's children. The SDK takes 3 s to import, so it loads on first use."""

import importlib
from typing import TYPE_CHECKING, Any

from gpufleet.nutanix.endpoint import PrismEndpoint

if TYPE_CHECKING:
    import pulumi


def sdk() -> Any:
    return importlib.import_module("pulumi_nutanix")


def child_options(component: "pulumi.ComponentResource", name: str, prism: PrismEndpoint) -> "pulumi.ResourceOptions":
    """With the caller's Nutanix provider if there is one, and otherwise one made from `prism`."""
    # This is imported late so that the command line starts without Pulumi.
    import pulumi

    provider = component.get_provider("nutanix:index:Provider") or sdk().Provider(
        name,
        endpoint=prism.host,
        port=str(prism.port),
        insecure=prism.insecure,
        # The provider does not mark these as secret itself.
        username=pulumi.Output.secret(prism.username),
        password=pulumi.Output.secret(prism.password),
        opts=pulumi.ResourceOptions(parent=component, additional_secret_outputs=["username", "password"]),
    )
    return pulumi.ResourceOptions(parent=component, provider=provider)
