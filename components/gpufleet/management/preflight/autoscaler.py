"""Finds an autoscaler that would hang in this management cluster."""

from gpufleet.capi.autoscaler import hanging_image
from gpufleet.capi.objects import Manifests
from gpufleet.management.client.kubernetes_api import KubernetesApi


def why_autoscaler_hangs(api: KubernetesApi, cluster: Manifests) -> str | None:
    """Returns the cause and the fix, or None if the cluster has no autoscaler that would hang."""
    deployments = (item.body for item in cluster.objects if item.kind == "Deployment")
    if not (image := next(filter(None, map(hanging_image, deployments)), None)):
        return None
    provider = cluster.settings.infrastructure
    group, _, served = provider.api_version.partition("/")
    preferred = api.preferred_version(group)
    if preferred in (None, served) or provider.template_kind in api.kinds_in(f"{group}/{preferred}"):
        return None
    return (
        f"{image.rpartition('/')[2]} would hang, and no pool would scale: it looks for {provider.template_kind} at "
        f"{preferred}, which another provider in this management cluster serves. Use v1.35.1 or later, which needs "
        "Kubernetes 1.34 and is then the default; until then, set `addons.autoscaler: false`"
    )
