"""Renders a cluster as Cluster API and CAPG objects.

The Cluster comes after everything that it needs in order to be deleted, and before everything that runs on it.
"""

from collections.abc import Sequence

from gpufleet.capi.addons import helm_release, resource_set
from gpufleet.capi.gpu_operator import render_gpu_operator
from gpufleet.capi.objects import CLUSTER_LABEL, CORE, KubeObject, Manifests, Renderer, patchable_kinds
from gpufleet.capi.patches import check_kinds
from gpufleet.capi.pool import health_check
from gpufleet.capi.readiness import CLUSTER_INITIALIZED, NOT_UPGRADING, POOL_ROLLED_OUT
from gpufleet.gcp.cluster.args import GcpClusterArgs
from gpufleet.gcp.cluster.autoscaler import render_autoscaler
from gpufleet.gcp.cluster.cloud_controller import cloud_controller_manifest
from gpufleet.gcp.cluster.machine_specs import control_plane_bootstrap, machine_spec, worker_bootstrap
from gpufleet.gcp.cluster.nodes import GcpPool, deployment_name
from gpufleet.gcp.cluster.plan import ClusterPlan, resolve_cluster
from gpufleet.inputs.problems import At
from gpufleet.inputs.trees import pruned

_INFRASTRUCTURE = "infrastructure.cluster.x-k8s.io/v1beta1"
_HELD = tuple(f"spec.template.spec.{field}" for field in ("version", "infrastructureRef", "bootstrap"))


def prepare_cluster(entry: str, args: GcpClusterArgs, at: At) -> Manifests[ClusterPlan]:
    plan = resolve_cluster(entry, args, at)
    settings = plan.settings
    render = Renderer(settings)
    *credentials, infrastructure = _infrastructure(plan, render)
    template, control_plane = _control_plane(plan, render)
    foundation = [*credentials, infrastructure, template, control_plane, *_addons(plan, render)]
    # An internal load balancer passes traffic through, so it cannot map 443 to the API server's port.
    port = {"apiServerPort": 6443} if plan.control_plane.internal else {}
    spec = {
        "clusterNetwork": settings.network.manifest | port,
        "infrastructureRef": infrastructure.ref,
        "controlPlaneRef": control_plane.ref,
    }
    cluster = render.object(CORE, "Cluster", "", {"spec": spec}, after=foundation, wait_for=CLUSTER_INITIALIZED)
    objects = [*foundation, cluster]
    for pool in plan.pools:
        pool_render = Renderer(settings, pool.pool.patches)
        members = [item for zone in pool.sizes for item in _pool_zone(plan, pool, zone, pool_render, cluster)]
        if members:
            check_kinds(pool.pool.patches, patchable_kinds(members))
        objects += members
    if plan.autoscaler_image:
        scalable = [
            deployment_name(settings.name, pool.pool.name, zone)
            for pool in plan.pools
            for zone, size in pool.sizes.items()
            if size.autoscaled
        ]
        objects += render_autoscaler(render, plan.autoscaler_image, cluster, scalable)
    check_kinds(settings.patches, patchable_kinds(objects))
    return Manifests(plan, settings, _identity(plan, render), cluster, objects)


def _identity(plan: ClusterPlan, render: Renderer) -> KubeObject:
    internal = plan.control_plane.internal
    return render.identity(
        {
            "project": plan.project,
            "region": plan.region,
            "network.name": plan.vpc.name,
            "controlPlane.endpointAccess": "internal" if internal else "public",
            # CAPG changes the load balancer's backends only when their number changes.
            "controlPlane.zones": ", ".join(plan.control_plane.zones) or "the whole region",
            "credentials": "a key of its own" if plan.credentials else "the controller's identity",
            **({"network.subnet": plan.vpc.subnet or plan.vpc.name} if internal else {}),
        }
    )


def _infrastructure(plan: ClusterPlan, render: Renderer) -> list[KubeObject]:
    network = {"name": plan.vpc.name}
    spec = {
        "project": plan.project,
        "region": plan.region,
        "network": network,
        "failureDomains": list(plan.control_plane.zones),
    }
    if plan.control_plane.internal:
        # CAPG looks for the load balancer's subnet only among those listed. An automatic one has its network's name.
        spec["network"] = {**network, "subnets": [{"name": plan.vpc.subnet or plan.vpc.name, "region": plan.region}]}
        spec["loadBalancer"] = {"loadBalancerType": "Internal"}
    secrets = []
    if plan.credentials:
        secrets.append(render.secret("gcp-credentials", {"credentials": plan.credentials["service_account_key"]}))
        spec["credentialsRef"] = {"name": secrets[0].name, "namespace": plan.settings.namespace}
    return [*secrets, render.object(_INFRASTRUCTURE, "GCPCluster", "", {"spec": pruned(spec)}, after=secrets)]


def _control_plane(plan: ClusterPlan, render: Renderer) -> tuple[KubeObject, KubeObject]:
    plane, role = plan.control_plane, "control-plane"
    template = render.template(
        _INFRASTRUCTURE,
        "GCPMachineTemplate",
        role,
        machine_spec(plan, plane.machine, plane.image),
        prefix=f"{plan.settings.name}-{role}",
    )
    spec = {
        "version": str(plan.settings.version),
        "replicas": plane.replicas,
        "machineTemplate": {"spec": {"infrastructureRef": template.ref}},
        "kubeadmConfigSpec": control_plane_bootstrap(),
    }
    api_version = "controlplane.cluster.x-k8s.io/v1beta2"
    return template, render.object(
        api_version, "KubeadmControlPlane", role, {"spec": spec}, after=[template], wait_for=NOT_UPGRADING
    )


def _addons(plan: ClusterPlan, render: Renderer) -> list[KubeObject]:
    objects: list[KubeObject] = []
    if image := plan.cloud_controller_image:
        objects += resource_set(render, "cloud-controller", cloud_controller_manifest(plan, image))
    if plan.cni:
        objects.append(helm_release(render, "cni", plan.cni))
    return objects + render_gpu_operator(render, plan.gpu_operator)


def _pool_zone(
    plan: ClusterPlan, gcp_pool: GcpPool, zone: str, render: Renderer, cluster: KubeObject
) -> Sequence[KubeObject]:
    pool, machine, size = gcp_pool.pool, gcp_pool.machine, gcp_pool.sizes[zone]
    role, name = f"{pool.name}/{zone}", deployment_name(cluster.name, pool.name, zone)
    templates = [
        render.template(api_version, kind, role, spec, prefix=name, after=[cluster], held=pool.held)
        for api_version, kind, spec in (
            (_INFRASTRUCTURE, "GCPMachineTemplate", machine_spec(plan, machine, gcp_pool.image, zone)),
            ("bootstrap.cluster.x-k8s.io/v1beta2", "KubeadmConfigTemplate", worker_bootstrap(pool)),
        )
    ]
    selected = {CLUSTER_LABEL: cluster.name, "cluster.x-k8s.io/deployment-name": name}
    owned = {"clusterName": cluster.name, "selector": {"matchLabels": selected}}
    spec = {
        **owned,
        **({} if size.autoscaled else {"replicas": size.replicas}),
        "rollout": pool.rollout.strategy,
        "template": {
            "metadata": {"labels": selected | pool.synced_labels},
            "spec": {
                "clusterName": cluster.name,
                "version": str(plan.settings.version),
                "failureDomain": zone,
                "infrastructureRef": templates[0].ref,
                "bootstrap": {"configRef": templates[1].ref},
                "deletion": pool.rollout.deletion,
            },
        },
    }
    cloud_labels = {
        "kubernetes.io/arch": machine.hardware.series.arch,
        "node.kubernetes.io/instance-type": machine.hardware.machine_type,
        "topology.kubernetes.io/region": plan.region,
        "topology.kubernetes.io/zone": zone,
    }
    # A fixed pool takes `replicas` back from whoever scaled it last.
    takeover = {} if size.autoscaled else {"pulumi.com/patchForce": "true"}
    deployment = render.object(
        CORE,
        "MachineDeployment",
        role,
        {"spec": spec},
        name=name,
        after=[cluster, *templates],
        annotations=pool.autoscaler_annotations(size, gcp_pool.capacity, cloud_labels) | takeover,
        wait_for=POOL_ROLLED_OUT,
        frozen=_HELD if pool.held else (),
    )
    if not machine.interruptible:
        return [*templates, deployment]
    # CAPG never restarts a preempted VM. A node that reboots into MIG mode must not be taken for one.
    reboots = pool.gpus and pool.gpus.mig_profile
    check = {"spec": owned | health_check(unready_seconds=600 if reboots else 120, most_unhealthy="100%")}
    return [*templates, deployment, render.object(CORE, "MachineHealthCheck", role, check, name=name, after=[cluster])]
