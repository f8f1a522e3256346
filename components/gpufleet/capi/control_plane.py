"""The Cluster and its kubeadm control plane, for a provider that has no ClusterClass."""

from collections.abc import Sequence

from gpufleet.capi.bindings import Pin
from gpufleet.capi.control_plane_settings import RENEW_CERTIFICATES_DAYS_BEFORE
from gpufleet.capi.health_checks import HealthCheck
from gpufleet.capi.labels import CONTROL_PLANE_LABEL
from gpufleet.capi.objects import CLUSTER_LABEL, CORE, KubeObject, Renderer
from gpufleet.values.trees import Json

ROLE = "control-plane"
_DRAIN_SECONDS = 1800
_ROLLING_FIELDS = ("spec.version", "spec.machineTemplate.spec.infrastructureRef")


def render_control_plane(
    render: Renderer, machine: Json, replicas: int, bootstrap: Json, *, name: str | None = None, pin: Pin | None = None
) -> tuple[KubeObject, KubeObject]:
    """The machine template, whose spec is `machine`, and the KubeadmControlPlane, which holds `bootstrap`."""
    settings, provider = render.settings, render.settings.infrastructure
    template = render.template(
        provider.api_version, provider.template_kind, ROLE, machine, prefix=f"{settings.name}-{ROLE}", pin=pin
    )
    spec = {
        "version": str(settings.version),
        "replicas": replicas,
        "rollout": {"before": {"certificatesExpiryDays": RENEW_CERTIFICATES_DAYS_BEFORE}},
        "machineTemplate": {
            "spec": {"infrastructureRef": template.ref, "deletion": {"nodeDrainTimeoutSeconds": _DRAIN_SECONDS}}
        },
        "kubeadmConfigSpec": bootstrap,
    }
    api_version = "controlplane.cluster.x-k8s.io/v1beta2"
    return template, render.object(
        api_version,
        "KubeadmControlPlane",
        ROLE,
        {"spec": spec},
        name=name,
        after=[template],
        rolling=_ROLLING_FIELDS,
    )


def render_cluster(
    render: Renderer,
    infrastructure: KubeObject,
    control_plane: KubeObject,
    foundation: Sequence[KubeObject],
    api_port: int | None = None,
) -> KubeObject:
    """`foundation` is everything that the controllers need in order to delete the cluster.

    The Cluster is declared after those objects, and so is deleted before them. Otherwise a destroy could remove
    the credentials or the load balancer first, and hang with the VMs still running.
    """
    spec = {
        "clusterNetwork": render.settings.network.manifest | ({"apiServerPort": api_port} if api_port else {}),
        "infrastructureRef": infrastructure.ref,
        "controlPlaneRef": control_plane.ref,
    }
    return render.object(
        CORE,
        "Cluster",
        "",
        {"spec": spec},
        after=foundation,
        labels=render.settings.labels,
    )


def render_health_check(
    render: Renderer, check: HealthCheck, control_plane: KubeObject, cluster: KubeObject
) -> list[KubeObject]:
    """The control plane's MachineHealthCheck, if it has one."""
    if not check.enabled:
        return []
    selector = {"matchLabels": {CLUSTER_LABEL: cluster.name, CONTROL_PLANE_LABEL: ""}}
    spec = {"clusterName": cluster.name, "selector": selector, **check.manifest}
    return [render.object(CORE, "MachineHealthCheck", ROLE, {"spec": spec}, name=control_plane.name, after=[cluster])]
