"""Renders a cluster as Cluster API and CAPG objects."""

from dataclasses import replace

from gpufleet.capi import calico
from gpufleet.capi.addons import resource_set
from gpufleet.capi.autoscaler import render_autoscaler
from gpufleet.capi.bindings import Binding, is_bare
from gpufleet.capi.containerd import files_past_the_mirror, render_registries
from gpufleet.capi.control_plane import render_cluster, render_control_plane, render_health_check
from gpufleet.capi.deployments import render_deployment
from gpufleet.capi.diff.kubeadm_node_sets import KUBEADM_NODE_SETS
from gpufleet.capi.diff.machine_sets import machine_sets_in
from gpufleet.capi.gpu_health import render_gpu_health
from gpufleet.capi.gpu_operator import render_gpu_operator
from gpufleet.capi.kubeadm import control_plane_bootstrap
from gpufleet.capi.node_setup import NodeSetup
from gpufleet.capi.node_steward import render_drain_rule, render_steward
from gpufleet.capi.objects import KubeObject, Manifests, Renderer
from gpufleet.capi.own_charts import render_own_charts
from gpufleet.capi.own_manifests import render_own_manifests
from gpufleet.capi.proxy import proxy_setup
from gpufleet.checks.references import Links
from gpufleet.gcp.cluster.artifact_registry import keyless_prefixes, keyless_setup
from gpufleet.gcp.cluster.capg import CAPG
from gpufleet.gcp.cluster.claims import claims
from gpufleet.gcp.cluster.cloud_controller import cloud_controller_manifest
from gpufleet.gcp.cluster.disk_driver import disk_driver_manifest
from gpufleet.gcp.cluster.firewall import API_PORT, check_closed_ranges
from gpufleet.gcp.cluster.internal_endpoint import with_join_steps
from gpufleet.gcp.cluster.machine_specs import machine_spec
from gpufleet.gcp.cluster.metadata_guard import closed_from_boot, render_metadata_guard
from gpufleet.gcp.cluster.nodes import ControlPlane, GcpPool
from gpufleet.gcp.cluster.plan import ClusterPlan
from gpufleet.gcp.cluster.storage import ZONE_LABEL
from gpufleet.values.outputs import TextInput
from gpufleet.values.trees import Json, pruned

# Cloud NAT gives a VM 64 ports by default, which a node's parallel pulls from one registry run out of.
_NAT_PORTS_PER_VM = 1024


def render_manifests(plan: ClusterPlan, links: Links) -> Manifests:
    settings, plane = plan.settings, plan.control_plane
    render = Renderer(settings)
    key = plan.capg_key(links)
    *credentials, infrastructure = _infrastructure(plan, key, render)
    logins, registries = render_registries(render, plan.registries)
    setup = NodeSetup(users=settings.ssh_users) + registries + keyless_setup(plan.registries) + proxy_setup(plan.proxy)
    bootstrap = control_plane_bootstrap(plane.kubelet, plane.api_server, _setup_of(plane, setup, plan))
    adopted = plane.adopted
    template, control_plane = render_control_plane(
        render.for_machines(plane.patches, _binding(plan)),
        machine_spec(plan, plane),
        plane.settings.replicas,
        bootstrap,
        name=adopted.name if adopted else None,
        pin=adopted.machine_template if adopted else None,
    )
    if plane.internal and not is_bare(_binding(plan)):
        control_plane = replace(control_plane, body=with_join_steps(control_plane.body))
    foundation = [*credentials, *logins, infrastructure, template, control_plane, *_addons(plan, render)]
    cluster = render_cluster(
        render.for_machines((), _binding(plan)),
        infrastructure,
        control_plane,
        foundation,
        API_PORT if plane.internal else None,
    )
    health_check = render_health_check(render, plane.settings.health_check, control_plane, cluster)
    pools = [
        item
        for pool in plan.pools
        for zone in pool.sizes
        for item in _deployment(plan, render, pool, zone, cluster, setup)
    ]
    steward = render_steward(render, plan.steward_image, cluster) if plan.steward_image else []
    return Manifests(
        settings=settings,
        identity=_identity(plan, render, has_key=key is not None),
        cluster=cluster,
        objects=[*foundation, cluster, *health_check, *pools, *_autoscaler(plan, render, cluster), *steward],
        control_plane=plane.settings,
        pools=[each.pool for each in plan.pools],
        patched=render.patched,
        claims=list(claims(infrastructure.body, plane.machine.waivers, makes_network=plan.vpc.is_new)),
        gpu_pools=plan.gpu_operator.managed_pools,
        machine_sets_in=machine_sets_in,
        node_sets=KUBEADM_NODE_SETS,
        check_edit=check_closed_ranges,
        awaited=render.awaited,
        outlived_by=[plan.access.id_in(links)] if plan.access else [],
        lacks=plan.lacks,
        has_disk_driver=bool(plan.storage),
        written={"registries": keyless_prefixes(plan.registries)},
    )


def _binding(plan: ClusterPlan) -> Binding | None:
    return adopted.binding if (adopted := plan.control_plane.adopted) else None


def _setup_of(nodes: ControlPlane | GcpPool, shared: NodeSetup, plan: ClusterPlan) -> NodeSetup:
    """The packages come after the proxy, which they use, and before the disks, which containerd must stop for."""
    setup = shared + plan.packages.setup if plan.packages and nodes.image.is_stock else shared
    # An adopted machine gets only what the file asks for, so the guard's DaemonSet alone protects it.
    if plan.metadata_guard_image and not is_bare(nodes.adopted.binding if nodes.adopted else None):
        setup += closed_from_boot()
    return setup + nodes.mount.setup if nodes.mount else setup


def _identity(plan: ClusterPlan, render: Renderer, *, has_key: bool) -> KubeObject:
    internal = plan.control_plane.internal
    stated = {
        "hostProject": plan.vpc.host_project,
        "subnetCidr": plan.vpc.subnet_cidr,
        "mtu": plan.vpc.is_new and plan.vpc.mtu,
    }
    return render.identity(
        {
            "project": plan.project,
            "region": plan.region,
            "network.name": plan.vpc.name,
            "controlPlane.endpointAccess": "internal" if internal else "public",
            # CAPG changes the load balancer's backends only when their number changes.
            "controlPlane.zones": ", ".join(plan.control_plane.zones) or "the whole region",
            "credentials": "a key of its own" if has_key else "the controller's identity",
            **({"network.subnet": plan.vpc.subnet or plan.vpc.name} if internal else {}),
            **{f"network.{key}": str(value) for key, value in stated.items() if value},
        }
    )


def _infrastructure(plan: ClusterPlan, key: TextInput | None, render: Renderer) -> list[KubeObject]:
    plane, adopted = plan.control_plane, plan.control_plane.adopted
    spec: Json = {
        "project": plan.project,
        "region": plan.region,
        "network": {
            "name": plan.vpc.name,
            "hostProject": plan.vpc.host_project,
            "mtu": plan.vpc.mtu if plan.vpc.is_new else None,
            "minPortsPerVm": _NAT_PORTS_PER_VM if plan.vpc.is_new and not (plan.vpc.public_ips or adopted) else None,
            "firewall": {"firewallRules": plan.firewall.rules(plan.settings.name)},
        },
        "failureDomains": list(plane.zones or plane.default_zones),
    }
    # A live load balancer can take neither other zones nor global access, so these defaults hold only at creation.
    frozen = ["spec.failureDomains"] if plane.default_zones else []
    # An automatic subnet has its network's name.
    subnet = {"name": plan.vpc.subnet or plan.vpc.name, "region": plan.region}
    if cidr := plan.vpc.subnet_cidr:
        spec["network"] |= {"autoCreateSubnetworks": False, "subnets": [subnet | {"cidrBlock": str(cidr)}]}
    if plane.internal:
        spec["loadBalancer"] = {"loadBalancerType": "Internal"}
    if plane.internal and not adopted:
        # CAPG looks for the load balancer's subnet only among those listed.
        spec["network"].setdefault("subnets", [subnet])
        # Otherwise the endpoint answers only its own region, and the management cluster would have to run there.
        spec["loadBalancer"]["internalLoadBalancer"] = {"internalAccess": "Global"}
        frozen.append("spec.loadBalancer")
    secrets = []
    if key is not None:
        secrets.append(render.secret("gcp-credentials", {"credentials": key}))
        spec["credentialsRef"] = {"name": secrets[0].name, "namespace": plan.settings.namespace}
    return [
        *secrets,
        render.for_machines((), _binding(plan)).object(
            CAPG.api_version,
            CAPG.cluster_kind,
            "",
            {"spec": pruned(spec)},
            name=adopted.infrastructure if adopted else None,
            after=secrets,
            frozen=tuple(frozen),
        ),
    ]


def _addons(plan: ClusterPlan, render: Renderer) -> list[KubeObject]:
    objects: list[KubeObject] = []
    if image := plan.cloud_controller_image:
        objects += resource_set(render, "cloud-controller", cloud_controller_manifest(plan, image))
    if plan.cni:
        objects += calico.render_calico(render, plan.cni)
    if image := plan.metadata_guard_image:
        objects += render_metadata_guard(render, image, files_past_the_mirror(plan.registries))
    if plan.storage:
        objects += resource_set(render, "storage", disk_driver_manifest(plan, plan.storage), awaited=True)
    objects += render_gpu_operator(render, plan.gpu_operator)
    objects += render_gpu_health(render, plan.gpu_health)
    if plan.steward_image:
        objects.append(render_drain_rule(render))
    return [*objects, *render_own_charts(render, plan.own_charts), *render_own_manifests(render, plan.own_manifests)]


def _autoscaler(plan: ClusterPlan, render: Renderer, cluster: KubeObject) -> list[KubeObject]:
    if not plan.autoscaler:
        return []
    scalable = [pool.deployments[zone] for pool in plan.pools for zone, size in pool.sizes.items() if size.autoscaled]
    return render_autoscaler(render, plan.autoscaler, cluster, deployments=scalable)


def _deployment(
    plan: ClusterPlan, render: Renderer, gcp_pool: GcpPool, zone: str, cluster: KubeObject, setup: NodeSetup
) -> list[KubeObject]:
    pool, machine, size = gcp_pool.pool, gcp_pool.machine, gcp_pool.sizes[zone]
    cloud_labels = {
        "kubernetes.io/arch": machine.hardware.series.arch,
        "node.kubernetes.io/instance-type": machine.hardware.machine_type,
        "topology.kubernetes.io/region": plan.region,
        **({"topology.kubernetes.io/zone": zone} if zone else {}),
        **({ZONE_LABEL: zone} if zone and plan.storage else {}),
    }
    offer = plan.gpu_operator.offers.get(pool.name)
    annotations = pool.autoscaler_annotations(
        size, gcp_pool.capacity, offer, cloud_labels, for_ours=bool(plan.autoscaler)
    )
    adopted = gcp_pool.adopted
    return render_deployment(
        render,
        cluster,
        pool,
        zone,
        size,
        machine=machine_spec(plan, gcp_pool, zone),
        setup=_setup_of(gcp_pool, setup, plan),
        annotations=annotations | (plan.autoscaler.annotations_of(pool) if plan.autoscaler else {}),
        bound=adopted.in_zone(zone) if adopted else None,
        version=adopted.held_version if adopted else None,
    )
