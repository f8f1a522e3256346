"""A pool's MachineDeployment in one zone, for a provider that has no ClusterClass."""

from collections.abc import Mapping
from dataclasses import dataclass

from gpufleet.capi import node_settings
from gpufleet.capi.bindings import Pin
from gpufleet.capi.kubeadm import worker_bootstrap
from gpufleet.capi.labels import DEPLOYMENT_LABEL
from gpufleet.capi.node_setup import NodeSetup
from gpufleet.capi.objects import CLUSTER_LABEL, CORE, FORCE, POOL, KubeObject, Renderer
from gpufleet.capi.pool import Pool
from gpufleet.machines.sizes import Size
from gpufleet.values.trees import Json

# A change in any of these replaces the machines, so a held pool keeps their applied values.
_ROLLING_FIELDS = tuple(f"spec.template.spec.{field}" for field in ("version", "infrastructureRef", "bootstrap"))


@dataclass(frozen=True)
class BoundDeployment:
    """A MachineDeployment that was adopted under a name of its own."""

    name: str
    zone: str
    machine_template: Pin | None
    bootstrap_template: Pin | None


def deployment_name(cluster: str, pool: str, zone: str) -> str:
    return f"{cluster}-{pool}-{zone.rpartition('-')[2]}"


def render_deployment(
    render: Renderer,
    cluster: KubeObject,
    pool: Pool,
    zone: str,
    size: Size,
    *,
    machine: Json,
    setup: NodeSetup,
    annotations: Mapping[str, str],
    bound: BoundDeployment | None = None,
    version: str | None = None,
) -> list[KubeObject]:
    """The two templates, the MachineDeployment, and any MachineHealthCheck. `machine` is the provider's spec."""
    render = render.for_pool(pool)
    role = f"{pool.first_name}/{zone}"
    name = bound.name if bound else deployment_name(cluster.name, pool.first_name, zone)
    provider = render.settings.infrastructure
    common: Json = {"prefix": name, "after": [cluster], "held": pool.held}
    templates = [
        render.template(
            provider.api_version,
            provider.template_kind,
            role,
            machine,
            pin=bound.machine_template if bound else None,
            **common,
        ),
        render.template(
            "bootstrap.cluster.x-k8s.io/v1beta2",
            "KubeadmConfigTemplate",
            role,
            worker_bootstrap(pool, setup),
            pin=bound.bootstrap_template if bound else None,
            rolling_part=node_settings.rolling_part if pool.is_stewarded else dict,
            **common,
        ),
    ]
    selected = {CLUSTER_LABEL: cluster.name, DEPLOYMENT_LABEL: name}
    owned = {"clusterName": cluster.name, "selector": {"matchLabels": selected}}
    spec: Json = {
        **owned,
        **({} if size.autoscaled else {"replicas": size.replicas}),
        "rollout": pool.rollout.strategy,
        "template": {
            "metadata": {"labels": selected | pool.machine_labels},
            "spec": {
                "clusterName": cluster.name,
                "version": version or str(render.settings.version),
                **({"failureDomain": zone} if zone else {}),
                "infrastructureRef": templates[0].ref,
                "bootstrap": {"configRef": templates[1].ref},
                "deletion": pool.rollout.deletion,
            },
        },
    }
    if pool.is_stewarded:
        spec["template"] = node_settings.with_settings(
            spec["template"], node_settings.settings_in(templates[1].body["spec"])
        )
    # The autoscaler owns `replicas` once it has scaled a pool. A pool that becomes fixed must take the field back.
    takeover = {} if size.autoscaled else {FORCE: "true"}
    deployment = render.object(
        CORE,
        "MachineDeployment",
        role,
        {"spec": spec},
        name=name,
        after=templates,
        annotations={**annotations, **takeover, **({POOL: pool.first_name} if bound else {})},
        frozen=_ROLLING_FIELDS if pool.held else (),
        rolling=_ROLLING_FIELDS,
    )
    if not pool.health_check.enabled:
        return [*templates, deployment]
    check = render.for_machines(pool.patches, None).object(
        CORE, "MachineHealthCheck", role, {"spec": owned | pool.health_check.manifest}, name=name, after=[cluster]
    )
    return [*templates, deployment, check]
